"""Corral's own statements in a form that can share a round trip, and that PostgreSQL plans once."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Select, Update

_numbers = itertools.count()


class Query(str):
    """Marks the one statement of a script whose first row is wanted."""


class Call(Query):
    """The name of a prepared statement, with its values as the protocol has them."""

    values: Sequence[Any] | None
    formats: Sequence[int] | None
    cursor: Any = None
    """The driver's cursor that is to get the rows, if the statement is the app's."""

    @classmethod
    def of(cls, name: str, values: Sequence[Any] | None, formats: Any = None) -> Call:
        call = cls(name)
        call.values, call.formats = values, formats
        return call


class Prepared:
    def __init__(self, send: Callable[[str], object], encoding: str | None) -> None:
        """Without the connection's `encoding`, as behind a pooler, each statement is sent whole."""
        self._send, self._encoding = send, encoding
        self._names: dict[str, str] = {}
        self.keeps = encoding is not None

    def call(self, sql: str, values: Sequence[object] = (), kind: type[str] = str) -> str:
        """The statement that runs `sql` with `values` in place of $1, $2 and so on."""
        if not (encoding := self._encoding):
            return kind(re.sub(r"\$(\d+)", lambda number: literal(values[int(number[1]) - 1]), sql))
        if sql not in self._names:
            name = f"corral_{next(_numbers)}"
            self._send(f"PREPARE {name} AS {sql}")
            self._names[sql] = name
        texts = [None if value is None else str(value).encode(encoding) for value in values]
        return Call.of(self._names[sql], texts)

    def forget(self) -> None:
        """Call it whenever psycopg may have deallocated these along with its own."""
        self._names.clear()


def literal(value: object) -> str:
    if type(value) is int:
        return f"({value})"
    if value is None:
        return "NULL"
    return "E'" + str(value).replace("\\", "\\\\").replace("'", "''") + "'"


@functools.lru_cache(maxsize=256)
def numbered(
    statement: Update | Select[Any], columns: tuple[str, ...] | None = None
) -> tuple[str, Sequence[str]]:
    """`statement` as SQL with $1, $2 and so on, and the names of those values.

    `columns` are those that an UPDATE sets.
    """
    from sqlalchemy.dialects.postgresql.base import PGDialect  # SQLite's users are spared 50 ms.

    dialect: Any = PGDialect
    compiled: Any = statement.compile(
        dialect=dialect(paramstyle="numeric_dollar"), column_keys=columns
    )
    return str(compiled), compiled.positiontup


@functools.lru_cache(maxsize=256)
def must_find_a_row(update: Update, columns: tuple[str, ...]) -> tuple[str, Sequence[str]]:
    """As `numbered`, but it divides by zero if it changes no row."""
    sql, names = numbered(update, columns)
    return f"WITH hit AS ({sql} RETURNING 1) SELECT 1 / count(*) FROM hit", names
