"""Locks tables for a migration, without holding up the app behind a long transaction.

Whoever asks for a table queues behind a lock that is being waited for. So each wait is short, and
after it all the locks are given up for a while. That also ends a deadlock before PostgreSQL looks
for one, which by default is after a second, and might end the app's transaction.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Sequence

from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError

from corral.db.postgres.drivers import sqlstate
from corral.model import timing
from corral.model.errors import Unavailable

_GAVE_UP = ("57014", "55P03", "40P01")  # a statement timeout, a lock timeout and a deadlock
_SET_TIMEOUT = text("SELECT set_config('statement_timeout', :timeout, true)")
_OLDEST_HOLDER = text("""
    SELECT pid FROM pg_locks AS l JOIN pg_stat_activity AS a USING (pid)
    WHERE relation = ANY(string_to_array(:tables, ', ')::regclass[]) AND granted
      AND datname = current_database() AND pid <> pg_backend_pid()
      AND (:reads OR mode NOT IN ('AccessShareLock', 'RowShareLock'))
    ORDER BY xact_start LIMIT 1""")


def take(connection: Connection, names: Sequence[str], *, stops_reads: bool) -> None:
    tables, mode = ", ".join(names), "ACCESS EXCLUSIVE" if stops_reads else "SHARE"
    deadline = time.monotonic() + timing.MIGRATION_PATIENCE
    former = connection.scalar(text("SELECT current_setting('statement_timeout')"))
    for wait in itertools.cycle(timing.MIGRATION_LOCK_WAITS):
        try:
            with connection.begin_nested():
                # The first lock stops no read or write. Autovacuum gives way to it after a second.
                _lock(connection, tables, "SHARE UPDATE EXCLUSIVE", timing.MIGRATION_PATIENCE)
                _lock(connection, tables, mode, wait)
                connection.execute(_SET_TIMEOUT, {"timeout": former})
            return
        except DBAPIError as error:
            if sqlstate(error.orig or error) not in _GAVE_UP:
                raise
        if time.monotonic() > deadline:
            break
        time.sleep(timing.MIGRATION_LOCK_PAUSE)
    pid = connection.scalar(_OLDEST_HOLDER, {"tables": tables, "reads": stops_reads})
    raise Unavailable(
        "Corral can't upgrade its tables, since other transactions have kept them in use for "
        f"{timing.MIGRATION_PATIENCE} s.{f' The oldest is in the backend {pid}.' if pid else ''} "
        "Let those end, or stop the workers, and then run `corral migrate`."
    )


def _lock(connection: Connection, tables: str, mode: str, seconds: float) -> None:
    """A lock timeout would allow that long for each of the tables."""
    connection.execute(_SET_TIMEOUT, {"timeout": str(round(seconds * 1000))})
    connection.execute(text(f"LOCK TABLE {tables} IN {mode} MODE"))
