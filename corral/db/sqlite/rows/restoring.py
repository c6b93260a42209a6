"""Reads and restores the app's rows on SQLite."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from corral.db.rows.access import Key, Rows, Wanted
from corral.db.rows.catalog import Column, ForeignKey, Table, qualified
from corral.db.rows.restoring import Restorer, StampValues, Writer
from corral.db.rows.writes import Recorder, Row, TooLarge
from corral.db.sqlite.rows.catalog import SQLiteCatalog
from corral.db.sqlite.rows.lister import SQLiteLister
from corral.db.sqlite.rows.recorder import SQLiteRecorder
from corral.db.sqlite.rows.writer import SQLiteWriter, having_keys, raw


class SQLiteRestorer(Restorer):
    catalog: SQLiteCatalog
    overrules_triggers = True

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        self._run, self._began = self.catalog.run, datetime.now().astimezone()
        self._has_deferred = False
        self._writer: SQLiteWriter | None = None

    def recorder(self, watched: Connection, wanted: Wanted) -> Recorder:
        return SQLiteRecorder(self.catalog, wanted)

    def lister(self) -> SQLiteLister:
        return SQLiteLister(self, self.catalog)

    @contextlib.contextmanager
    def writing(self, tables: Sequence[Table], recorded: Wanted) -> Iterator[Writer]:
        if not self._run("PRAGMA defer_foreign_keys").scalar():
            self._run("PRAGMA defer_foreign_keys = ON")  # which ends with the transaction
            self._has_deferred = True
        if self._writer:  # A trial in the midst of an undo shares its temporary triggers.
            yield self._writer
            return
        self._writer = writer = SQLiteWriter(self.catalog, tables, recorded)
        try:
            yield writer
        finally:
            self._writer = None
        writer.close()

    def stop_deferring(self) -> None:
        """SQLite forgets the violations that it has counted, so no commit may follow this."""
        if self._has_deferred:
            self._run("PRAGMA defer_foreign_keys = OFF")

    def lock(
        self, table: Table, columns: Sequence[str], keys: Sequence[Key], most: int | None = None
    ) -> Sequence[Row]:
        rest = f"FROM {table.id} AS t WHERE {having_keys(self.catalog, table, 't', keys)}"
        long = [n for n in columns if not re.search("INT|REAL|BOOL", table.columns[n].type, re.I)]
        if most and long:
            size = " + ".join(f"total(length({qualified('t', [name])}))" for name in long)
            if self._run(f"SELECT {size} {rest}").scalar() > most:
                raise TooLarge
        found: Sequence[Row] = self._run(f"SELECT {raw('t', columns)} {rest}").all()
        return found

    def last_reusable_key(self, table: Table) -> int | None:
        """A new row's rowid is the highest plus one, unless the table has AUTOINCREMENT."""
        if not table.has_integer_key or "AUTOINCREMENT" in self.catalog.source(table).upper():
            return None
        query = f"SELECT max({qualified('t', table.key)}) FROM {table.id} AS t"
        last: int | None = self._run(query).scalar()
        return last

    def stamp_values(self, table: Table) -> StampValues:
        return StampValues(self._began, datetime.now().astimezone())

    def default(self, column: Column) -> Any:
        """The value goes through a column of the same type, which may convert it."""
        definition = f"value {column.declared_type} DEFAULT {_default_of(column)}"
        self._run(f"CREATE TEMP TABLE corral_default ({definition})")
        self._run("INSERT INTO corral_default DEFAULT VALUES")
        (value,) = self._run("SELECT +value FROM corral_default").scalars()
        self._run("DROP TABLE corral_default")
        return value

    def children(self, foreign_key: ForeignKey, parents: Sequence[Key]) -> list[tuple[Key, Key]]:
        parent, child = self.catalog[foreign_key.parent], self.catalog[foreign_key.child]
        keys = filter(None, [raw("p", parent.key), raw("c", child.key)])
        found = self._run(
            f"SELECT {', '.join(keys)} FROM {parent.id} AS p JOIN {child.id} AS c "
            f"ON {foreign_key.join} WHERE {having_keys(self.catalog, parent, 'p', parents)}"
        )
        return [(each[: len(parent.key)], each[len(parent.key) :]) for each in found]


def _default_of(column: Column) -> str:
    """The catalog drops the parentheses of an expression, and a bare word must have none."""
    default = column.default or "NULL"
    return default if re.fullmatch(r'\w+|"[^"]*"', default) else f"({default})"
