"""Counts writes with temporary triggers, since SQLite has no such counts of its own."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

from corral.db.rows.catalog import quoted
from corral.db.rows.writes import VERBS, Counts, Tallied, Tally, Verb, WriteCounter
from corral.db.sqlite.link import NOTE_WRITE, SQLiteLink
from corral.db.sqlite.rows.catalog import SQLiteCatalog
from corral.model.errors import InvalidInput

_DEFERS = re.compile(r"INITIALLY\s+DEFERRED", re.IGNORECASE)

_KEYS = """
    SELECT value,
           (SELECT json_group_array(name) FROM pragma_table_info(found.name, 'main') WHERE pk)
    FROM json_each(?) JOIN main.sqlite_master AS found ON found.name = value COLLATE NOCASE
    WHERE found.type = 'table'
"""
# These come before the write where they can, since the app's trigger may abandon later ones.
_EVENTS = (("AFTER INSERT", "new"), ("BEFORE UPDATE", "old"), ("BEFORE DELETE", "old"))


class SQLiteTally(Tally):
    """A row counts once for each statement, since a trigger stamps its row by writing it again."""

    def __init__(self, link: SQLiteLink, tables: Collection[str]) -> None:
        self._link = link
        self._counted: Tallied = Counter()
        self._seen: set[tuple[Any, ...]] = set()
        self._triggers: list[tuple[str, Verb]] = []
        for table, key in link.own.exec_driver_sql(_KEYS, (json.dumps(list(tables)),)).all():
            for verb, (event, row) in zip(VERBS, _EVENTS, strict=True):
                columns = ", ".join(
                    f"{row}.{quoted(each)}" for each in json.loads(key) or ["rowid"]
                )
                link.send(
                    f"CREATE TEMP TRIGGER corral_tally_{len(self._triggers)} "
                    f"{event} ON main.{quoted(table)} "
                    f"BEGIN SELECT {NOTE_WRITE}({len(self._triggers)}, {columns}); END"
                )
                self._triggers.append((table, verb))
        link.on_write, link.before_execution = self._note, self._seen.clear

    def _note(self, trigger: int, *key: Any) -> None:
        kind = self._triggers[trigger]
        if (row := (kind[0], key)) not in self._seen:
            self._seen.add(row)
            self._counted[kind] += 1

    def end(self) -> Tallied:
        self._link.send(*(f"DROP TRIGGER corral_tally_{n}" for n in range(len(self._triggers))))
        return self._counted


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
