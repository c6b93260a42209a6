"""Makes and upgrades Corral's tables at first use, and refuses those of a newer Corral."""

from __future__ import annotations

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, select
from sqlalchemy.exc import DBAPIError

from corral.db.database import Database
from corral.model import versions
from corral.model.errors import Unavailable

VERSION = "3"
"""The newest module in migrations/. They count up from 1."""


def _versions(db: Database) -> Table:
    number = Column("version_num", String(32), primary_key=True)
    return Table(f"{db.tables.prefix}version", MetaData(db.tables.schema), number)


def stored_version(db: Database, connection: Connection) -> str | None:
    table = _versions(db)
    if not inspect(connection).has_table(table.name, table.schema):
        return None
    version: str | None = connection.scalar(select(table))
    if version is not None and int(version) > int(VERSION):
        raise Unavailable(
            f"Corral's tables in {db} are at version {version}, and this Corral knows only "
            f"version {VERSION}. Upgrade Corral here."
        )
    return version


def supported_releases(db: Database) -> list[versions.Release]:
    """The versions of the database and of Python. Raises `Unavailable` if one is unsupported."""
    found = [db.server().release(), versions.python()]
    for release in found:
        release.check()
    return found


def prepare(db: Database) -> None:
    supported_releases(db)
    with db.read() as connection:
        version = stored_version(db, connection)
    db.set_up()
    if version != VERSION:
        with db.write() as connection:
            _migrate(db, connection)


def migrate(db: Database, connection: Connection) -> None:
    """Brings the tables to `VERSION`, inside the transaction that `connection` has open.

    It leaves Alembic's process-wide `op` and `context` alone, so the app's migration may call it.
    """
    supported_releases(db)
    _migrate(db, connection)


def _migrate(db: Database, connection: Connection) -> None:
    from corral.store.migrations import builder, v1, v2, v3  # Alembic is slow to import.

    try:
        db.before_migration(connection)
        version, table = int(stored_version(db, connection) or 0), _versions(db)
        if version == int(VERSION):
            return
        for migration in (v1, v2, v3)[version:]:
            migration.upgrade(builder.Builder(db, connection))
        table.create(connection, checkfirst=True)
        connection.execute(table.delete())
        connection.execute(table.insert().values(version_num=VERSION))
    except DBAPIError as error:
        raise Unavailable(
            db.scrub(
                f"Corral can't make its tables in {db}: {str(error.orig).strip()}. "
                "Run `corral migrate` once as a user who may create them."
            )
        ) from None


def app_id(db: Database, connection: Connection) -> str | None:
    """The id that the database was given with its tables, if it has them and the row shows."""
    meta = db.tables.meta
    if not inspect(connection).has_table(meta.name, meta.schema):
        return None
    return connection.scalar(select(meta.c.app_id)) or ""
