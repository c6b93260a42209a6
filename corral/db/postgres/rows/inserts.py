"""Learns which keys an INSERT has written, without changing what its caller gets back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, CursorResult, event

from corral.db.internals import dml
from corral.db.postgres.rows.access import PostgresRows
from corral.db.postgres.rows.targets import Parameters, Targets
from corral.db.rows.catalog import Table
from corral.db.rows.writes import Columns, Recorder


class InsertedRows:
    """Finds the rows of one INSERT, by a RETURNING of their keys where necessary.

    That returns text wherever text is exact, because a driver may change a value on its way to
    Python and back, or fail to read it. Examples are an infinite time, and a float that is rounded.
    """

    def __init__(self, rows: PostgresRows, table: Table, insert: Any) -> None:
        self._rows, self._table, self._insert = rows, table, insert
        self.key: list[Any] = [dml.column_of(dml.plain_table(insert), name) for name in table.key]
        shapes = [table.columns[name] for name in table.key]
        self._is_text = not table.has_integer_key and all(map(rows.lists_exactly, shapes))
        self.columns = list(map(rows.listed, self.key, shapes)) if self._is_text else self.key

    def read(self, targets: Targets, returned: list[Any], lock: bool = False) -> Columns:
        """Reads the rows whose keys the RETURNING has given as `returned`."""
        if self._is_text and returned:
            return targets.read(self._rows.one_of(self._table, self.key, returned), {}, lock)
        return targets.having(self.key, returned, lock)

    def prepare(
        self, recorder: Recorder, watched: Connection, given: Parameters
    ) -> tuple[Any, Callable[[Targets, CursorResult[Any]], Columns]]:
        """The INSERT, with RETURNING if it needs one, and a function that reads its rows."""
        if keys_of := self._known_keys(recorder, watched, given):
            return self._insert, lambda targets, got: targets.having(self.key, keys_of(got), False)
        returning = self._insert.returning(*self.columns)
        return returning, lambda targets, got: self.read(targets, dml.consume(got))

    def _known_keys(
        self, recorder: Recorder, watched: Connection, given: Parameters
    ) -> Callable[[CursorResult[Any]], list[Any]] | None:
        """A function that gives the written keys, if the app supplies them or asks for them."""
        table, insert, key = self._table, self._insert, self.key
        returned = [getattr(each, "name", None) for each in dml.returned_columns(insert)]
        plain = not (dml.has_many_rows(insert) or dml.has_on_conflict(insert))
        if plain and all(each.get(column.key) is not None for each in given for column in key):
            return lambda _: [tuple(each[column.key] for column in key) for each in given]
        if returned and set(table.key).issubset(returned):
            places = [returned.index(name) for name in table.key]
            return lambda result: _picked(dml.peek(result), places)
        if returned:
            cause = "the INSERT does not return the primary key"
            recorder.refuse(table.name, cause, "Add the key to returning()")
        declared = [column.name for column in insert.table.primary_key]
        single = len(given) == 1 and not dml.has_many_rows(insert)
        if set(declared) == set(table.key) and (single or dml.returns_defaults(insert)):
            places = [declared.index(name) for name in table.key]
            counts: list[int] = []
            if single and dml.has_on_conflict(insert):  # It reports its key even if it did nothing.
                event.listen(
                    watched,
                    "after_cursor_execute",
                    lambda _, cursor, *__: counts.append(cursor.rowcount),
                    once=True,
                )
            return lambda result: (
                [] if counts == [0] else _picked(result.inserted_primary_key_rows, places)
            )
        return None


def _picked(rows: Any, places: list[int]) -> list[Any]:
    return [tuple(row[at] for at in places) for row in rows if row is not None]
