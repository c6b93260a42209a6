"""Corral's own statements in a form that can share a round trip, and that PostgreSQL plans once."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sqlalchemy import Update

if TYPE_CHECKING:
    from corral.db.postgres.database import PostgresLink

_numbers = itertools.count()


class Prepared:
    def __init__(self, link: PostgresLink) -> None:
        from psycopg.pq import Escaping  # an extra, which SQLite's users do not have

        self._link = link
        self._escape = Escaping(link.raw.pgconn).escape_literal
        self.names: dict[str, str] = {}
        """By SQL. Cleared whenever psycopg may have deallocated them along with its own."""

    def call(self, sql: str, values: Sequence[object]) -> str:
        """What runs `sql` with `values` in place of $1, $2 and so on."""
        literals = [self._literal(value) for value in values]
        if self._link.pooled:  # the next transaction may be on another server connection
            return re.sub(r"\$(\d+)", lambda number: literals[int(number[1]) - 1], sql)
        if sql not in self.names:
            name = f"corral_{next(_numbers)}"
            self._link.control(f"PREPARE {name} AS {sql}")
            self.names[sql] = name
        return f"EXECUTE {self.names[sql]}({', '.join(literals)})"

    def _literal(self, value: object) -> str:
        if type(value) is int:
            return f"{value}"
        if value is None:
            return "NULL"
        encoding = self._link.encoding
        return bytes(self._escape(str(value).encode(encoding))).decode(encoding)


def numbered(update: Update, columns: tuple[str, ...]) -> tuple[str, Sequence[str]]:
    """`update` of `columns` as SQL with $1, $2 and so on, and the names of those values."""
    from sqlalchemy.dialects.postgresql.base import PGDialect

    dialect: Any = PGDialect
    compiled: Any = update.compile(
        dialect=dialect(paramstyle="numeric_dollar"), column_keys=columns
    )
    return str(compiled), compiled.positiontup


@functools.lru_cache(maxsize=256)
def must_find_a_row(update: Update, columns: tuple[str, ...]) -> tuple[str, Sequence[str]]:
    """As `numbered`, but it divides by zero if it changes no row."""
    sql, names = numbered(update, columns)
    return f"WITH hit AS ({sql} RETURNING 1) SELECT 1 / count(*) FROM hit", names
