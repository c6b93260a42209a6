"""Learns what triggers and functions do from the transaction's own statistics and locks."""

from __future__ import annotations

import contextlib
import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import Any

from corral.db.postgres.drivers import sqlstate
from corral.db.postgres.rows.catalog import APP_SCHEMAS, TEXT, id_of, oid_of, run
from corral.db.postgres.rows.counter import check_deferred
from corral.db.rows.catalog import quoted
from corral.db.rows.observing import Change, Observer, Usage

_TABLES = "pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace"
_WRITES = """pg_stat_get_xact_tuples_inserted(c.oid) + pg_stat_get_xact_tuples_updated(c.oid)
             + pg_stat_get_xact_tuples_deleted(c.oid)"""
_COUNTS = f"""
    SELECT nspname::text, relname::text, pg_stat_get_xact_numscans(c.oid) + (
             SELECT coalesce(sum(pg_stat_get_xact_numscans(indexrelid)), 0)::int8
             FROM pg_index WHERE indrelid = c.oid),
           {_WRITES},
           pg_stat_get_xact_tuples_inserted(c.oid) - pg_stat_get_xact_tuples_deleted(c.oid),
           has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE')
    FROM {_TABLES}
"""
_OF_GIVEN = f"""WHERE c.oid = ANY (ARRAY(
    SELECT {oid_of("given")} FROM json_array_elements_text({TEXT}::json) AS given))"""
_OF_WRITTEN = f"WHERE relkind = 'r' AND c.oid >= 16384 AND {_WRITES} > 0 AND {APP_SCHEMAS}"

# A write takes RowExclusiveLock. A foreign key's check takes RowShareLock, as FOR UPDATE does.
_QUERIED = f"""
    SELECT nspname::text, relname::text FROM {_TABLES} JOIN pg_locks ON relation = c.oid
    WHERE pid = pg_backend_pid() AND relkind = 'r' AND c.oid >= 16384
      AND (mode = 'AccessShareLock' OR mode = 'RowShareLock' AND NOT EXISTS (
             SELECT FROM pg_constraint WHERE contype = 'f' AND c.oid IN (conrelid, confrelid)))
"""
# Among the rows that a snapshot sees, only the transaction's own have an xmin this new.
_OWN_ROWS = "SELECT to_jsonb(t.*)::text FROM ONLY {} AS t WHERE age(t.xmin) BETWEEN -1000000 AND 0"
_NOT_ABOUT_ROWS = ("08", "25", "40", "53", "55P03", "57", "58")


class PostgresObserver(Observer):
    @contextlib.contextmanager
    def rehearsal(self) -> Iterator[None]:
        with super().rehearsal():
            # The scans of parallel workers would not count as this transaction's.
            run(self._connection, "SET LOCAL max_parallel_workers_per_gather = 0")
            yield

    def settle(self) -> None:
        check_deferred(self._connection)

    def is_about_rows(self, error: BaseException) -> bool:
        state = sqlstate(error)
        return bool(state) and not state.startswith(_NOT_ABOUT_ROWS)

    def is_conflict(self, error: BaseException) -> bool:
        return sqlstate(error).startswith("40")

    def _counts(self, tables: Collection[str] | None) -> dict[str, list[Any]]:
        given = [_OF_WRITTEN] if tables is None else [_OF_GIVEN, json.dumps(list(tables))]
        found = run(self._connection, _COUNTS + given[0], *given[1:])
        return {id_of(schema, name): rest for schema, name, *rest in found}

    def changes(self, work: Callable[[], object], tables: Collection[str]) -> dict[str, Change]:
        changes: dict[str, Change] = {}
        updated = {}
        with self.rehearsal():
            before = self._counts(None)
            work()
            for table, (_, writes, growth, is_readable) in self._counts(None).items():
                _, writes_before, growth_before, _ = before.get(table, (0, 0, 0, None))
                if writes > writes_before:
                    changes[table] = change = Change(growth=growth - growth_before)
                    if is_readable and writes - writes_before > -change.growth:  # not only deletes
                        rows = run(self._connection, _OWN_ROWS.replace("{}", table)).scalars().all()
                        change.added = list(map(json.loads, rows))
                        updated[table] = rows if writes - writes_before > change.growth else []
        for table, rows in updated.items():
            changes[table].removed = self._as_they_were(table, rows)
        return changes

    def _as_they_were(self, table_id: str, rows: list[str]) -> list[dict[str, Any]]:
        """The former values of `rows`, so that an update which changed nothing cancels out."""
        table = self._catalog.get(table_id)
        if not (rows and table and table.key):
            return []
        key = ", ".join(map(quoted, table.key))
        query = f"""SELECT to_jsonb(t.*)::text FROM ONLY {table_id} AS t WHERE ({key}) IN (
                    SELECT {key} FROM jsonb_populate_recordset(NULL::{table_id}, {TEXT}::jsonb))"""
        found = run(self._connection, query, f"[{','.join(rows)}]").scalars()
        return list(map(json.loads, found))

    def keeps_counts(self) -> bool:
        return bool(run(self._connection, "SELECT current_setting('track_counts')::bool").scalar())

    def usage(self, tables: Collection[str] | None = None) -> Usage:
        found = self._counts(tables)
        return Usage(*(Counter({table: found[table][at] for table in found}) for at in (0, 1)))

    def queried(self) -> set[str]:
        return {id_of(*each) for each in run(self._connection, _QUERIED)}
