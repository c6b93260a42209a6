"""Keeps a call's last one-row UPDATE back, so that it can share a later round trip.

The server counts its rows in place of the ORM, so no commit follows an UPDATE that has missed.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm.exc import StaleDataError

from corral.db.link import Link
from corral.db.shortcuts.prepared import Call

_COUNTED = (
    "WITH hit AS ({} RETURNING 1) "
    "SELECT CAST('corral: rows found: ' || count(*) AS int) FROM hit HAVING count(*) <> 1"
)
_FOUND = re.compile(r"corral: rows found: (\d+)")


class HeldUpdate:
    def __init__(self, link: Link, table: str, sql: str, values: dict[str, Any]) -> None:
        from corral.db.internals import libpq  # It imports psycopg, which is an extra.

        self._link, self._table, self.sql, self.values = link, table, sql, values
        self._call = libpq.as_call(link.raw, _COUNTED.format(sql), values)
        self._as_call_for = libpq.as_call_for
        self.has_failed, self.caller = False, link.caller

    def as_companion(self, cursor: Any, sql: str, args: Sequence[Any]) -> Call | None:
        """The app's select, in a form that can follow the UPDATE and gives `cursor` its rows."""
        return self._as_call_for(cursor, sql, args[0]) if self._call and len(args) == 1 else None

    def send_before(
        self, script: Sequence[str], needed: int, send: Callable[..., list[Any]]
    ) -> list[Any]:
        """As `send`, which is `Psycopg.send`. Until psycopg has prepared it, it goes by itself."""
        self.has_failed = True
        try:
            if self._call:
                return send([self._call, *script], needed + 1 if needed >= 0 else -1)
            self._link.raw.execute(_COUNTED.format(self.sql), self.values, prepare=True)
            self.has_failed = False
            return send(script, needed) if script else []
        except Exception as error:
            self.has_failed &= not getattr(error, "place", 0)
            raise

    def as_in_a_flush(self, error: Exception) -> Exception:
        """What the flush would have raised for the driver's `error`."""
        if found := _FOUND.search(str(error)):
            return StaleDataError(f"An UPDATE of {self._table} found {found[1]} of 1 rows.")
        dialect = self._link.own.dialect
        base = dialect.loaded_dbapi.Error
        return DBAPIError.instance(
            self.sql, self.values, error, base, hide_parameters=True, dialect=dialect
        )
