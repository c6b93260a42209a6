"""What a handler is given, and what it may return or raise."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

from corral.model.errors import InvalidInput
from corral.model.times import Clock, Duration, seconds

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from corral.api.app import App


@dataclass(slots=True)
class Context:
    """The first argument of every handler."""

    session: Session
    """Changes made through it commit exactly once."""
    run_id: str
    attempt: int
    """1, plus the number of times that this handler has raised for this item or step."""
    iteration: int
    """The step's or item's place, from 1."""
    total: int | None
    """The length of a bulk run's list."""
    scheduled_at: datetime

    @property
    def idempotency_key(self) -> str:
        """The same on every attempt at this item or step, for outside services."""
        return f"{self.run_id}-{self.iteration}"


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


@dataclass(slots=True)
class Scope:
    """The handler transaction that a thread is in. Starts and steering join it."""

    app: App
    session: Session
    run_id: str
    task: str
    depth: int
    clock: Clock
    dry_run: bool = False
    item: int | None = None
    made: list[Next] = field(default_factory=list)


scope: ContextVar[Scope | None] = ContextVar("corral_scope", default=None)
in_flow: ContextVar[bool] = ContextVar("corral_in_flow", default=False)
importing: ContextVar[bool] = ContextVar("corral_importing", default=False)


def refuse_at_import(what: str) -> None:
    if importing.get():
        raise InvalidInput(
            f"{what} stands at the top level of a module, so every command and worker that "
            'imports it would do that again. Put it under `if __name__ == "__main__":`.'
        )
