"""Makes Corral's tables on first use, and refuses those of a newer Corral."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, column, inspect, select, table, text
from sqlalchemy.exc import DBAPIError

from corral.db.database import Database
from corral.db.postgres.database import lock_key
from corral.db.sqlite.database import SQLite
from corral.model.errors import Unavailable
from corral.model.text import digest

VERSION = "1"
"""The newest revision in migrations/versions. Revisions count up from 1."""

_alembic = threading.Lock()  # its context is global, and two apps may begin at once


def stored_version(db: Database, connection: Connection) -> str | None:
    name, schema = f"{db.tables.prefix}version", db.tables.schema
    if not inspect(connection).has_table(name, schema):
        return None
    version: str | None = connection.scalar(
        select(column("version_num")).select_from(table(name, schema=schema))
    )
    if version is not None and int(version) > int(VERSION):
        raise Unavailable(
            f"Corral's tables in {db} are at version {version}, and this Corral knows only "
            f"version {VERSION}. Upgrade Corral here."
        )
    return version


def prepare(db: Database) -> None:
    with db.read() as connection:
        version = stored_version(db, connection)
    if isinstance(db, SQLite):
        db.use_wal()
    if version != VERSION:
        with db.write() as connection:
            migrate(db, connection)


def migrate(db: Database, connection: Connection) -> None:
    """Brings the tables to `VERSION`, inside the transaction that `connection` has open."""
    from alembic import command, config  # slow to import, and seldom needed

    settings = config.Config()
    folder = str(Path(__file__).with_name("migrations"))
    settings.set_main_option("script_location", folder.replace("%", "%%"))
    attributes: dict[str, Any] = {"connection": connection, "tables": db.tables}
    settings.attributes.update(attributes)
    try:
        if db.tables.schema:
            connection.execute(text(f"SELECT pg_advisory_xact_lock({lock_key('migrate')})"))
            # IF NOT EXISTS would ask for a privilege that the owner of a ready schema may lack.
            if not connection.scalar(text(f"SELECT to_regnamespace('{db.tables.schema}')")):
                connection.execute(text(f"CREATE SCHEMA {db.tables.schema}"))
        with _alembic:
            command.upgrade(settings, VERSION)
    except DBAPIError as error:
        raise Unavailable(
            db.scrub(
                f"Corral can't make its tables in {db}: {str(error.orig).strip()}. "
                "Run `corral migrate` once as a user who may create them."
            )
        ) from None


def identity(db: Database) -> str:
    """Names this app's work in Temporal. A copy of the database has another identity."""
    with db.read() as connection:
        app_id = connection.scalar(select(db.tables.meta.c.app_id))
        return digest(f"{app_id} {db.place(connection)}")[:12]
