"""Finds the workflows that should exist, and counts how often each has been lost."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, and_, exists, or_, select

from corral.db.database import Database
from corral.model import limits
from corral.model.rows import RunRow
from corral.model.transitions import Transition
from corral.model.waits import Wait
from corral.store import holds, journal, lines, outbox, reading
from corral.store.steering import Steering

_GRACE = timedelta(seconds=2)


def _is_on_its_way(db: Database, workflow: Any) -> Any:
    table = db.tables.outbox
    return exists().where(table.c.workflow == workflow, table.c.reason != "timer")


def live_workflows(db: Database, after: str, most: int, due_by: datetime | None) -> list[str]:
    """The next workflows by name. With `due_by`, only those that should be moving."""
    runs, messages = db.tables.runs, db.tables.messages
    conditions: list[Any] = [runs.c.stage.is_not(None), runs.c.workflow > after]
    if due_by:
        mail = exists().where(messages.c.run_id == runs.c.id, messages.c.refused.is_(None))
        due = and_(runs.c.scheduled_at < due_by - _GRACE, runs.c.endless.is_not(True))
        conditions += [
            or_(due, and_(runs.c.awaits.is_not(None), mail)),
            runs.c.status != "failed",
            runs.c.wait.is_(None),
            ~holds.is_paused(db),
        ]
    query = select(runs.c.workflow).distinct().where(*conditions).order_by(runs.c.workflow)
    with db.read() as connection:
        return list(connection.scalars(query.limit(most)))


def on_their_way(db: Database, workflows: Collection[str]) -> set[str]:
    """Those for which the relay has yet to ring, or on which an overflow is working."""
    table = db.tables.outbox
    query = select(table.c.workflow).distinct().where(table.c.reason != "timer")
    with db.read() as connection:
        return set(connection.scalars(query.where(table.c.workflow.in_(workflows))))


def rebuild(
    db: Database, workflow: str, now: datetime, newest_first: Collection[str]
) -> str | None:
    """Has the relay start a lost workflow anew, or fails its run. Says which, if it did either."""
    with db.write() as connection:
        front = lines.fronts(db, connection, [workflow], now, newest_first).get(workflow)
        if front is None or connection.scalar(select(_is_on_its_way(db, workflow))):
            return None
        run = front.run
        if _count(db, connection, run, now) <= limits.REBUILDS or run.status == "failed":
            outbox.wake(db, connection, workflow, run.kind)
            return "is rebuilt"
        error = (
            f"Its workflow was terminated or lost again after {limits.REBUILDS} rebuilds without "
            "progress. Find what ends it in Temporal, then retry the run."
        )
        Steering(db, connection, now).stop(run, Transition.FAIL, error=error)
        return f"has failed run {run.id}"


def _count(db: Database, connection: Connection, run: RunRow, now: datetime) -> int:
    rebuilds = db.tables.rebuilds
    done = reading.info(db, connection, run.id, now).iterations
    progress = f"{run.id} {done} {run.attempt} {journal.length(db, connection, run.id)}"
    former = connection.execute(
        rebuilds.delete().filter_by(workflow=run.workflow).returning(rebuilds)
    ).first()
    count = 1 + (former.times if former and former.progress == progress else 0)
    row = {"workflow": run.workflow, "times": count, "progress": progress}
    connection.execute(db.insert(rebuilds, unless=["workflow"]), row)
    return int(count)


def report_stuck(db: Database, workflow: str, wait: Wait) -> None:
    """The next claim clears it. A row with an owner is left alone, or its commit would fail."""
    head = db.tables.runs.update().filter_by(workflow=workflow, stage="head", owner=None)
    with db.write(durable=False) as connection:
        connection.execute(head.values(wait=wait.model_dump_json()))
