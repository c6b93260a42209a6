"""A failure of the user's code, in the form in which it is stored."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field

from corral.model import limits
from corral.model.context import Retry
from corral.model.text import shorten

_LONGEST_BACKOFF = 600
_OURS = ("corral.", "importlib")


@dataclass(frozen=True)
class Fault:
    error: str
    traceback: str = ""
    call: Hashable = None
    """Which call of a shared transaction was under way."""
    raised: bool = False
    """The handler raised it, or its changes did. Only such a fault is retried."""
    retry: Retry | None = None
    exception: BaseException | None = field(default=None, compare=False)
    """The error itself, for the log."""

    @classmethod
    def of(cls, error: BaseException, scrub: Callable[[str], str], call: Hashable = None) -> Fault:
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

    def wait(self, attempt: int, retries: int) -> float | None:
        """The seconds between `attempt`, counted from 1, and the next. None if there is none."""
        if self.retry and self.retry.after is not None:
            return self.retry.after
        if self.retry or (self.raised and attempt <= retries):
            return float(min(2 ** min(attempt - 1, 10), _LONGEST_BACKOFF))
        return None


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
    # Scrubbed between two cuts, so that neither a huge text nor half of a password gets through.
    return shorten(scrub(shorten(text, 4 * limit)), limit)
