"""A PostgreSQL server's version, and the settings that Corral's features depend on."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Row, text

from corral.db.database import Database
from corral.db.postgres.link import PostgresLink
from corral.db.server import Server
from corral.model.errors import Unavailable
from corral.model.versions import POSTGRESQL, Release

_VERSION = "SELECT pg_catalog.version()"
_IMITATIONS = {
    "CockroachDB": "CockroachDB",
    "CrateDB": "CrateDB",
    "Materialize": "Materialize",
    "QuestDB": "QuestDB",
    "Redshift": "Redshift",
    "RisingWave": "RisingWave",
    "-YB-": "YugabyteDB",
}
"""Servers that speak PostgreSQL's protocol, by their mark in what version() says."""

# A timeout of 0 is off, as is one that this version lacks. A connection limit of -1 is none.
_SETTINGS = text("""
    SELECT pg_is_in_recovery() AS is_replica,
           current_setting('track_counts')::bool AS track_counts,
           current_setting('track_activities')::bool AS track_activities,
           (SELECT nullif(setting::int, 0) FROM pg_settings
            WHERE name = 'statement_timeout') AS statement_ms,
           (SELECT nullif(setting::int, 0) FROM pg_settings
            WHERE name = 'transaction_timeout') AS transaction_ms,
           current_setting('max_connections')::int - (
             SELECT coalesce(sum(setting::int), 0)::int FROM pg_settings WHERE NOT rolsuper
               AND name IN ('superuser_reserved_connections', 'reserved_connections')
           ) AS server_room,
           CASE WHEN NOT rolsuper THEN nullif(rolconnlimit, -1) END AS role_room,
           CASE WHEN NOT rolsuper THEN nullif(datconnlimit, -1) END AS database_room,
           quote_ident(rolname) AS login
    FROM pg_roles, pg_database WHERE rolname = session_user AND datname = current_database()""")
_SHORTEST_STATEMENT_MS = 1000


class PostgresServer(Server):
    def __init__(self, db: Database) -> None:
        self._db = db

    def release(self) -> Release:
        try:
            with self._db.read() as connection:
                self._refuse_imitation(connection.exec_driver_sql(_VERSION).scalar_one())
        except AssertionError as error:  # SQLAlchemy quotes a version() that it can't read.
            self._refuse_imitation(str(error))
            raise
        except Exception:
            if self._release().number:  # It answers, but may lack what Corral's setup uses.
                self._explain_failure()
            raise
        return self._release()

    def _release(self) -> Release:
        number = self._db.engine.dialect.server_version_info or ()
        return Release(POSTGRESQL, tuple(map(int, number)))

    def _explain_failure(self) -> None:
        def ask(raw: Any) -> str:
            cursor = raw.cursor()
            cursor.execute(_VERSION)
            return str(cursor.fetchone()[0])

        engines, said = self._db.engines, ""
        with contextlib.suppress(Exception):
            record = engines.connect()
            try:
                said = engines.through(ask, record.dbapi_connection)
            finally:
                engines.through(record.close)
        self._refuse_imitation(said)
        self._release().check()

    def _refuse_imitation(self, version: str) -> None:
        for mark, name in _IMITATIONS.items():
            if mark in version:
                raise Unavailable(
                    f"The database {self._db} is {name}, which speaks PostgreSQL's protocol but "
                    "lacks locks and statistics that Corral needs. Use PostgreSQL or SQLite."
                ) from None

    def faults(self, *, connections: int, seconds: float) -> list[str]:
        with self._db.read() as connection:
            found = connection.execute(_SETTINGS).one()
        faults = [*_switched_off(found), *_short_timeouts(found, seconds)]
        crowded = list(_too_few_connections(found, connections))
        return faults + crowded if crowded and not self._is_pooled() else faults

    def _is_pooled(self) -> bool:
        """A pooler makes its clients wait for a server connection, so any number may connect."""
        with contextlib.closing(self._db.connect()) as link:
            assert isinstance(link, PostgresLink)
            return bool(link.is_pooled)


def _switched_off(found: Row[Any]) -> Iterator[str]:
    if found.is_replica:
        yield "The server is a read-only replica, so no run can start. Connect to the primary."
    if not found.track_counts:
        yield (
            "track_counts is off, so dry runs, undoable runs and statements that fire triggers or "
            "call functions are refused. Turn it on, as it is by default."
        )
    if not found.track_activities:
        yield (
            "track_activities is off, so Corral can't see a long transaction, and may misjudge "
            "whether a silent connection is at work. Turn it on, as it is by default."
        )


def _short_timeouts(found: Row[Any], seconds: float) -> Iterator[str]:
    if found.statement_ms and found.statement_ms < _SHORTEST_STATEMENT_MS:
        yield (
            f"statement_timeout is {found.statement_ms} ms, which is too short for taking a bulk "
            f"run's list, or for a migration. Raise it, as with ALTER ROLE {found.login} SET "
            "statement_timeout = '30s'."
        )
    if found.transaction_ms and found.transaction_ms < seconds * 1000:
        yield (
            f"transaction_timeout is {found.transaction_ms / 1000:g} s, but a handler's call or a "
            f"dry run may take {seconds:g} s. The server would end it, and it would be repeated "
            f"as after a lost connection. Lower the tasks' timeout, or use ALTER ROLE "
            f"{found.login} SET transaction_timeout = '{math.ceil(seconds)}s'."
        )


def _too_few_connections(found: Row[Any], connections: int) -> Iterator[str]:
    for limit, room in (
        ("max_connections", found.server_room),
        (f"The CONNECTION LIMIT of the role {found.login}", found.role_room),
        ("The database's CONNECTION LIMIT", found.database_room),
    ):
        if room is not None and room < connections:
            yield (
                f"{limit} allows {room:,} connections, but the live workers may open "
                f"{connections:,}, and so leave none for the app. Raise it, lower --slots, or "
                "connect through PgBouncer."
            )
