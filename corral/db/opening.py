"""From what the user gave `App` to a `Database`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from sqlalchemy import URL, Engine, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import sessionmaker

from corral.db.database import Database
from corral.db.postgres.database import Postgres
from corral.db.sqlite.database import SQLite
from corral.model.errors import InvalidInput

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine, async_sessionmaker

DatabaseLike: TypeAlias = (
    "str | URL | Engine | sessionmaker[Any] | AsyncEngine | async_sessionmaker[Any]"
)

_KINDS: dict[str, type[Database]] = {"sqlite": SQLite, "postgresql": Postgres, "postgres": Postgres}


def open_database(given: DatabaseLike) -> Database:
    """Checks `given`. Nothing connects before the first use."""
    options = getattr(given, "kw", None)  # Both kinds of sessionmaker have it.
    source = given if options is None else options.get("bind")
    source = getattr(source, "sync_engine", source)
    if not isinstance(source, str | URL | Engine) or (options and options.get("binds")):
        raise InvalidInput(
            "The database must be a URL, an Engine, or a sessionmaker bound to one Engine, "
            f"each plain or async, not this {type(given).__name__}."
        )
    url = _url(source)
    if (kind := _KINDS.get(url.get_backend_name())) is None:
        raise InvalidInput(
            f"Corral runs on SQLite and PostgreSQL, not on {url.get_backend_name()}."
        )
    engine = source if isinstance(source, Engine) else _engine(kind, url)
    if engine.driver not in kind.drivers:
        raise InvalidInput(
            f"Corral can't connect the way that an Engine on {engine.driver} does. "
            f"Give it an Engine on {' or '.join(kind.drivers)}."
        )
    if options is None or isinstance(given, sessionmaker):
        return kind(engine, given if isinstance(given, sessionmaker) else None)
    return _for_async_sessions(kind, engine, given)


def _url(source: str | URL | Engine) -> URL:
    try:
        url = source.url if isinstance(source, Engine) else make_url(source)
    except (ArgumentError, ValueError):
        raise InvalidInput(
            "The database's URL can't be read. Write it as sqlite:///shop.db "
            "or postgresql://user:password@host/shop."
        ) from None
    if "@" in (url.host or ""):
        raise InvalidInput("The database's password has an @ in it. In a URL, write that as %40.")
    return url


def _engine(kind: type[Database], url: URL) -> Engine:
    try:
        return create_engine(kind.own_url(url), poolclass=NullPool)
    except ImportError:
        raise InvalidInput(
            "PostgreSQL needs psycopg 3. Install Corral with its postgres extra."
        ) from None


def _for_async_sessions(kind: type[Database], engine: Engine, maker: Any) -> Database:
    """An async session wraps a plain one, which has the app's options, class and listeners."""
    options = {**maker.kw, "bind": engine}
    plain = options.pop("sync_session_class", None) or maker.class_.sync_session_class
    if isinstance(plain, sessionmaker):
        plain, options = plain.class_, plain.kw | options
    db = kind(engine, sessionmaker(class_=plain, **options))
    db.async_sessions = maker
    return db
