"""Every error that Corral raises. Each message says how to fix its cause."""

from __future__ import annotations

from corral.model.info import RunInfo


class CorralError(Exception):
    """The base of Corral's errors."""


class InvalidInput(CorralError, ValueError):
    """A definition, option, argument or file was refused. Nothing was stored."""


class RunNotFound(CorralError, LookupError):
    """No stored run has this id."""


class WrongState(CorralError):
    """The run's status does not allow what was asked."""


class Unavailable(CorralError):
    """The database or Temporal cannot be used."""


class WaitTimeout(CorralError, TimeoutError):
    """The awaited run or message did not come in time."""


class RunFailed(CorralError):
    """`Run.result()` was asked of a run that did not complete. `info` is its final state."""

    def __init__(self, info: RunInfo) -> None:
        cause = f": {info.error}" if info.error else ""
        super().__init__(
            f"Run {info.id} of {info.task} ended {info.status}{cause}. "
            "Mend the cause, then call retry()."
        )
        self.info = info


class ActionFailed(CorralError):
    """An action failed, and its flow's batch was rolled back to the last commit."""

    def __init__(self, action: str, error: str) -> None:
        super().__init__(f"Action {action} failed, and its batch was rolled back: {error}")
        self.action = action
        self.error = error
