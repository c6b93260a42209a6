"""Learns what a statement and its triggers change, from temporary triggers that note each row."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Collection, Sequence
from typing import Any

from corral.db.rows.catalog import Table, quoted
from corral.db.rows.observing import Change, Observer
from corral.db.sqlite.rows.catalog import SQLiteCatalog
from corral.db.sqlite.rows.log import Log

_ABOUT_ROWS = {
    sqlite3.SQLITE_CONSTRAINT,
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_MISMATCH,
    sqlite3.SQLITE_TOOBIG,
}


class SQLiteObserver(Observer):
    _catalog: SQLiteCatalog

    def is_about_rows(self, error: BaseException) -> bool:
        """Not so for RAISE(ROLLBACK), which removes the savepoint too and so ends the trial."""
        is_fault = getattr(error, "sqlite_errorcode", 0) & 0xFF in _ABOUT_ROWS
        return is_fault and "no such savepoint" not in str(error)

    def changes(self, work: Callable[[], object], tables: Collection[str]) -> dict[str, Change]:
        watched = [table for table in map(self._catalog.get, sorted(tables)) if table]
        log = Log(self._catalog, "corral_seen", _address)
        touched: dict[Table, set[Any]] = {table: set() for table in watched}
        with self.rehearsal():
            log.watch(watched)
            work()
            for table, _, addresses in log.entries():
                touched[table].update(addresses)
            after = list(map(self._read, watched, touched.values()))
        before, changes = map(self._read, watched, touched.values()), {}
        for table, old, new in zip(watched, before, after, strict=True):
            if table.has_integer_key:  # Which new row gets which number depends on their order.
                for address in new.keys() - old.keys():
                    new[address][table.key[0]] = None
            changes[table.id] = Change([*new.values()], [*old.values()], len(new) - len(old))
        return changes

    def _read(self, table: Table, addresses: set[Any]) -> dict[Any, dict[str, Any]]:
        if not addresses:
            return {}
        staged, values = self._catalog.staged(list(addresses))
        address = list(map(quoted, _address(table)))
        names = [name for name, each in table.columns.items() if not each.hidden]
        found = self._catalog.run(
            f"SELECT {', '.join(f'+{each}' for each in (*address, *map(quoted, names)))} "
            f"FROM {table.id} WHERE ({', '.join(address)}) IN "
            f"(SELECT {', '.join(values)} FROM {staged})"
        )
        width = len(address)
        return {row[:width]: dict(zip(names, row[width:], strict=True)) for row in found}


def _address(table: Table) -> Sequence[str]:
    has_rowid = not table.key or any(each.hidden for each in table.columns.values())
    return ["_rowid_"] if has_rowid else table.key
