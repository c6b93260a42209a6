"""What a handler is given, and what it may return or raise."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar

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

    @property
    def idempotency_key(self) -> str:
        """The same on every attempt at this item, list or step, for outside services."""
        return f"{self.run_id}-{self._places or self.iteration}"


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


class Retry(Exception):
    """Raise it in a handler to roll back and be called again, whatever `retries` says."""

    def __init__(self, reason: str = "", *, after: Duration | None = None) -> None:
        super().__init__(reason)
        self.after = None if after is None else seconds(after, "after")
