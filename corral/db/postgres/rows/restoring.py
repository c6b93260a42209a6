"""Writes old values back on PostgreSQL, where the app's triggers fire as for any other write."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from corral.db.postgres.drivers import sqlstate
from corral.db.postgres.rows import images, settings
from corral.db.postgres.rows.catalog import TEXT, PostgresCatalog, run
from corral.db.postgres.rows.counter import PostgresCounter
from corral.db.postgres.rows.lister import PostgresLister
from corral.db.postgres.rows.recorder import PostgresRecorder
from corral.db.rows.access import Key, Wanted
from corral.db.rows.catalog import Column, ForeignKey, Table, qualified, quoted
from corral.db.rows.restoring import Restorer, StampValues, Writer
from corral.db.rows.writes import VERBS, Recorder, Row, Step

_SETTING = re.compile(r"current_setting\s*\(\s*'([^']+)'", re.IGNORECASE)
_STAMP_VALUES = f"""
    SELECT json_build_array(now(), clock_timestamp(), current_user, session_user,
      txid_current_if_assigned()::text, ARRAY(
      SELECT current_setting(name, true) FROM json_array_elements_text({TEXT}::json) AS name))::text
"""
_NO_PARENT = "23503"  # which is found only after the unique indexes have let the row pass


class PostgresRestorer(Restorer):
    catalog: PostgresCatalog
    overrules_triggers = False

    def recorder(self, watched: Connection, wanted: Wanted) -> Recorder:
        return PostgresRecorder(self.rows, watched, wanted)

    def lister(self) -> PostgresLister:
        return PostgresLister(self.rows)

    @contextlib.contextmanager
    def writing(self, tables: Sequence[Table], recorded: Wanted) -> Iterator[Writer]:
        # Deferred work of earlier statements must not be counted as the undo's.
        self.rows.observer.settle()
        run(self.connection, "SET CONSTRAINTS ALL DEFERRED")
        yield _Writer(self.catalog)

    def lock(
        self, table: Table, columns: Sequence[str], keys: Sequence[Key], most: int | None = None
    ) -> Sequence[Row]:
        return images.read(self.connection, table, columns, keys, most, lock=True)

    def normalized(self, table: Table, step: Step) -> Step:
        columns = [table.columns[name] for name in step.columns]
        is_same = step.types == [each.declared_type for each in columns]
        if is_same and settings.SPELLED_ONE_WAY.issuperset(each.type for each in columns):
            return step
        values = map(_as_stored, columns, images.typed(table, step.columns))
        query = f"SELECT {', '.join(values)} FROM {images.ELEMENTS}"
        kinds, sides = [each.type for each in columns], (step.old, step.new)
        fetch = functools.partial(images.fetch, self.connection, kinds, query)
        old, new = (rows and fetch(images.encoded(rows)) for rows in sides)
        return dataclasses.replace(step, old=old, new=new)

    def hides(self, table: Table, step: Step) -> bool:
        """A unique index sees what row security hides, so a row that can be inserted is gone."""
        try:
            if table.has_policies:
                with self.rows.trial():
                    _Writer(self.catalog).write([step])
        except DBAPIError as error:
            return sqlstate(error.orig or error) != _NO_PARENT
        return False

    def stamp_values(self, table: Table) -> StampValues:
        read = [name for each in table.triggers for name in _SETTING.findall(each.source)]
        found = run(self.connection, _STAMP_VALUES, json.dumps(read)).scalar_one()
        began, now, *own, values = json.loads(found)
        unset = () if all(values) else (None, "")
        names = frozenset({*filter(None, own), *values, *unset})
        return StampValues(datetime.fromisoformat(began), datetime.fromisoformat(now), names)

    def default(self, column: Column) -> Any:
        query = f"SELECT CAST(({column.default or 'NULL'}) AS {column.declared_type})"
        one_row = f"{query} FROM {images.ELEMENTS}"
        return images.fetch(self.connection, [column.type], one_row, images.encoded([[]]))[0][0]

    def children(self, foreign_key: ForeignKey, parents: Sequence[Key]) -> list[tuple[Key, Key]]:
        parent, child = self.catalog[foreign_key.parent], self.catalog[foreign_key.child]
        condition, value = images.having_keys(parent, "p", parents)
        keys = filter(None, [qualified("p", parent.key), qualified("c", child.key)])
        kinds = (each.columns[name].type for each in (parent, child) for name in each.key)
        joined = images.joined(self.catalog, foreign_key)
        query = f"SELECT {', '.join(keys)} FROM {joined} WHERE {condition}"
        found, width = images.fetch(self.connection, kinds, query, value), len(parent.key)
        return [(tuple(each[:width]), tuple(each[width:])) for each in found]


def _as_stored(column: Column, value: str) -> str:
    """`value` with the column's length or scale, unless that would truncate it."""
    if column.declared_type == column.type:
        return value
    fitted = f"CAST({value} AS {column.declared_type})"
    return f"CASE WHEN {fitted} = {value} THEN {fitted} ELSE {value} END"


class _Writer(Writer):
    def __init__(self, catalog: PostgresCatalog) -> None:
        self._catalog, self._connection = catalog, catalog.connection
        self._counter = PostgresCounter(self._connection)
        self._made: Counter[tuple[str, str]] = Counter()

    def write(self, steps: Sequence[Step], *, corrects: bool = False) -> None:
        """One statement does all the steps, since foreign keys act at a statement's end."""
        tables = [self._catalog[step.table] for step in steps]
        statements = list(map(_statement, tables, steps))
        values = [images.encoded(step.new or step.rows) for step in steps]
        kinds = (t.columns[n].type for t, s in zip(tables, steps, strict=True) for n in s.columns)
        with settings.for_input(self._connection, kinds):
            if len(steps) == 1 or any(table.has_rules for table in tables):  # WITH takes no rules.
                pairs = zip(statements, values, strict=True)
                found = [run(self._connection, *each).rowcount for each in pairs]
            else:
                parts = (f"s{n} AS ({each} RETURNING 1)" for n, each in enumerate(statements))
                counts = ", ".join(f"(SELECT count(*) FROM s{n})" for n in range(len(steps)))
                query = f"WITH {', '.join(parts)} SELECT {counts}"
                found = run(self._connection, query, *values).one()
        for table, step, count in zip(tables, steps, found, strict=True):
            self._made[table.root, step.verb] += count

    def check_deferred(self) -> None:
        self._counter.check_deferred()

    def others(self) -> dict[Table, tuple[int, ...]]:
        return {
            table: tuple(n - self._made[root, v] for n, v in zip(each.counts, VERBS, strict=True))
            for root, each in self._counter.lap().items()
            if (table := self._catalog.get(root))
        }


def _statement(table: Table, step: Step) -> str:
    values, width = images.typed(table, step.columns), len(table.key)
    columns = [quoted(name) for name in step.columns]
    if step.verb == "inserted":
        given = [at for at, name in enumerate(step.columns) if not table.columns[name].generated]
        return (
            f"INSERT INTO {table.id} ({', '.join(columns[at] for at in given)}) "
            f"OVERRIDING SYSTEM VALUE SELECT {', '.join(values[at] for at in given)} "
            f"FROM {images.ELEMENTS}"
        )
    match = f"({qualified('t', table.key)}) = ({', '.join(values[:width])})"
    if step.verb == "deleted":
        return f"DELETE FROM {images.only(table)} AS t USING {images.ELEMENTS} WHERE {match}"
    changes = ", ".join(map("{} = {}".format, columns[width:], values[width:]))
    return f"UPDATE {images.only(table)} AS t SET {changes} FROM {images.ELEMENTS} WHERE {match}"
