"""Counts of one line's jobs. Each costs little, however long the line and its past are."""

from __future__ import annotations

from sqlalchemy import Connection, func, select, text

from corral.db.database import Database


def waiting(db: Database, connection: Connection, line: str, most: int) -> int:
    """The jobs that have not begun, up to `most`."""
    runs = db.tables.runs
    some = select(runs.c.seq).where(runs.c.workflow == line, text("stage IN ('later', 'ready')"))
    some = some.where(runs.c.stage.is_not(None)).limit(most)
    return connection.execute(select(func.count()).select_from(some.subquery())).scalar_one()


def failed(db: Database, connection: Connection, line: str, first: int, last: int) -> int:
    """The jobs with a `seq` from `first` to `last` that are failed now."""
    runs = db.tables.runs
    query = select(func.count()).select_from(runs).filter_by(status="failed", workflow=line)
    return connection.execute(query.where(runs.c.seq.between(first, last))).scalar_one()
