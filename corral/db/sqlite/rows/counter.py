"""Counts writes with temporary triggers, which the rollback removes. SQLite has no such counts."""

from __future__ import annotations

import re
from typing import Any

from corral.db.rows.catalog import quoted
from corral.db.rows.writes import VERBS, Counts, WriteCounter
from corral.db.sqlite.rows.catalog import SQLiteCatalog
from corral.model.errors import InvalidInput

_DEFERS = re.compile(r"INITIALLY\s+DEFERRED", re.IGNORECASE)


class SQLiteCounter(WriteCounter):
    def __init__(self, catalog: SQLiteCatalog) -> None:
        self._run, schema = catalog.run, catalog.schema
        self._tables = catalog.names()
        self._deferring = [
            name
            for name, _, sql in schema.tables.values()
            if schema.enforces_foreign_keys and _DEFERS.search(sql)
        ]
        self._broken = self._broken_keys()
        self._run(f"CREATE TEMP TABLE corral_counts (id INTEGER PRIMARY KEY, {', '.join(VERBS)})")
        for number, name in enumerate(self._tables):
            self._run("INSERT INTO corral_counts VALUES (?, 0, 0, 0)", number)
            for count, verb in zip(VERBS, ("INSERT", "UPDATE", "DELETE"), strict=True):
                self._run(
                    f"CREATE TEMP TRIGGER corral_{count}_{number} "
                    f"AFTER {verb} ON main.{quoted(name)} "
                    f"BEGIN UPDATE corral_counts SET {count} = {count} + 1 WHERE id = {number}; END"
                )

    def counts(self) -> Counts:
        found = self._run("SELECT * FROM corral_counts")
        return {self._tables[number]: tuple(counts) for number, *counts in found}

    def check_deferred(self) -> None:
        for table, _, parent, _ in self._broken_keys() - self._broken:
            raise InvalidInput(f"The commit would break a foreign key from {table} to {parent}.")

    def _broken_keys(self) -> set[tuple[Any, ...]]:
        check = "SELECT * FROM pragma_foreign_key_check(?)"
        return {tuple(row) for table in self._deferring for row in self._run(check, table)}
