"""A flow's compensations. Each is stored by its batch's commit, and marked done by its own."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Select, select

from corral.db.database import Database
from corral.model.rows import Compensation


def add(db: Database, connection: Connection, new: Sequence[Compensation]) -> None:
    if new:
        connection.execute(db.tables.compensations.insert(), [vars(each) for each in new])


def _newest_first(db: Database, run_id: str) -> Select[Any]:
    table = db.tables.compensations
    return select(table).filter_by(run_id=run_id).order_by(table.c.iteration.desc())


def listed(db: Database, connection: Connection, run_id: str, limit: int) -> list[Compensation]:
    """In the order in which they run."""
    found = connection.execute(_newest_first(db, run_id).limit(limit))
    return [Compensation(**each._asdict()) for each in found]


def exist(db: Database, connection: Connection, run_id: str) -> bool:
    return bool(listed(db, connection, run_id, 1))


def next_due(db: Database, connection: Connection, run_id: str) -> Compensation | None:
    found = connection.execute(_newest_first(db, run_id).filter_by(done_at=None).limit(1)).first()
    return None if found is None else Compensation(**found._asdict())


def record(
    db: Database,
    connection: Connection,
    which: Compensation,
    *,
    done_at: datetime | None = None,
    error: str | None = None,
) -> None:
    row = db.tables.compensations.update().filter_by(run_id=which.run_id, iteration=which.iteration)
    connection.execute(row.values(done_at=done_at, error=error))
