"""What the test kit needs of a database: Engines of both kinds on it, and a clean end."""

from __future__ import annotations

import contextlib
import importlib.util
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sqlalchemy import URL, Engine, NullPool
from sqlalchemy.exc import DBAPIError

from corral.db.database import Database
from corral.db.opening import open_database
from corral.db.postgres import scratch
from corral.db.postgres.database import Postgres
from corral.model.errors import InvalidInput, Unavailable

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine

_ASYNC_DRIVERS = {"sqlite": ("aiosqlite",), "postgresql": ("asyncpg", "psycopg")}


def plain_engine(db: Database) -> Engine:
    """The database's Engine, or a blocking one to the same place if that is async."""
    return open_database(db.engine.url).engine if db.engine.dialect.is_async else db.engine


def async_engine(db: Database, like: Database) -> AsyncEngine:
    """An async Engine on `db`, with the driver of `like` if that fits. It suits any event loop."""
    from sqlalchemy.ext.asyncio import create_async_engine  # Most apps never import it.

    url: URL = db.engine.url
    if like.name == db.name:
        url = url.set(drivername=like.engine.url.drivername)
    elif found := [name for name in _ASYNC_DRIVERS[db.name] if importlib.util.find_spec(name)]:
        url = url.set(drivername=f"{db.name}+{found[0]}")
    else:
        raise InvalidInput(
            f"To test an async app on {db}, install {_ASYNC_DRIVERS[db.name][0]}, "
            "or give the kit another database=."
        )
    if url.get_driver_name() == "asyncpg":  # It has other names for libpq's options.
        names = {"sslmode": "ssl"}
        query = {names.get(k, k): v for k, v in url.query.items() if k != "connect_timeout"}
        url = url.set(query=query)
    return create_async_engine(url, poolclass=NullPool)


@contextlib.contextmanager
def left_clean(db: Database) -> Iterator[None]:
    """After the block, a PostgreSQL database's empty tables are empty again, and it has no runs."""
    kept = None
    if isinstance(db, Postgres):
        with contextlib.suppress(Unavailable), db.read() as connection:
            kept = scratch.occupied(connection)
        db.close()
    try:
        yield
    finally:
        if kept is not None:
            _clear(db, kept)


def _clear(db: Database, kept: set[int]) -> None:
    is_there = False  # The test may have dropped its database, which leaves nothing to clear.
    try:
        with db.write(durable=False) as connection:
            is_there = True
            scratch.clear(connection, kept, db.tables.schema)
    except (Unavailable, DBAPIError) as error:
        if is_there:
            said = f"The next test will see this one's rows. Close its sessions. {error}"
            warnings.warn(db.scrub(said), stacklevel=1)
    finally:
        db.close()
