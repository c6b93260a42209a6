"""Counts a transaction's writes from PostgreSQL's statistics, which no kind of SQL can bypass.

The statistics also count what a savepoint has rolled back, so that is subtracted here.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Collection
from typing import Generic, NamedTuple, TypeVar

from sqlalchemy import Connection

from corral.db import sql_text
from corral.db.postgres.rows.catalog import APP_SCHEMAS, NAME, TEXT, id_of, run
from corral.db.rows.writes import VERBS, Tallied, Tally, Verb, WriteCounter
from corral.model.errors import InvalidInput

T = TypeVar("T")

Totals = Counter[tuple[str, Verb]]
"""Rows by the id of their table, and by what was done to them."""

_PG_CLASS = 1259
_FIRST_USER_OID = 16384
_DDL = id_of("pg_catalog", "pg_class")
_DISCOUNT = "corral discount"

# A partition counts towards its partitioned table. pg_class is there since DDL writes to it.
_TOTALS = f"""
    SELECT {NAME}, n.nspname::text, c.relname::text, c.relnatts, inserted, changed, deleted
    FROM (SELECT coalesce(pg_partition_root(oid)::oid, oid) AS root,
                 pg_stat_get_xact_tuples_inserted(oid) AS inserted,
                 pg_stat_get_xact_tuples_updated(oid) AS changed,
                 pg_stat_get_xact_tuples_deleted(oid) AS deleted
          FROM pg_class WHERE relkind = 'r' AND (oid >= {_FIRST_USER_OID} OR oid = {_PG_CLASS})
          OFFSET 0) AS written
    JOIN pg_class AS c ON c.oid = root JOIN pg_namespace AS n ON n.oid = c.relnamespace
    WHERE inserted + changed + deleted > 0 AND (c.oid = {_PG_CLASS} OR {APP_SCHEMAS})
    UNION ALL SELECT NULL, NULL, NULL, 0, 0, 0, 0 WHERE NOT current_setting('track_counts')::bool
"""

# The names are null for a table that was dropped.
_ALTERED = f"""
    SELECT n.nspname::text, c.relname::text
    FROM pg_locks LEFT JOIN pg_class AS c ON c.oid = relation
    LEFT JOIN pg_namespace AS n ON n.oid = c.relnamespace
    WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'AccessExclusiveLock'
      AND (c.oid IS NULL OR c.relkind IN ('r', 'p') AND {APP_SCHEMAS})
"""

# The tables of some names, with those that inherit from them, each under its id in `_TOTALS`.
_OF_NAMES = f"""
    WITH RECURSIVE family (name, oid) AS (
        SELECT relname::text, oid FROM pg_class WHERE relkind IN ('r', 'p')
          AND relname = ANY (ARRAY(SELECT json_array_elements_text({TEXT}::json))::name[])
        UNION SELECT name, inhrelid FROM family JOIN pg_inherits ON inhparent = family.oid
    )
    SELECT current_setting('track_counts')::bool, name, n.nspname::text, c.relname::text,
           sum(pg_stat_get_xact_tuples_inserted(family.oid))::int8,
           sum(pg_stat_get_xact_tuples_updated(family.oid))::int8,
           sum(pg_stat_get_xact_tuples_deleted(family.oid))::int8
    FROM family JOIN pg_class AS c ON c.oid = coalesce(pg_partition_root(family.oid), family.oid)
    JOIN pg_namespace AS n ON n.oid = c.relnamespace GROUP BY 2, 3, 4
