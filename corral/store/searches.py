"""Finds runs for an operator: those that a filter matches, and those that are stuck."""

from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import Connection, func, or_, select

from corral.db.database import Database
from corral.store import holds, reading

_PAGE = 500


def count(db: Database, connection: Connection, which: reading.Filter) -> int:
    query = select(func.count()).select_from(db.tables.runs)
    return connection.execute(query.where(*which.conditions(db, connection))).scalar_one()


def ids(db: Database, which: reading.Filter, newest_first: bool) -> Iterator[str]:
    """Runs that are started meanwhile are left out, and no transaction is held between pages."""
    runs = db.tables.runs
    query = select(runs.c.seq, runs.c.id).order_by(runs.c.seq.desc() if newest_first else "seq")
    with db.read() as connection:
        low, high = 0, connection.scalar(select(func.max(runs.c.seq))) or 0
    while True:
        with db.read() as connection:
            left = query.where(runs.c.seq.between(low, high), *which.conditions(db, connection))
            if not (page := connection.execute(left.limit(_PAGE)).all()):
                return
        yield from (row.id for row in page)
        low, high = (low, page[-1].seq - 1) if newest_first else (page[-1].seq + 1, high)


def stuck(db: Database, connection: Connection, due_by: datetime) -> tuple[int, str]:
    """How many runs are stuck, and the id of one."""
    runs = db.tables.runs
    head = runs.alias()
    has_head = select(head.c.seq).where(head.c.workflow == runs.c.workflow, head.c.stage == "head")
    overdue = (runs.c.scheduled_at < due_by) & (runs.c.status == "pending")
    stuck = or_(
        runs.c.status == "failed",
        runs.c.wait.is_not(None),
        overdue & or_(runs.c.stage == "head", ~has_head.exists()),
    )
    query = select(func.count(), func.min(runs.c.id)).where(
        runs.c.stage.is_not(None), runs.c.awaits.is_(None), stuck, ~holds.is_paused(db)
    )
    many, first = connection.execute(query).one()
    return many, first


def oldest_due(db: Database, connection: Connection, now: datetime) -> datetime | None:
    """When the run was due that has waited longest for a worker to take it up."""
    runs = db.tables.runs
    head = runs.alias()
    has_head = select(head.c.seq).where(head.c.workflow == runs.c.workflow, head.c.stage == "head")
    is_next = or_(runs.c.stage == "head", ~has_head.exists())
    query = select(func.min(runs.c.scheduled_at)).where(
        runs.c.status == "pending", runs.c.scheduled_at <= now, runs.c.endless.is_not(True)
    )
    oldest: datetime | None = connection.scalar(query.where(is_next, ~holds.is_paused(db)))
    return oldest
