"""The table of a run's transitions. Every change of a stored status goes through it."""

from __future__ import annotations

from enum import Enum, unique

from corral.model.errors import WrongState
from corral.model.info import Status
from corral.model.rows import RunRow

_LIVE = (Status.PENDING, Status.CALCULATING)
_UNFINISHED = (Status.FAILED, Status.CANCELLED, Status.CAPPED, Status.EXPIRED)


@unique
class Transition(Enum):
    """Each has the statuses that it may leave, and the one that it leads to.

    `paused` is not here. A pause is a row of its own, and a paused run keeps its stored status.
    A debounced job that another's call serves is pending until it takes over that one's outcome.
    """

    BEGIN = _LIVE, Status.CALCULATING
    """A worker has claimed the run, or the flow's wait is over."""
    WAIT = _LIVE, Status.PENDING
    """The run waits for its next step or attempt, a message, another run or a worker."""
    COMPLETE = (Status.CALCULATING,), Status.COMPLETE
    """All of its work has committed."""
    FAIL = _LIVE, Status.FAILED
    """A handler has failed for good, or the run's workflow keeps being lost."""
    CAP = _LIVE, Status.CAPPED
    """A chain has asked for a step past its cap, or the run was started too deep."""
    EXPIRE = _LIVE, Status.EXPIRED
    """It has not begun within the time that `expires` allows."""
    CANCEL = (*_LIVE, Status.FAILED), Status.CANCELLED
    """Someone has cancelled it. A failed job can be cancelled while it holds its line."""
    RETRY = _UNFINISHED, Status.PENDING
    """Someone has asked for what it did not commit."""

    def __init__(self, sources: tuple[Status, ...], target: Status) -> None:
        self.sources = sources
        self.target = target

    def of(self, run: RunRow) -> dict[str, str]:
        """The column to write for this transition of `run`."""
        if run.status not in self.sources:
            *some, last = self.sources
            allowed = f"{', '.join(some)} or {last}" if some else last
            raise WrongState(
                f"Run {run.id} is {run.status}. Only a {allowed} run can {self.name.lower()}."
            )
        return {"status": self.target.value}
