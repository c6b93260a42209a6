"""Learns which keys an INSERT has written, without changing what its caller gets back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, CursorResult, event

from corral.db.internals import dml
from corral.db.postgres.rows.targets import Parameters
from corral.db.rows.catalog import Table
from corral.db.rows.writes import Recorder


def reporting_keys(
    recorder: Recorder,
    watched: Connection,
    table: Table,
    insert: Any,
    given: Parameters,
    key: list[Any],
) -> tuple[Any, Callable[[CursorResult[Any]], list[Any]]]:
    """`insert`, with RETURNING if it needs that, and the way to get the keys that it wrote."""
    returned = [getattr(each, "name", None) for each in dml.returned_columns(insert)]
    plain = not (dml.has_many_rows(insert) or dml.has_on_conflict(insert))
    if plain and all(each.get(column.key) is not None for each in given for column in key):
        return insert, lambda _: [tuple(each[column.key] for column in key) for each in given]
    if returned and set(table.key).issubset(returned):
        places = [returned.index(name) for name in table.key]
        return insert, lambda result: _picked(dml.peek(result), places)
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
        return (
            insert,
            lambda result: (
                [] if counts == [0] else _picked(result.inserted_primary_key_rows, places)
            ),
        )
    return insert.returning(*key), dml.consume


def _picked(rows: Any, places: list[int]) -> list[Any]:
    return [tuple(row[at] for at in places) for row in rows if row is not None]
