"""Removes the rows that a test has left in a database, but none in tables that had rows before."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator

from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError

from corral.db.database import Database
from corral.db.postgres.rows.catalog import run
from corral.model.errors import Unavailable

_TABLES = text("""
    SELECT c.oid, format('%I.%I', nspname, relname) AS name, nspname AS schema, relname,
           pg_relation_size(c.oid) > 0 AS has_pages, row_security_active(c.oid) AS hides_rows,
           has_table_privilege(c.oid, 'TRUNCATE') AND has_table_privilege(c.oid, 'SELECT')
               AND has_schema_privilege(n.oid, 'USAGE') AS is_ours,
           relkind = 'p' AS is_partitioned
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND nspname !~ '^(pg_|information_schema$)'""")
# TRUNCATE needs every table that refers to one, and reaches every partition.
_TIES = text("""
    SELECT conrelid, confrelid FROM pg_constraint WHERE contype = 'f'
    UNION SELECT inhrelid, inhparent FROM pg_inherits""")


@contextlib.contextmanager
def left_clean(db: Database) -> Iterator[None]:
    """After the block, the database's empty tables are empty again, and it has no runs."""
    kept = None
    with contextlib.suppress(Unavailable), db.read() as connection:
        kept = _occupied(connection)
    db.close()
    try:
        yield
    finally:
        if kept is not None:
            _clean_up(db, kept)


def _clean_up(db: Database, kept: set[int]) -> None:
    is_there = False  # The test may have dropped its database, which leaves nothing to clear.
    try:
        with db.write(durable=False) as connection:
            is_there = True
            _clear(connection, kept, db.tables.schema)
    except (Unavailable, DBAPIError) as error:
        if is_there:
            said = f"The next test will see this one's rows. Close its sessions. {error}"
            warnings.warn(db.scrub(said), stacklevel=1)
    finally:
        db.close()


def _occupied(connection: Connection) -> set[int]:
    """The tables that hold rows, or may hold some that this role can't see."""
    return {
        table.oid
        for table in connection.execute(_TABLES).all()
        if not table.is_ours
        or (table.has_pages and (table.hides_rows or _has_rows(connection, table.name)))
    }


def _has_rows(connection: Connection, name: str) -> bool:
    return bool(run(connection, f"SELECT 1 FROM ONLY {name} LIMIT 1").first())


def _clear(connection: Connection, kept: set[int], own_schema: str | None) -> None:
    """Empties the tables that are not `kept`. Corral's are dropped, unless they had runs."""
    run(connection, "SET LOCAL lock_timeout = '3s'")
    tables = [each for each in connection.execute(_TABLES) if each.is_ours]
    runs = [each.oid for each in tables if (each.schema, each.relname) == (own_schema, "runs")]
    if runs and kept.isdisjoint(runs):
        run(connection, f"DROP SCHEMA {own_schema} CASCADE")
    ties, tied = connection.execute(_TIES).all(), set(kept)
    while more := {parent for child, parent in ties if child in tied} - tied:
        tied |= more
    others = [each for each in tables if each.schema != own_schema and each.oid not in kept]
    if free := [each.name for each in others if each.oid not in tied]:
        run(connection, f"TRUNCATE {', '.join(free)} RESTART IDENTITY")
    for table in others:
        if table.oid in tied and not table.is_partitioned:
            run(connection, f"DELETE FROM ONLY {table.name}")
