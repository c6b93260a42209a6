"""Keeps a call's last one-row UPDATE back, so that it can share the commit's round trip.

The server counts its rows in place of the ORM, so no commit follows an UPDATE that has missed.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm.exc import StaleDataError

from corral.db.internals import libpq
from corral.db.postgres.drivers import sqlstate

if TYPE_CHECKING:
    from corral.db.postgres.link import PostgresLink

_COUNTED = (
    "WITH hit AS ({} RETURNING 1) "
    "SELECT CAST('corral: rows found: ' || count(*) AS int) FROM hit HAVING count(*) <> 1"
)
_FOUND = re.compile(r"corral: rows found: (\d+)")


class HeldUpdate:
    def __init__(self, link: PostgresLink, table: str, sql: str, values: dict[str, Any]) -> None:
        self._link, self._table, self._sql, self._values = link, table, sql, values
        self._call = libpq.as_call(link.raw, _COUNTED.format(sql), values)
        self._has_failed = False

    def send_before(self, script: Sequence[str], needed: int = -1) -> list[Any]:
        """As `Psycopg.send`. If the UPDATE fails, it does so as it would have in the flush."""
        try:
            return self._link.call(self._send, script, needed)
        except Exception as error:
            if not self._has_failed:
                raise
            if found := _FOUND.search(str(error)):
                said = f"An UPDATE of {self._table} found {found[1]} of 1 rows."
                raise StaleDataError(said) from None
            dialect = self._link.own.dialect
            base = dialect.loaded_dbapi.Error
            raise DBAPIError.instance(
                self._sql, self._values, error, base, hide_parameters=True, dialect=dialect
            ) from error

    def _send(self, script: Sequence[str], needed: int) -> list[Any]:
        link, is_first = self._link, True
        send: Callable[..., list[Any]] = link.driver.send
        try:
            if self._call:
                return send([self._call, *script], needed + 1 if script else -1)
            link.raw.execute(_COUNTED.format(self._sql), self._values, prepare=True)
            is_first = False
            return send(script, needed) if script else []
        except Exception as error:
            if is_first and not getattr(error, "place", 0):
                self._has_failed = True
                link.is_outdated |= sqlstate(error) == "0A000"  # A new rule forbids the WITH.
                link.note_failure(self._sql, (self._values,), error)
            raise
