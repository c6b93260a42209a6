"""Has temporary triggers copy each row that is written into a temporary table.

They see raw SQL, cascades and the app's triggers too, and leave the file's schema alone.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence

from corral.db.rows.catalog import Table, quoted
from corral.db.rows.writes import VERBS, Columns, Verb
from corral.db.sqlite.rows.catalog import SQLiteCatalog

EVENTS = ("INSERT", "UPDATE", "DELETE")
_SIDES = (("new",), ("old", "new"), ("old",))

Entries = tuple[Table, Verb, Columns]
"""Rows that were written one after another. A changed row comes twice: as it was, and as it is."""


class Log:
    """Keeps `columns` of each row. The names of its table and triggers begin with `prefix`."""

    def __init__(
        self, catalog: SQLiteCatalog, prefix: str, columns: Callable[[Table], Sequence[str]]
    ) -> None:
        self._run, self._widest, self._columns = catalog.run, catalog.schema.widest, columns
        self._prefix, self._name = prefix, f"{prefix}_{self._widest}"
        self.tables: list[Table] = []

    def watch(self, tables: Iterable[Table]) -> None:
        """Creates triggers for `tables`, and again any that a rollback to a savepoint removed."""
        first = len(self.tables)
        newest = "SELECT 1 FROM temp.sqlite_master WHERE name = ?"
        if first and not self._run(newest, f"{self._prefix}_DELETE_{first - 1}").scalar():
            first = 0
        self.tables += [each for each in tables if each not in self.tables]
        if first == 0 and self.tables:
            places = "".join(f", c{at}" for at in range(self._widest))
            self._run(f"CREATE TEMP TABLE IF NOT EXISTS {self._name} (kind{places})")
        for number, table in list(enumerate(self.tables))[first:]:
            columns = tuple(self._columns(table))
            for each in _triggers(table.id, columns, number, self._prefix, self._name):
                self._run(each)

    def mark(self, number: int) -> None:
        """Puts a number between the entries. A rollback removes it together with them."""
        self._run(f"INSERT INTO {self._name} (kind) VALUES (?)", -1 - number)

    def _places(self) -> list[str]:
        return [f"c{at}" for at in range(max(len(self._columns(each)) for each in self.tables))]

    def size(self) -> tuple[int, int]:
        """How many rows have been read, counting each write twice, and their bytes."""
        self.watch([])
        lengths = " + ".join(f"total(length({each}))" for each in self._places())
        query = f"SELECT total((kind >= 0) * (2 - (kind % 3 = 1))), {lengths} FROM {self._name}"
        rows, size = self._run(query).one()
        return int(rows), int(size)

    def take(self) -> Iterator[Entries | int]:
        """Gives the entries and the marks in order, and empties the log."""
        places = ", ".join(["kind", *self._places()])
        with self._run(f"SELECT {places} FROM {self._name} ORDER BY rowid") as result:
            logged = result.cursor.fetchall()  # Plain tuples cost far less than SQLAlchemy's rows.
        self._run(f"DELETE FROM {self._name}")
        for kind, entries in itertools.groupby(logged, operator.itemgetter(0)):
            if kind < 0:
                yield -1 - kind
                continue
            table, values = self.tables[kind // 3], Columns.of(list(entries)).lists
            rows = Columns(values[1 : 1 + len(self._columns(table))] or values)
            yield table, VERBS[kind % 3], rows

    def entries(self) -> list[Entries]:
        """As `take`, for a log that has no marks."""
        return [each for each in self.take() if not isinstance(each, int)] if self.tables else []

    def drop(self) -> None:
        for number, event in itertools.product(range(len(self.tables)), EVENTS):
            self._run(f"DROP TRIGGER IF EXISTS temp.{self._prefix}_{event}_{number}")


@functools.lru_cache(maxsize=256)
def _triggers(
    table_id: str, columns: tuple[str, ...], number: int, prefix: str, log: str
) -> list[str]:
    places = "".join(f", c{at}" for at in range(len(columns)))
    made = []
    for kind, (event, sides) in enumerate(zip(EVENTS, _SIDES, strict=True), 3 * number):
        rows = ("".join(f", {side}.{quoted(name)}" for name in columns) for side in sides)
        made.append(
            f"CREATE TEMP TRIGGER IF NOT EXISTS {prefix}_{event}_{number} "
            f"AFTER {event} ON {table_id} BEGIN INSERT INTO {log} (kind{places}) "
            f"VALUES {', '.join(f'({kind}{row})' for row in rows)}; END"
        )
    return made
