"""What waits in queues and their lines. Each query reads a bounded number of rows."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, Subquery, case, func, select, text

from corral.db.database import Database
from corral.model.queues import Queues
from corral.model.rows import RunRow
from corral.model.text import digest
from corral.store import lines
from corral.store.runs import fetch

SAMPLE = 50_000
"""Backlogs are counted among this many of the oldest pending runs."""


@dataclass(frozen=True)
class Backlog:
    waiting: int = 0
    later: int = 0
    oldest: datetime | None = None
    """When the job that has waited longest fell due."""


def _pending(db: Database) -> Subquery:
    runs = db.tables.runs
    columns = runs.c["queue", "workflow", "key_digest", "scheduled_at"]
    query = select(*columns).where(runs.c.status == "pending", runs.c.stage.is_not(None))
    return query.order_by(runs.c.seq).limit(SAMPLE).subquery()


def of_queues(
    db: Database, connection: Connection, now: datetime
) -> tuple[dict[str, Backlog], bool]:
    """Each queue's backlog, and whether there may be more than was counted."""
    some = _pending(db)
    due = case((some.c.scheduled_at <= now, 1))
    query = select(some.c.queue, func.count(), func.count(due), func.min(some.c.scheduled_at))
    rows = connection.execute(query.group_by(some.c.queue)).all()
    found = {
        queue: Backlog(waiting, every - waiting, oldest if waiting else None)
        for queue, every, waiting, oldest in rows
    }
    return found, sum(row[1] for row in rows) == SAMPLE


def busiest_lines(
    db: Database, connection: Connection, queue: str, key: str | None, most: int
) -> list[str]:
    """The lines that are held, those that are running, and those that have waited longest.

    With a `key`, they are the lines that different tenants have for it.
    """
    runs, some = db.tables.runs, _pending(db)
    heads = select(runs.c.workflow).where(text("stage = 'head'"), runs.c.queue == queue)
    heads = heads.order_by(runs.c.status != "failed", runs.c.scheduled_at)
    waiting = select(some.c.workflow).where(some.c.queue == queue).group_by(some.c.workflow)
    waiting = waiting.order_by(func.min(some.c.scheduled_at), some.c.workflow)
    if key is not None:
        heads = heads.where(runs.c.key_digest == digest(key))
        waiting = waiting.where(some.c.key_digest == digest(key))
    found = [line for query in (heads, waiting) for line in connection.scalars(query.limit(most))]
    return list(dict.fromkeys(found))[:most]


def in_order(
    db: Database, connection: Connection, line: str, queues: Queues, now: datetime, most: int
) -> list[RunRow]:
    """The first jobs of a line: the one whose turn it is, and then the rest as they joined."""
    newest_first = lines.order_of(line, queues).newest_first
    if not (front := lines.fronts(db, connection, [line], now, queues).get(line)):
        return []
    runs, found = db.tables.runs, []
    for stage in ("ready", "later") if most > 1 else ():
        order = [
            c.desc() if newest_first and stage == "ready" else c for c in runs.c["joins_at", "seq"]
        ]
        query = select(runs).where(runs.c.workflow == line, text(f"stage = '{stage}'"))
        rows = fetch(connection, query.order_by(*order).limit(most))
        found += [run for run in rows if run.seq != front.run.seq]
    due = [run for run in found if not run.joins_at or run.joins_at <= now]
    due.sort(key=lambda run: run.joins_at or run.created_at, reverse=newest_first)
    return [front.run, *due, *(run for run in found if run not in due)][:most]


def length(db: Database, connection: Connection, line: str, most: int, *, head: bool = True) -> int:
    """Counts a line's jobs up to `most`. `head` says whether the one that has begun counts."""
    runs = db.tables.runs
    jobs = select(runs.c.stage).where(runs.c.workflow == line, runs.c.stage.is_not(None))
    jobs = jobs if head else jobs.where(text("stage IN ('later', 'ready')"))
    count = select(func.count()).select_from(jobs.limit(most).subquery())
    return connection.execute(count).scalar_one()


def failed(db: Database, connection: Connection, line: str, first: int, last: int) -> int:
    """Counts a line's jobs with a `seq` from `first` to `last` that are failed now."""
    runs = db.tables.runs
    query = select(func.count()).select_from(runs).filter_by(status="failed", workflow=line)
    return connection.execute(query.where(runs.c.seq.between(first, last))).scalar_one()
