"""Counts a transaction's writes from PostgreSQL's statistics, which no kind of SQL can avoid."""

from __future__ import annotations

from typing import NamedTuple

from sqlalchemy import Connection

from corral.db.postgres.rows.catalog import APP_SCHEMAS, NAME, run
from corral.db.rows.writes import Counts, WriteCounter

_PG_CLASS = 1259
_FIRST_USER_OID = 16384

# A partition counts towards its partitioned table. pg_class is there since DDL writes to it.
_TOTALS = f"""
    SELECT c.oid::int8, {NAME}, n.nspname::text, c.relname::text, c.relnatts,
           inserted, changed, deleted
    FROM (SELECT coalesce(pg_partition_root(oid)::oid, oid) AS root,
                 pg_stat_get_xact_tuples_inserted(oid) AS inserted,
                 pg_stat_get_xact_tuples_updated(oid) AS changed,
                 pg_stat_get_xact_tuples_deleted(oid) AS deleted
          FROM pg_class WHERE relkind = 'r' AND (oid >= {_FIRST_USER_OID} OR oid = {_PG_CLASS})
          OFFSET 0) AS written
    JOIN pg_class AS c ON c.oid = root JOIN pg_namespace AS n ON n.oid = c.relnamespace
    WHERE inserted + changed + deleted > 0 AND (c.oid = {_PG_CLASS} OR {APP_SCHEMAS})
"""

# The names are null for a table that was dropped.
_ALTERED = f"""
    SELECT n.nspname::text, c.relname::text
    FROM pg_locks LEFT JOIN pg_class AS c ON c.oid = relation
    LEFT JOIN pg_namespace AS n ON n.oid = c.relnamespace
    WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'AccessExclusiveLock'
      AND (c.oid IS NULL OR c.relkind IN ('r', 'p') AND {APP_SCHEMAS})
"""


class Written(NamedTuple):
    name: str
    schema: str
    bare_name: str
    width: int
    counts: tuple[int, ...]


class PostgresCounter(WriteCounter):
    """The statistics also count writes that were rolled back to a savepoint."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._before = self._totals()
        self.saw_ddl = False

    def _totals(self) -> dict[int, Written]:
        totals: dict[int, Written] = {}
        for oid, name, schema, bare_name, width, *counts in run(self._connection, _TOTALS):
            if oid in totals:
                counts = [a + b for a, b in zip(counts, totals[oid].counts, strict=True)]
            totals[oid] = Written(name, schema, bare_name, width, tuple(counts))
        return totals

    def lap(self) -> dict[int, Written]:
        """What was written since the last lap, by the table's oid."""
        before, now = self._before, self._totals()
        self._before, written = now, {}
        for oid, table in now.items():
            earlier = before[oid].counts if oid in before else (0, 0, 0)
            if table.counts != earlier:
                counts = tuple(a - b for a, b in zip(table.counts, earlier, strict=True))
                written[oid] = table._replace(counts=counts)
        self.saw_ddl = written.pop(_PG_CLASS, None) is not None
        return written

    def counts(self) -> Counts:
        return {table.name: table.counts for table in self.lap().values()}

    def altered(self) -> list[tuple[str | None, str | None]]:
        """The schema and name of each table that was created, altered, truncated or dropped."""
        return [(schema, name) for schema, name in run(self._connection, _ALTERED)]

    def check_deferred(self) -> None:
        run(self._connection, "SET CONSTRAINTS ALL IMMEDIATE")
