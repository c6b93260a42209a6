"""Finds the lines that need a workflow, and counts how often each has lost its own."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, and_, exists, or_, select

from corral.db.database import Database
from corral.model import limits
from corral.model.info import Status
from corral.store import journal, lines, reading, wakes
from corral.store.steering import Steering

_GRACE = timedelta(seconds=2)


def live_lines(db: Database, after: str, most: int, due_by: datetime | None) -> list[str]:
    """The next lines by name. With `due_by`, only those that should be moving."""
    runs, tables = db.tables.runs, db.tables
    conditions: list[Any] = [runs.c.stage.is_not(None), runs.c.line > after]
    if due_by:
        mail = exists().where(
            tables.messages.c.run_id == runs.c.id, tables.messages.c.refused.is_(None)
        )
        due = and_(runs.c.scheduled_at < due_by - _GRACE, runs.c.endless.is_not(True))
        conditions += [
            or_(due, and_(runs.c.awaits.is_not(None), mail)),
            runs.c.status != "failed",
            ~reading.is_paused(db),
        ]
    query = select(runs.c.line).distinct().where(*conditions).order_by(runs.c.line).limit(most)
    with db.read() as connection:
        return list(connection.scalars(query))


def _has_wake(db: Database, connection: Connection, line: str) -> bool:
    return bool(connection.scalar(select(exists().where(db.tables.wakes.c.line == line))))


def is_on_its_way(db: Database, line: str) -> bool:
    """Whether the relay has yet to ring for `line`."""
    with db.read() as connection:
        return _has_wake(db, connection, line)


def rebuild(db: Database, line: str, now: datetime) -> str | None:
    """Has the relay start a lost workflow anew, or fails its run. Says which, if it did either."""
    with db.write() as connection:
        front = lines.next_up(lines.fronts(db, connection, line), False, now)
        if front is None or _has_wake(db, connection, line):
            return None
        run = reading.row(db, connection, front.id)
        if _count(db, connection, run, now) <= limits.REBUILDS or run.status == "failed":
            wakes.add(db, connection, line, run.kind)
            return "is rebuilt"
        error = (
            f"Its workflow was terminated or lost again after {limits.REBUILDS} rebuilds without "
            "progress. Find what ends it in Temporal, then retry the run."
        )
        Steering(db, connection, now).stop(run, Status.FAILED, error=error)
        return f"has failed run {run.id}"


def _count(db: Database, connection: Connection, run: Any, now: datetime) -> int:
    rebuilds = db.tables.rebuilds
    done = reading.info(db, connection, run.id, now).iterations
    progress = f"{run.id} {done} {run.attempt} {journal.length(db, connection, run.id)}"
    former = connection.execute(
        rebuilds.delete().filter_by(line=run.line).returning(rebuilds)
    ).first()
    count = 1 + (former.times if former and former.progress == progress else 0)
    row = {"line": run.line, "times": count, "progress": progress}
    connection.execute(db.insert(rebuilds, unless=["line"]), row)
    return int(count)


def report_stuck(db: Database, line: str, why: str) -> None:
    """The next claim clears it. A row with an owner is left alone, or its commit would fail."""
    runs = db.tables.runs
    head = runs.update().where(runs.c.line == line, runs.c.stage == "head", runs.c.owner.is_(None))
    with db.note() as connection:
        connection.execute(head.values(waiting_for=why))
