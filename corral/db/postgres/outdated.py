"""Tells a prepared statement that a migration has invalidated from one that is simply wrong."""

from __future__ import annotations

import re
from typing import Any

from corral.db.postgres.drivers import Driver, is_from_a_routine, sqlstate

_CACHED_PLAN = re.compile(r"\bcached (?:statement )?plan\b")
_WRONG_TYPES = ("42804", "42883", "42846")
_MOST_STATEMENTS = 2000


def has_other_columns(error: BaseException) -> bool:
    """Whether the statement's result has changed its types. asyncpg gives that error no code."""
    return sqlstate(error) in ("0A000", "") and bool(_CACHED_PLAN.search(str(error)))


class Successes:
    """The statements that have succeeded on one connection, with their parameters' types."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._hashes: set[int] = set()

    def add(self, sql: str, args: Any) -> None:
        if self._driver.keeps_statements and len(self._hashes) < _MOST_STATEMENTS:
            self._hashes.add(_hash(sql, args))

    def has(self, sql: str, args: Any) -> bool:
        return _hash(sql, args) in self._hashes

    def show_outdated(self, sql: str, args: Any, error: BaseException) -> bool:
        """Whether `sql` fails for types with which it has worked before."""
        if not self.has(sql, args):
            return False
        is_mistyped = sqlstate(error) in _WRONG_TYPES and not is_from_a_routine(error)
        return is_mistyped or self._driver.has_outdated_types(sql, error)


def _hash(sql: str, args: Any) -> int:
    """psycopg, whose parameters are named, prepares a statement again for other types of values."""
    named = args[0].values() if args and isinstance(args[0], dict) else ()
    return hash((sql, *map(type, named)))
