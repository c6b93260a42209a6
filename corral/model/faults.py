"""A failure of the user's code, in the form in which it is stored."""

from __future__ import annotations

import random
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

from corral.model import limits
from corral.model.context import Retry
from corral.model.options import Settings
from corral.model.text import shorten

_JITTER = 1.25  # A wait is up to this many times as long as the doubling alone would make it.
_RANDOM = random.SystemRandom()  # An app that seeds `random` must not line its workers up.
_OURS = ("corral.", "importlib")


class CallId(NamedTuple):
    """Says which work a fault belongs to: the calls at some places in a run, or other work by name.

    A place is an item's position in its list, a step's number, or an action's index in its batch.
    """

    start: int = 0
    stop: int = 0
    name: str = ""
    gone: tuple[int, ...] = ()
    """Where one call has a list, the places whose rows were gone, so that it did not get them."""

    @classmethod
    def at(cls, place: int) -> CallId:
        return tuple.__new__(cls, (place, place + 1, "", ()))  # Each bulk item pays for this.

    @property
    def is_one_call(self) -> bool:
        return self.stop - self.start == 1


UNNAMED = CallId()


@dataclass(frozen=True)
class Fault:
    error: str
    traceback: str = ""
    call: CallId = UNNAMED
    """Which call of a shared transaction was under way."""
    raised: bool = False
    """The handler, or the flush of its changes, raised it. Only such a fault is retried."""
    retry: Retry | None = None
    exception: BaseException | None = field(default=None, compare=False)
    """The error itself, for the log."""
    luck: float = field(default_factory=_RANDOM.random, compare=False)
    """Its draw for the jitter. The items of a list share one, so they fall due again together."""

    @classmethod
    def of(cls, error: BaseException, scrub: Callable[[str], str], call: CallId = UNNAMED) -> Fault:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(_OURS):
            frames = frames.tb_next
        summary = f"{type(error).__name__}: {_message(error)}".removesuffix(": ")
        whole = "".join(traceback.format_exception(type(error), error, frames))
        return cls(
            error=_stored(summary, limits.ERROR_CHARACTERS, scrub),
            traceback=_stored(whole, limits.TRACEBACK_CHARACTERS, scrub),
            call=call,
            raised=True,
            retry=Retry(after=error.after) if isinstance(error, Retry) else None,
            exception=error,
        )

    def wait(self, attempt: int, settings: Settings) -> float | None:
        """The backoff in seconds after `attempt`, counted from 1. None if no retry is left."""
        if self.retry and self.retry.after is not None:
            return self.retry.after
        has_earned = self.raised and _is_among(self.exception, settings.retry_on)
        if not (self.retry or (has_earned and attempt <= settings.retries)):
            return None
        first, longest = settings.backoff
        most = min(first * 2 ** min(attempt - 1, 64) * _JITTER, longest)
        least = max(first, most / _JITTER)
        return float(least + (most - least) * self.luck)


class Faults(dict[CallId, Fault]):
    """The faults that no receipt has recorded yet.

    They outlast an outage and a thread that timed out, so that no failed call is made again.
    """

    def add(self, fault: Fault) -> None:
        self[fault.call] = fault

    def of_items(self, places: range) -> dict[int, Fault]:
        """The faults of single calls at those places."""
        return {c.start: fault for c, fault in self.items() if c.is_one_call and c.start in places}

    def attempt(self, work: Callable[[], Fault | None], record: Callable[[Fault], None]) -> bool:
        """Does a run's next piece of work, unless it has failed already. True if it succeeded.

        A fault is remembered until `record` has stored it.
        """
        if fault := next(iter(self.values()), None) or work():
            self.add(fault)
            record(fault)
            self.clear()
        return fault is None


def _is_among(error: BaseException | None, kinds: tuple[type[BaseException], ...]) -> bool:
    """A group, as from a TaskGroup, counts if all of its errors do."""
    if isinstance(error, BaseExceptionGroup):
        return error.split(kinds)[1] is None
    return isinstance(error, kinds)


def _message(error: BaseException) -> str:
    if type(error) is LookupError and error.args and isinstance(error.args[0], ContextVar):
        name = error.args[0].name  # Python's own message is only the variable's repr.
        return (
            f"The context variable {name} has no value in this run. List it in App(carry=[...]), "
            f"and set it where the run is started, or give --context {name}=VALUE."
        )
    try:
        return str(getattr(error, "orig", None) or error).strip()  # the driver's, without the SQL
    except Exception:
        return ""


def _stored(text: str, limit: int, scrub: Callable[[str], str]) -> str:
    # The first cut bounds the cost of scrubbing. A tight cut first could split a password.
    return shorten(scrub(shorten(text, 4 * limit)), limit)
