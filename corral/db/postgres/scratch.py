"""Takes back what a test has left in a database, and never touches a row that was there before."""

from __future__ import annotations

from sqlalchemy import Connection, text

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


def occupied(connection: Connection) -> set[int]:
    """The tables that hold rows, or may hold some that this role can't see."""
    return {
        table.oid
        for table in connection.execute(_TABLES).all()
        if not table.is_ours
        or (table.has_pages and (table.hides_rows or _has_rows(connection, table.name)))
    }


def _has_rows(connection: Connection, name: str) -> bool:
    return _run(connection, f"SELECT 1 FROM ONLY {name} LIMIT 1")


def clear(connection: Connection, kept: set[int], own_schema: str | None) -> None:
    """Empties the tables that are not `kept`. Corral's are dropped, unless they had runs."""
    _run(connection, "SET LOCAL lock_timeout = '3s'")
    tables = [each for each in connection.execute(_TABLES) if each.is_ours]
    runs = [each.oid for each in tables if (each.schema, each.relname) == (own_schema, "runs")]
    if runs and kept.isdisjoint(runs):
        _run(connection, f"DROP SCHEMA {own_schema} CASCADE")
    ties, tied = connection.execute(_TIES).all(), set(kept)
    while more := {parent for child, parent in ties if child in tied} - tied:
        tied |= more
    others = [each for each in tables if each.schema != own_schema and each.oid not in kept]
    if free := [each.name for each in others if each.oid not in tied]:
        _run(connection, f"TRUNCATE {', '.join(free)} RESTART IDENTITY")
    for table in others:
        if table.oid in tied and not table.is_partitioned:
            _run(connection, f"DELETE FROM ONLY {table.name}")


def _run(connection: Connection, sql: str) -> bool:
    """Runs SQL in which a colon is no parameter. Tells whether it gave a row."""
    result = connection.execute(text(sql.replace(":", r"\:")))
    return result.returns_rows and result.first() is not None
