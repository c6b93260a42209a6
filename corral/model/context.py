"""What a handler is given, and what it may return or raise."""

from __future__ import annotations

import contextlib
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Generic, SupportsFloat, TypeVar

from corral.model import limits
from corral.model.errors import InvalidInput
from corral.model.times import Duration, seconds

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncSession  # noqa: F401 (AsyncContext names it)
    from sqlalchemy.orm import Session

S = TypeVar("S")


@dataclass(slots=True)
class BaseContext(Generic[S]):
    session: S
    """Changes made through it commit exactly once."""
    run_id: str
    attempt: int
    """1, plus the number of times that this handler has raised for this item or step."""
    iteration: int
    """The step's or item's place, from 1. With `batch`, that of the first item in the call."""
    total: int | None
    """The length of a bulk run's list."""
    scheduled_at: datetime
    _places: str = ""
    """With `batch`, it names the places of all the items in the call."""
    _report: Callable[[Any, float, float | None, str | None], None] | None = field(
        default=None, repr=False, compare=False
    )

    @property
    def idempotency_key(self) -> str:
        """The same on every attempt at this item, list or step, for outside services."""
        return f"{self.run_id}-{self._places or self.iteration}"

    def progress(
        self, done: SupportsFloat, total: SupportsFloat | None = None, note: str | None = None
    ) -> None:
        """Says how far the call is. It does no I/O, so it is cheap and is never awaited.

        It raises `CallStopped` once the call has been cancelled or has timed out.
        """
        so_far, in_all = _amount(done, "done"), None if total is None else _amount(total, "total")
        if note is not None and not isinstance(note, str):
            raise InvalidInput(f"The note of ctx.progress must be text, not {type(note).__name__}.")
        if self._report:
            self._report(self, so_far, in_all, note)


def _amount(given: object, name: str) -> float:
    """`given` as a plain int or float."""
    number, kind = given, type(given)
    if kind is not int and kind is not float:
        if kind is bool or not isinstance(given, numbers.Real | Decimal):
            raise InvalidInput(f"The {name} of ctx.progress must be a number, not {kind.__name__}.")
        with contextlib.suppress(ValueError, OverflowError):
            number = int(given) if isinstance(given, numbers.Integral) else float(given)
    if isinstance(number, int | float) and 0 <= number <= limits.PROGRESS:
        return number
    # Python refuses to print a number of thousands of digits.
    is_short = isinstance(number, float) or (isinstance(number, int) and abs(number) < 10**30)
    shown = f", not {number}" if is_short else ""
    raise InvalidInput(
        f"The {name} of ctx.progress must be from 0 to {limits.PROGRESS:.0e}{shown}."
    )


class Context(BaseContext["Session"]):
    """The first argument of every plain handler."""

    __slots__ = ()


class AsyncContext(BaseContext["AsyncSession"]):
    """The first argument of every `async def` handler."""

    __slots__ = ()


@dataclass(frozen=True)
class Work:
    """What an `@app.around` function is given: one transaction, and the run that begins it."""

    session: Session
    task: str
    run_id: str
    args: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Next:
    """A chain's next step. Make it with `task.next(...)`, and return it."""

    task: str
    args: str
    options: Mapping[str, Any]
    at: datetime | None
    after: float


class CallStopped(BaseException):
    """`ctx.progress` raises it, at each call, once nothing more of the handler's call can commit.

    It is no `Exception`, so that `except Exception` lets it through. Clean up in `finally`.
    """


class Retry(Exception):
    """Raise it in a handler to roll back and be called again, whatever `retries` says."""

    def __init__(self, reason: str = "", *, after: Duration | None = None) -> None:
        super().__init__(reason)
        self.after = None if after is None else seconds(after, "after")
