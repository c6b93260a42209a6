"""What the test kit needs of a database: Engines of both kinds on it."""

from __future__ import annotations

import importlib.util
from typing import TYPE_CHECKING

from sqlalchemy import URL, Engine, NullPool

from corral.db.database import Database
from corral.db.opening import open_database
from corral.model.errors import InvalidInput

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine


def plain_engine(db: Database) -> Engine:
    """The database's Engine, or a blocking one to the same place if that is async."""
    return open_database(db.engine.url).engine if db.engine.dialect.is_async else db.engine


def async_engine(db: Database, like: Database) -> AsyncEngine:
    """An async Engine on `db`, with the driver of `like` if that fits. It suits any event loop."""
    from sqlalchemy.ext.asyncio import create_async_engine  # Most apps never import it.

    url: URL = db.engine.url
    if like.name == db.name:
        url = url.set(drivername=like.engine.url.drivername)
    elif found := [name for name in db.async_drivers if importlib.util.find_spec(name)]:
        url = url.set(drivername=f"{db.name}+{found[0]}")
    else:
        raise InvalidInput(
            f"To test an async app on {db}, install {db.async_drivers[0]}, "
            "or give the kit another database=."
        )
    if url.get_driver_name() == "asyncpg":  # It has other names for libpq's options.
        names = {"sslmode": "ssl"}
        query = {names.get(k, k): v for k, v in url.query.items() if k != "connect_timeout"}
        url = url.set(query=query)
    return create_async_engine(url, poolclass=NullPool)