"""
_NO_COUNTS = (
    "PostgreSQL's setting track_counts is off, so it can't tell which rows were written. "
    "Dry runs and undo need that. Turn it on, as it is by default."
)


class Savepoints(Generic[T]):
    """Follows the app's savepoints, and keeps for each the `state` at which it was set."""

    def __init__(self, first: T, state: Callable[[], T]) -> None:
        self._state, self._stack = state, [("", first)]

    def before_sql(self, sql: str) -> T | None:
        """Gives the state to which `sql` returns, if it is a rollback."""
        verb, name = sql_text.savepoint(sql)
        if not verb:
            return None
        places = [at for at, (each, _) in enumerate(self._stack) if each == name]
        if verb == "SAVEPOINT":
            self._stack.append((name, self._state()))
        elif verb != "RELEASE":  # One that was set before this object counts as the first.
            del self._stack[max(places, default=0) + 1 :]
            return self._stack[-1][1]
        elif places:
            del self._stack[places[-1] :]
        return None


class Written(NamedTuple):
    name: str
    width: int
    counts: tuple[int, ...]


def _totals(connection: Connection, about: dict[str, tuple[str, int]]) -> Totals:
    """The cumulative counts. It also puts each table's name and number of columns in `about`."""
    totals: Totals = Counter()
    for name, schema, bare_name, width, *counts in run(connection, _TOTALS):
        if name is None:
            raise InvalidInput(_NO_COUNTS)
        about[table := id_of(schema, bare_name)] = name, width
        totals.update({(table, verb): n for verb, n in zip(VERBS, counts, strict=True)})
    totals.subtract(connection.info.get(_DISCOUNT, ()))
    return totals


def check_deferred(connection: Connection) -> None:
    run(connection, "SET CONSTRAINTS ALL IMMEDIATE")


def discount(connection: Connection) -> Callable[[], None]:
    """Gives a function that has all counters forget what was written since this call."""
    before = _totals(connection, {})

    def forget() -> None:
        connection.info.setdefault(_DISCOUNT, Counter()).update(_totals(connection, {}) - before)

    return forget


class PostgresTally(Tally):
    def __init__(self, connection: Connection, tables: Collection[str]) -> None:
        self._connection, self._names = connection, json.dumps(list(tables))
        self._before = self._read()

    def _read(self) -> Tallied:
        found: Tallied = Counter()
        discount = self._connection.info.get(_DISCOUNT, Counter())
        for is_on, name, schema, root, *counts in run(self._connection, _OF_NAMES, self._names):
            if not is_on:
                raise InvalidInput(_NO_COUNTS)
            for verb, count in zip(VERBS, counts, strict=True):
                found[name, verb] += count - discount[id_of(schema, root), verb]
        return found

    def end(self) -> Tallied:
        return self._read() - self._before


class PostgresCounter(WriteCounter):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._about: dict[str, tuple[str, int]] = {}
        self._lapped = _totals(connection, self._about)
        self._rolled_back: Totals = Counter()
        self._returned_to: Totals | None = None
        self._savepoints = Savepoints(self._lapped, self._totals)
        self.saw_ddl = False

    def before_sql(self, sql: str) -> None:
        if (returned_to := self._savepoints.before_sql(sql)) is not None:
            self._returned_to = returned_to  # A failed transaction can't be queried yet.
        elif self._returned_to is not None:
            self._totals()

    def _totals(self) -> Totals:
        totals = _totals(self._connection, self._about)
        totals.subtract(self._rolled_back)
        if self._returned_to is not None:
            self._rolled_back.update(totals - self._returned_to)
            totals, self._returned_to = self._returned_to, None
        return totals

    def lap(self) -> dict[str, Written]:
        """What was written since the last call, by the id of each table's partition root."""
        before, self._lapped = self._lapped, self._totals()
        since = self._lapped - before
        written = {
            table: Written(*self._about[table], tuple(since[table, verb] for verb in VERBS))
            for table, _ in since
            if table in self._about
        }
        self.saw_ddl = written.pop(_DDL, None) is not None
        return written

    def altered(self) -> list[tuple[str | None, str | None]]:
        """The schema and name of each table that was created, altered, truncated or dropped."""
        return [(schema, name) for schema, name in run(self._connection, _ALTERED)]

    def check_deferred(self) -> None:
        check_deferred(self._connection)
