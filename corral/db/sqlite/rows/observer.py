"""Learns what a statement and its triggers change, from temporary triggers that note each row."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Callable, Collection, Sequence
from typing import Any

from corral.db.rows.catalog import Table, quoted
from corral.db.rows.observing import Change, Observer
from corral.db.sqlite.rows.catalog import SQLiteCatalog

_ABOUT_ROWS = {
    sqlite3.SQLITE_CONSTRAINT,
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_MISMATCH,
    sqlite3.SQLITE_TOOBIG,
}
_SIDES = {"INSERT": ["new"], "UPDATE": ["old", "new"], "DELETE": ["old"]}


class SQLiteObserver(Observer):
    def __init__(
        self, catalog: SQLiteCatalog, trial: Callable[[], contextlib.AbstractContextManager[None]]
    ) -> None:
        super().__init__(catalog.connection, trial)
        self._catalog, self._run = catalog, catalog.run

    def is_about_rows(self, error: BaseException) -> bool:
        """After RAISE(ROLLBACK) the savepoint is gone too, and no rehearsal can follow."""
        is_fault = getattr(error, "sqlite_errorcode", 0) & 0xFF in _ABOUT_ROWS
        return is_fault and "no such savepoint" not in str(error)

    def changes(self, work: Callable[[], object], tables: Collection[str]) -> dict[str, Change]:
        watched = [table for table in map(self._catalog.get, sorted(tables)) if table]
        with self.rehearsal():
            for number, table in enumerate(watched):
                self._watch(table, f"corral_seen_{number}")
            work()
            touched = [
                [tuple(row) for row in self._run(f"SELECT DISTINCT * FROM corral_seen_{number}")]
                for number in range(len(watched))
            ]
            after = list(map(self._read, watched, touched))
        before, changes = map(self._read, watched, touched), {}
        for table, old, new in zip(watched, before, after, strict=True):
            if table.has_integer_key:  # Which new row gets which number depends on their order.
                for address in new.keys() - old.keys():
                    new[address][table.key[0]] = None
            changes[table.id] = Change([*new.values()], [*old.values()], len(new) - len(old))
        return changes

    def _watch(self, table: Table, log: str) -> None:
        address = _address(table)
        self._run(f"CREATE TEMP TABLE {log} ({', '.join(f'c{n}' for n in range(len(address)))})")
        for event, sides in _SIDES.items():
            rows = ", ".join(f"({', '.join(f'{s}.{name}' for name in address)})" for s in sides)
            self._run(
                f"CREATE TEMP TRIGGER {log}_{event} AFTER {event} ON {table.id} "
                f"BEGIN INSERT INTO {log} VALUES {rows}; END"
            )

    def _read(self, table: Table, addresses: Sequence[Any]) -> dict[Any, dict[str, Any]]:
        if not addresses:
            return {}
        staged, values = self._catalog.staged(addresses)
        address = _address(table)
        names = [name for name, each in table.columns.items() if not each.hidden]
        found = self._run(
            f"SELECT {', '.join(f'+{each}' for each in (*address, *map(quoted, names)))} "
            f"FROM {table.id} WHERE ({', '.join(address)}) IN "
            f"(SELECT {', '.join(values)} FROM {staged})"
        )
        width = len(address)
        return {row[:width]: dict(zip(names, row[width:], strict=True)) for row in found}


def _address(table: Table) -> list[str]:
    has_rowid = not table.key or any(each.hidden for each in table.columns.values())
    return ["_rowid_"] if has_rowid else list(map(quoted, table.key))
