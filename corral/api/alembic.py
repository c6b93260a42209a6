"""Keeps Alembic's autogenerate away from Corral's tables."""

from __future__ import annotations

from corral.db.postgres.database import Postgres
from corral.db.sqlite.database import SQLite

_TABLES = {*SQLite.tables.metadata.tables, "corral_version", "corral_setbacks", "corral_wakes"}


def include_name(name: str | None, type_: str, parent_names: object = None) -> bool:
    """Pass it to `context.configure(include_name=...)` in the app's env.py."""
    if type_ == "schema":
        return name != Postgres.tables.schema
    return not (type_ == "table" and name in _TABLES)
