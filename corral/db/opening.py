"""From what the user gave `App` to a `Database`."""

from __future__ import annotations

import functools
from typing import Any

from sqlalchemy import URL, Engine, NullPool, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.orm import sessionmaker

from corral.db.database import Database
from corral.db.postgres.database import Postgres
from corral.db.sqlite.database import SQLite
from corral.model.errors import InvalidInput

DatabaseLike = str | URL | Engine | sessionmaker[Any]

_DRIVERS = {"sqlite": "pysqlite", "postgresql": "psycopg", "postgres": "psycopg"}


def open_database(given: DatabaseLike) -> Database:
    """Checks `given`. Nothing connects before the first use."""
    sessions = given if isinstance(given, sessionmaker) else None
    source = sessions.kw.get("bind") if sessions else given
    if not isinstance(source, str | URL | Engine) or (sessions and sessions.kw.get("binds")):
        raise InvalidInput(
            "The database must be a URL, an Engine, or a sessionmaker bound to one Engine, "
            f"not this {type(given).__name__}. Handlers are not async: an async app gives its URL."
        )
    try:
        url = source.url if isinstance(source, Engine) else make_url(source)
    except (ArgumentError, ValueError):
        raise InvalidInput(
            "The database's URL can't be read. Write it as sqlite:///shop.db "
            "or postgresql://user:password@host/shop."
        ) from None
    backend = url.get_backend_name()
    if backend not in _DRIVERS:
        raise InvalidInput(f"Corral runs on SQLite and PostgreSQL, not on {backend}.")
    if "@" in (url.host or ""):
        raise InvalidInput("The database's password has an @ in it. In a URL, write that as %40.")
    kind = SQLite if backend == "sqlite" else Postgres
    if isinstance(source, Engine) and source.driver == _DRIVERS[backend]:
        return kind(source, sessions)
    if isinstance(source, Engine) and (kind is SQLite or source.dialect.is_async):
        raise InvalidInput(
            f"Corral can't connect the way that an Engine on {source.driver} does. "
            f"Give it the URL, or an Engine on {_DRIVERS[backend]}."
        )
    try:
        engine = create_engine(kind.own_url(url), poolclass=NullPool)
    except ImportError:
        raise InvalidInput(
            "PostgreSQL needs psycopg 3. Install Corral with its postgres extra."
        ) from None
    if isinstance(source, Engine):
        _copy_settings(source, engine)
    return kind(engine, sessions)


def _copy_settings(source: Engine, engine: Engine) -> None:
    """Gives `engine` the search path, role and the like of one with another PostgreSQL driver."""
    engine.update_execution_options(**source.get_execution_options())

    @functools.cache
    def settings() -> list[tuple[str, str]]:
        query = """SELECT name, setting FROM pg_settings
                   WHERE source IN ('client', 'session') AND context = 'user'
                   UNION ALL SELECT 'role', current_setting('role')"""
        try:
            with source.connect() as connection:
                return [(name, value) for name, value in connection.exec_driver_sql(query)]
        except DBAPIError as error:
            raise engine.dialect.loaded_dbapi.OperationalError(str(error.orig)) from None

    @event.listens_for(engine, "connect")
    def apply(raw: Any, _: object) -> None:
        for setting in settings():
            raw.execute("SELECT set_config(%s, %s, false)", setting)
