"""Sums over many runs, for the dashboard. Each reads a bounded number of rows."""

import json
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, FromClause, func, select, text

from corral.db.database import Database
from corral.store.undo import UNDO

_LATEST = 10_000


@dataclass(frozen=True)
class Trouble:
    task: str
    status: str
    count: int
    latest: str
    """The id of the newest of these runs."""


def is_dry(runs: FromClause) -> ColumnElement[bool]:
    return runs.c.options.contains(json.dumps({"dry_run": True})[1:-1])


def troubles(db: Database, connection: Connection, status: str, since: datetime) -> list[Trouble]:
    """By task, the runs among the latest 10,000 in `status` that ended so after `since`.

    Left out are dry runs, runs that have been undone, and jobs that still hold their line.
    """
    runs = db.tables.runs
    columns = runs.c["seq", "id", "task", "stage", "finished_at", "options"]
    latest = select(*columns).where(runs.c.status == status).order_by(runs.c.seq.desc())
    some = latest.limit(_LATEST).subquery()
    undone = select(runs.c.parent).where(
        runs.c.task == UNDO, runs.c.queue.is_(None), runs.c.parent.is_not(None), ~is_dry(runs)
    )
    groups = (
        select(some.c.task, func.count().label("many"), func.max(some.c.seq).label("seq"))
        .where(some.c.finished_at >= since, some.c.stage.is_(None))
        .where(~is_dry(some), some.c.id.not_in(undone.correlate(None)))
        .group_by(some.c.task)
        .subquery()
    )
    query = select(groups.c.task, groups.c.many, runs.c.id).join(runs, runs.c.seq == groups.c.seq)
    found = connection.execute(query.order_by(groups.c.seq.desc()))
    return [Trouble(task, status, count, latest) for task, count, latest in found]


@dataclass(frozen=True)
class Stalled:
    """Runs of one task that go on only once a person acts."""

    task: str
    queue: str | None
    count: int
    example: str


def stalled(db: Database, connection: Connection) -> list[Stalled]:
    """Failed jobs that hold their line, and with no queue, flows that await a message."""
    runs = db.tables.runs
    query = select(runs.c.task, runs.c.queue, func.count(), func.min(runs.c.id)).where(
        text("stage = 'head'"), text("(status || '' = 'failed' OR awaits IS NOT NULL)")
    )  # The `|| ''` keeps the planner on the index of heads.
    return [Stalled(*row) for row in connection.execute(query.group_by("task", "queue"))]


def tallies(
    db: Database, connection: Connection, first_minute: int, minutes_each: int
) -> list[tuple[int, str, int, int]]:
    """For each period since `first_minute` and each task: its number, the task, done and failed."""
    table = db.tables.tallies
    period = ((table.c.minute - first_minute) // minutes_each).label("period")
    query = select(period, table.c.task, func.sum(table.c.done), func.sum(table.c.failed))
    found = connection.execute(
        query.where(table.c.minute >= first_minute).group_by("period", "task")
    )
    return [(int(number), task, int(done), int(failed)) for number, task, done, failed in found]
