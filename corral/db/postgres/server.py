"""A PostgreSQL server's version, and the settings that Corral's features depend on."""

from __future__ import annotations

from corral.db.database import Database
from corral.db.server import Server
from corral.model.versions import POSTGRESQL, Release


class PostgresServer(Server):
    def __init__(self, db: Database) -> None:
        self._db = db

    def release(self) -> Release:
        with self._db.read() as connection:
            return Release(POSTGRESQL, connection.dialect.server_version_info or ())
