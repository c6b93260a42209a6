"""Sends one-row writes in a pipeline, in their order, and checks each one's count of rows.

The server gets the very statements that it would get one by one, so triggers can't tell.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy.orm.exc import StaleDataError

from corral.db import sql_text
from corral.db.link import Link, Postponement

_MOST_ROWS = 20_000  # Their values and results are all in memory at once.


@functools.lru_cache(maxsize=256)
def _is_plain_write(sql: str) -> bool:
    """Whether it is in a flush's form, and returns no rows."""
    return bool(sql_text.write(sql)) and ";" not in sql and "returning" not in sql_text.names(sql)


class Pipelined(Postponement):
    """It is for psycopg, and belongs to one transaction."""

    def __init__(self, link: Link) -> None:
        from corral.db.internals import libpq  # It imports psycopg, which is an extra.

        super().__init__()
        self._link, self._libpq = link, libpq
        self._writes = libpq.Writes(link.raw)

    def execute_many(self, cursor: Any, sql: object, rows: Sequence[Mapping[str, Any]]) -> bool:
        """Does what `cursor.executemany` would, more quickly, or nothing. True if it did."""
        if not (isinstance(sql, str) and _is_plain_write(sql) and self._is_free):
            return False
        if not (isinstance(rows, list) and len(rows) <= _MOST_ROWS):
            return False
        writes = self._libpq.Writes(self._link.raw, cursor)
        for row in rows:
            writes.add(sql, row)
        self._libpq.set_rowcount(cursor, sum(writes.send()))
        return True

    def takes(self, sql: object, args: Sequence[Any]) -> bool:
        is_plain = self.is_on and len(args) == 1 and isinstance(sql, str) and _is_plain_write(sql)
        return is_plain and self._is_free

    @property
    def _is_free(self) -> bool:
        return not self._link.raw.pgconn.pipeline_status

    def postpone(self, cursor: Any, sql: str, values: Any) -> None:
        """The cursor says that it has found one row, which `send` makes sure of."""
        self._writes.add(sql, values)
        self._libpq.set_rowcount(cursor, 1)

    def send(self) -> None:
        if self._writes:
            with self.around_send():
                self._link.call(self._send)

    def discard(self) -> None:
        self._writes = self._libpq.Writes(self._link.raw)

    def _send(self) -> None:
        had_failed, self.has_failed = self.has_failed, True  # A hook may have caught that error.
        if any(count != 1 for count in self._writes.send()):
            raise StaleDataError("A write that was sent late did not find exactly one row.")
        self.has_failed = had_failed
