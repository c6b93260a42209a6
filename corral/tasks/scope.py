"""Where the running code is: in a handler's transaction, a flow, a dry run or an import."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass, field

from sqlalchemy.orm import Session

from corral.model.context import Next
from corral.model.errors import InvalidInput
from corral.model.rows import RunRow
from corral.model.times import Clock
from corral.tasks.registry import Registry

USE_AN_ACTION = (
    "Flow code is replayed, so it can't use the database or start runs. "
    "Do that in an @app.action, and run it with flow.do or flow.call."
)
NOT_IN_A_DRY_RUN = (
    "A dry run can roll back only what goes through ctx.session, in the handler's own thread. "
    "So it can't use another connection, or start or steer runs from another thread."
)


class MustRunAlone(BaseException):
    """Stops a job in a shared transaction. It is called again, in a transaction of its own."""


@dataclass(slots=True)
class Scope:
    """The handler's transaction that the code is in. Starts and steering join it."""

    registry: Registry
    session: Session
    run: RunRow
    clock: Clock
    item: int | None = None
    made: list[Next] = field(default_factory=list)
    """What the handler's `task.next` calls returned. One that it fails to return is an error."""
    is_shared: bool = False
    """Other jobs have been called in the transaction, and their rows don't show it yet."""
    must_run_alone: bool = False

    def before_using_runs(self) -> None:
        """Comes before the code reads or steers runs."""
        if self.is_shared:
            self.must_run_alone = True  # in case the handler swallows the exception
            raise MustRunAlone


scope: ContextVar[Scope | None] = ContextVar("corral_scope", default=None)
in_flow: ContextVar[bool] = ContextVar("corral_in_flow", default=False)
dry_run: ContextVar[object] = ContextVar("corral_dry_run", default=None)
"""A token for the dry run that this code belongs to. A thread may keep it after that has ended."""
dry_runs_under_way: set[object] = set()
importing: ContextVar[bool] = ContextVar("corral_importing", default=False)


def in_dry_run() -> bool:
    return dry_run.get() in dry_runs_under_way


def refuse_at_import(what: str) -> None:
    if importing.get():
        raise InvalidInput(
            f"{what} stands at the top level of a module, so every command and worker that "
            'imports it would do that again. Put it under `if __name__ == "__main__":`.'
        )


def refuse_other_connections(*_: object) -> None:
    """Raises where the code may not use a connection of its own."""
    if in_flow.get():
        raise InvalidInput(USE_AN_ACTION)
    if in_dry_run():
        raise InvalidInput(NOT_IN_A_DRY_RUN)
