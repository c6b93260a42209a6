"""The rows of the items that an undo has skipped. It must skip older changes to them too.

Each is stored as a digest of its table and key, beside the item's position in the undo's list.
"""

from __future__ import annotations

import json
from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, and_, func, select

from corral.db.database import Database


def add(
    db: Database, connection: Connection, run_id: str, rows: Collection[tuple[str, int]]
) -> None:
    if rows:
        insert = db.insert(db.tables.left_rows, unless=["run_id", "digest", "position"])
        connection.execute(
            insert, [{"run_id": run_id, "digest": d, "position": p} for d, p in rows]
        )


def has_any(db: Database, connection: Connection, run_id: str) -> bool:
    table = db.tables.left_rows
    return connection.scalar(select(table.c.position).filter_by(run_id=run_id).limit(1)) is not None


def _among(db: Database, run_id: str) -> ColumnElement[bool]:
    table = db.tables.left_rows
    digests = select(db.texts("digests").c.value)
    return and_(table.c.run_id == run_id, db.among(table.c.digest, digests))


def forget(
    db: Database,
    connection: Connection,
    run_id: str,
    digests: Collection[str],
    positions: list[int],
) -> None:
    """Drops what is noted of the items from the first of `positions` to the last."""
    table = db.tables.left_rows
    mine = table.c.position.between(min(positions), max(positions))
    connection.execute(
        table.delete().where(_among(db, run_id), mine), {"digests": json.dumps([*digests])}
    )


def first_positions(
    db: Database, connection: Connection, run_id: str, digests: Collection[str]
) -> dict[str, int]:
    """For each of these rows that was skipped, the position of the first item that skipped it."""
    table = db.tables.left_rows
    query = select(table.c.digest, func.min(table.c.position).label("first")).where(
        _among(db, run_id)
    )
    found = connection.execute(query.group_by(table.c.digest), {"digests": json.dumps([*digests])})
    return {each.digest: each.first for each in found}
