"""SQLite is the library that this Python was built with."""

from __future__ import annotations

import sqlite3

from corral.db.server import Server
from corral.model.versions import SQLITE, Release


class SQLiteLibrary(Server):
    def release(self) -> Release:
        return Release(SQLITE, sqlite3.sqlite_version_info)
