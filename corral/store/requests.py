"""What people do in Temporal's UI. Each request is recorded as an event, so it applies once."""

from __future__ import annotations

from datetime import datetime, timedelta

from sqlalchemy import Connection, exists, func, or_, select, text

from corral.db.database import Database
from corral.model import naming
from corral.store import events, holds

_VIA = "Temporal"
_TERMINATED = "terminated"
_WHY_PAUSED = "its workflow was terminated in Temporal"
_SOON = timedelta(seconds=10)


def target_of(workflow: str) -> str:
    """How holds and events name the workflow's line, or its one run."""
    return holds.LINE + workflow if naming.is_line(workflow) else workflow.rpartition("/")[2]


def is_recorded(db: Database, connection: Connection, workflow: str, request_id: str) -> bool:
    return events.has(db, connection, target_of(workflow), detail=request_id)


def record(
    db: Database, connection: Connection, workflow: str, request_id: str, action: str, at: datetime
) -> None:
    event = events.Event(target_of(workflow), at, "Someone", _VIA, action, request_id)
    events.add(db, connection, event)


def pause_terminated(
    db: Database, connection: Connection, workflow: str, execution: str, at: datetime
) -> bool:
    """Pauses the line or the live run of a terminated execution. True if it did so now."""
    runs, target, request_id = db.tables.runs, target_of(workflow), f"execution {execution}"
    if is_recorded(db, connection, workflow, request_id):
        return False
    is_live = True
    if not naming.is_line(workflow):
        run = connection.execute(select(runs.c.stage).where(runs.c.id == target)).first()
        if run is None:
            return False
        is_live = run.stage is not None
    record(db, connection, workflow, request_id, _TERMINATED, at)
    if is_live:
        holds.lift(db, connection, target)  # Replaces an earlier pause, which has no reason.
        holds.add(db, connection, target, detail=_WHY_PAUSED)
    return is_live


def last_termination(db: Database) -> datetime | None:
    table = db.tables.events
    with db.read() as connection:
        latest = select(func.max(table.c.at)).where(table.c.action == _TERMINATED)
        at: datetime | None = connection.scalar(latest)
    return at


def has_moving_runs(db: Database, now: datetime) -> bool:
    """Whether any run is at work, or has a timer that is about to fire."""
    runs, outbox = db.tables.runs, db.tables.outbox
    at_work = exists().where(runs.c.status == "calculating", ~holds.is_paused(db))
    timer = exists().where(
        text("reason = 'timer' AND overflow IS NULL"), outbox.c.due < now + _SOON
    )
    with db.read() as connection:
        return bool(connection.scalar(select(or_(at_work, timer))))
