"""Counts of the items, steps and jobs that workers have ended, by minute and task."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime

from sqlalchemy import Connection

from corral.db.database import Database


def add(
    db: Database, connection: Connection, counts: Mapping[str, tuple[int, int]], now: datetime
) -> None:
    """`counts` has those done and those failed, by task."""
    table = db.tables.tallies
    for task, (done, failed) in sorted(counts.items()):  # In one order, workers can't deadlock.
        key = {"minute": int(now.timestamp() // 60), "task": task}
        connection.execute(db.insert(table, unless=key), key)
        sums = {"done": table.c.done + done, "failed": table.c.failed + failed}
        connection.execute(table.update().filter_by(**key).values(sums))
