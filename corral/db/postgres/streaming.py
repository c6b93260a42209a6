"""A cursor whose rows stay on the server until they are fetched, the same way on every driver."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

_numbers = itertools.count()


class StreamingCursor:
    def __init__(self, cursor: Any, through: Callable[..., Any]) -> None:
        self._cursor, self._through = cursor, through
        self._name = f"corral_rows_{next(_numbers)}"

    def execute(self, sql: str, *args: Any) -> None:
        self._cursor.execute(f"DECLARE {self._name} NO SCROLL CURSOR FOR {sql}", *args)
        self._cursor.execute(f"FETCH 0 FROM {self._name}")  # for the names of the columns

    def fetchone(self) -> Any:
        return next(iter(self.fetchmany(1)), None)

    def fetchmany(self, size: int | str = 1) -> Any:
        self._through(self._cursor.execute, f"FETCH {size} FROM {self._name}")
        return self._cursor.fetchall()

    def fetchall(self) -> Any:
        return self.fetchmany("ALL")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)
