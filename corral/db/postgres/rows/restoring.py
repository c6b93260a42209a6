"""Writes old values back on PostgreSQL, where the app's triggers fire as for any other write."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection

from corral.db.postgres.rows import images
from corral.db.postgres.rows.catalog import PostgresCatalog, run
from corral.db.postgres.rows.counter import PostgresCounter
from corral.db.postgres.rows.recorder import PostgresRecorder
from corral.db.rows.access import Key, Wanted
from corral.db.rows.catalog import Column, ForeignKey, Table, quoted
from corral.db.rows.restoring import Restorer
from corral.db.rows.writes import VERBS, Recorder, Row, Step, Unrecordable

_SPELLED_ONE_WAY = {
    *("smallint", "integer", "bigint", "numeric", "boolean", "uuid", "json", "jsonb"),
    *("text", "character varying"),
}


class PostgresRestorer(Restorer):
    catalog: PostgresCatalog

    def recorder(self, watched: Connection, wanted: Wanted) -> Recorder:
        return PostgresRecorder(self.rows, watched, wanted)

    def lock(self, table: Table, keys: Sequence[Key]) -> list[Row]:
        return list(images.read(self.connection, table, table.stored, keys, lock=True))

    def respelled(self, table: Table, columns: Sequence[str], rows: list[Row]) -> list[Row]:
        if all(table.columns[name].type in _SPELLED_ONE_WAY for name in columns):
            return rows
        values, rest = images.typed(table, columns), f"FROM {images.ELEMENTS}"
        return list(images.fetch(self.connection, values, rest, images.encoded(rows)))

    def default(self, column: Column) -> Any:
        query = f"SELECT CAST(({column.default or 'NULL'}) AS {column.declared_type})::text"
        return run(self.connection, query).scalar()

    def children(self, foreign_key: ForeignKey, parents: Sequence[Key]) -> list[tuple[Key, Key]]:
        parent, child = self.catalog[foreign_key.parent], self.catalog[foreign_key.child]
        condition, value = images.having_keys(parent, "p", parents)
        keys = [*images.each_name("p", parent.key), *images.each_name("c", child.key)]
        rest = f"FROM {images.joined(foreign_key)} WHERE {condition}"
        found, width = images.fetch(self.connection, keys, rest, value), len(parent.key)
        return [(tuple(each[:width]), tuple(each[width:])) for each in found]

    def restoring(
        self, tables: Sequence[Table], recorded: Wanted
    ) -> contextlib.AbstractContextManager[Callable[[list[Step]], None]]:
        return restoring(self.catalog, tables)


@contextlib.contextmanager
def restoring(
    catalog: PostgresCatalog, tables: Sequence[Table]
) -> Iterator[Callable[[list[Step]], None]]:
    has_triggers = any(table.has_triggers for table in tables)
    counter = PostgresCounter(catalog.connection) if has_triggers else None
    writer = _Writer(catalog)
    yield writer.write
    if counter:
        counter.check_deferred()
        written = counter.lap()
        for table in tables:
            root = table.root
            counts = written[root].counts if root in written else (0, 0, 0)
            if any(n > writer.made[root, verb] for n, verb in zip(counts, VERBS, strict=True)):
                raise Unrecordable(
                    f"A trigger changed further rows of {table.name} while its old values were "
                    "being restored. Disable that trigger for the time of the undo, and retry."
                )


class _Writer:
    def __init__(self, catalog: PostgresCatalog) -> None:
        self._catalog = catalog
        self.made: Counter[tuple[str, str]] = Counter()

    def write(self, steps: list[Step]) -> None:
        self._together(steps)
        for step in steps:
            if step.new and self._catalog[step.table].has_triggers:
                self._settle(step)

    def _together(self, steps: list[Step]) -> None:
        """One statement does all the steps, since foreign keys are checked at a statement's end."""
        tables = [self._catalog[step.table] for step in steps]
        parts = (
            f"s{n} AS ({_statement(table, step)} RETURNING 1)"
            for n, (table, step) in enumerate(zip(tables, steps, strict=True))
        )
        counts = ", ".join(f"(SELECT count(*) FROM s{n})" for n in range(len(steps)))
        values = (images.encoded(step.new or step.rows) for step in steps)
        query = f"WITH {', '.join(parts)} SELECT ARRAY[{counts}]"
        found = run(self._catalog.connection, query, *values).scalar_one()
        for table, step, count in zip(tables, steps, found, strict=True):
            self.made[table.root, step.verb] += count
            if count < len(step.rows) and (step.new or self._read(table, step)):
                raise Unrecordable(
                    f"A trigger, a policy or a cascade kept a row of {table.name} from being "
                    "restored. Disable it for the time of the undo, and retry."
                )

    def _settle(self, step: Step) -> None:
        """Corrects what a trigger stamped on a row that came back, and notes what rows now hold."""
        assert step.new is not None
        table = self._catalog[step.table]
        width, now = len(table.key), self._read(table, step)
        stamped = [row for row in step.new if now.get(tuple(row[:width])) != list(row)]
        if stamped and step.verb == "inserted":
            differing = (
                at
                for at in range(width, len(step.columns))
                if any(now.get(tuple(row[:width]), row)[at] != row[at] for row in stamped)
            )
            places = [*range(width), *differing]
            rows = [[row[at] for at in places] for row in stamped]
            columns = [step.columns[at] for at in places]
            if len(places) == width:
                raise Unrecordable(f"A trigger gave a restored row of {table.name} another key.")
            self._together([Step(step.table, columns, [*rows], [*rows])])
            now = self._read(table, step)
        step.new = [now.get(tuple(row[:width]), row) for row in step.new]

    def _read(self, table: Table, step: Step) -> dict[tuple[str, ...], list[str]]:
        found = images.read(self._catalog.connection, table, step.columns, step.rows, lock=False)
        return {tuple(row[: len(table.key)]): list(row) for row in found}


def _statement(table: Table, step: Step) -> str:
    values, width = images.typed(table, step.columns), len(table.key)
    columns = [quoted(name) for name in step.columns]
    if step.verb == "inserted":
        return (
            f"INSERT INTO {table.id} ({', '.join(columns)}) OVERRIDING SYSTEM VALUE "
            f"SELECT {', '.join(values)} FROM {images.ELEMENTS}"
        )
    match = f"({images.names('t', table.key)}) = ({', '.join(values[:width])})"
    if step.verb == "deleted":
        return f"DELETE FROM {table.id} AS t USING {images.ELEMENTS} WHERE {match}"
    changes = ", ".join(map("{} = {}".format, columns[width:], values[width:]))
    return f"UPDATE {table.id} AS t SET {changes} FROM {images.ELEMENTS} WHERE {match}"
