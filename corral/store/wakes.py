"""The outbox. A wake commits with the change that a line's workflow must look at."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Executable, Row, bindparam, exists, func, or_, select

from corral.db.database import Database
from corral.db.postgres.database import CHANNEL
from corral.store import lines

LEASE = timedelta(seconds=8)


@functools.cache
def _insert(db: Database) -> Executable:
    insert = db.tables.wakes.insert().inline()
    return insert if db.one_writer else insert.returning(func.pg_notify(CHANNEL, ""))


def add(db: Database, connection: Connection, line: str, kind: str, job: str | None = None) -> None:
    row = {"line": line, "kind": kind, "run_id": job, "at": datetime.now(UTC)}
    connection.execute(_insert(db), row).close()


@functools.cache
def _free(db: Database) -> Any:
    wakes = db.tables.wakes
    free = or_(wakes.c.leased_until.is_(None), wakes.c.leased_until < bindparam("now"))
    return select(wakes.c.seq).where(free).order_by(wakes.c.seq).limit(bindparam("most"))


def lease(db: Database, most: int) -> tuple[list[int], dict[str, str]]:
    """Takes wakes for this relay. Gives their numbers, and the kind of each line to signal."""
    wakes, now = db.tables.wakes, datetime.now(UTC)
    with db.read() as connection:
        if connection.scalar(_free(db), {"now": now, "most": 1}) is None:
            return [], {}
    with db.note() as connection:
        chosen = _free(db).with_for_update(skip_locked=True).cte().prefix_with("MATERIALIZED")
        taken = connection.execute(
            wakes.update()
            .where(wakes.c.seq.in_(select(chosen)))
            .values(leased_until=now + LEASE)
            .returning(wakes),
            {"now": now, "most": most},
        ).all()
    by_line: dict[str, list[Row[Any]]] = {}
    for wake in sorted(taken, key=lambda wake: wake.seq):
        by_line.setdefault(wake.line, []).append(wake)
    with db.read() as connection:
        needed = {
            line: its[0].kind for line, its in by_line.items() if _needed(db, connection, line, its)
        }
    return [wake.seq for wake in taken], needed


def _needed(db: Database, connection: Connection, line: str, its: Sequence[Row[Any]]) -> bool:
    """False if the wakes are only for new jobs, and the line's workflow will find them anyway.

    It will if a job that it has been told of is still there: it looks again after that one.
    """
    if not all(wake.run_id for wake in its):
        return True
    fronts = lines.fronts(db, connection, line)
    if "head" in fronts or not fronts:
        return False
    if "ready" not in fronts or fronts["ready"].held:
        return True
    untold = exists().where(db.tables.wakes.c.run_id == fronts["ready"].id)
    return bool(connection.scalar(select(untold)))


def remove(db: Database, numbers: Sequence[int]) -> None:
    with db.note() as connection:
        connection.execute(db.tables.wakes.delete().where(db.tables.wakes.c.seq.in_(numbers)))
