"""What people do in Temporal's UI. Each request is recorded as an event, so it applies once."""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection, Executable, exists, func, or_, select, text

from corral.db.caching import per_database
from corral.db.database import Database
from corral.model import naming
from corral.model.schedules import schedule_of
from corral.store import events, holds, lines

_VIA = "Temporal"
_TERMINATED = "terminated"
_WHY_PAUSED = "its workflow was terminated in Temporal"
_SOON = timedelta(seconds=10)


class Done(NamedTuple):
    action: str
    """What was done, in the past tense, for the event."""
    answer: str = ""
    """The reply to the person who asked."""
    detail: str = ""


def target_of(workflow: str) -> str:
    """How holds and events name the workflow's line, or its one run."""
    return holds.LINE + workflow if naming.is_line(workflow) else workflow.rpartition("/")[2]


def _recorded_under(workflow: str) -> str:
    schedule = schedule_of(naming.group_of(workflow))
    return holds.SCHEDULE + schedule if schedule else target_of(workflow)


def is_recorded(db: Database, connection: Connection, workflow: str, request_id: str) -> bool:
    table = db.tables.events
    is_its = or_(
        table.c.detail.endswith(f"({request_id})", autoescape=True),
        table.c.detail == request_id,  # as 0.2.0 wrote it
    )
    found = exists().where(table.c.target == _recorded_under(workflow), is_its)
    return bool(connection.scalar(select(found)))


def record(
    db: Database,
    connection: Connection,
    workflow: str,
    request_id: str,
    done: Done,
    at: datetime,
) -> None:
    """The request's id ends the event's detail, where no shortening reaches it."""
    detail = f"{done.detail} ({request_id})".lstrip()
    event = events.Event(_recorded_under(workflow), at, "Someone", _VIA, done.action, detail)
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
    record(db, connection, workflow, request_id, Done(_TERMINATED), at)
    if is_live:
        holds.lift(db, connection, target)  # Replaces an earlier pause, which has no reason.
        holds.add(db, connection, target, detail=_WHY_PAUSED)
    return is_live


@per_database
def _with_a_later_job(db: Database) -> Executable:
    names, runs = db.texts("lines"), db.tables.runs
    later = select(runs.c.seq).where(lines.in_stage(runs, names.c.value, "later"))
    later = later.order_by(runs.c.joins_at)  # Without an order, the whole table may be read.
    return select(names.c.value).where(
        later.limit(1).correlate(names).scalar_subquery().is_not(None)
    )


def with_a_later_job(db: Database, names: Sequence[str]) -> list[str]:
    """Those of the lines whose workflow may be sleeping until a job is due."""
    with db.read() as connection:
        return list(connection.scalars(_with_a_later_job(db), {"lines": json.dumps(names)}))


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
