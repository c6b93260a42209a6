"""Sums over many runs, for the dashboard. Each reads a bounded number of rows."""

import json
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, FromClause, func, select, text

from corral.db.database import Database


def is_dry(runs: FromClause) -> ColumnElement[bool]:
    return runs.c.options.contains(json.dumps({"dry_run": True})[1:-1])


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
