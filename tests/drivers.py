"""Engines on each driver, and PostgreSQL roles, that are gone when the test ends."""

import contextlib
import functools
import secrets
import uuid

import pytest
from sqlalchemy import NullPool, create_engine, make_url, text
from sqlalchemy.ext.asyncio import create_async_engine

from tests.support import until


def on_drivers(*drivers):
    """Gives the test `driver`, and a `database` of the kind that it connects to."""
    pairs = [("sqlite" if "sqlite" in driver else "postgresql", driver) for driver in drivers]
    return pytest.mark.parametrize(
        ("database", "driver"), pairs, indirect=["database"], ids=drivers
    )


on_plain_drivers = on_drivers("pysqlite", "psycopg", "psycopg2")
on_async_drivers = on_drivers("aiosqlite", "asyncpg", "psycopg_async")


def url_for(database, driver):
    url = make_url(database)
    return url.set(drivername=f"{url.get_backend_name()}+{driver}")


def engine_for(database, driver, is_pooled=False, **arguments):
    """An Engine or AsyncEngine that keeps no connection, and so needs no disposal.

    `is_pooled` sets it up for PgBouncer, and the `arguments` go to the driver.
    """
    is_async = driver in ("aiosqlite", "asyncpg", "psycopg_async")
    make = create_async_engine if is_async else create_engine
    if is_pooled and driver == "asyncpg":  # This is what SQLAlchemy's manual asks for there.
        arguments["prepared_statement_name_func"] = lambda: f"__asyncpg_{uuid.uuid4()}__"
    return make(url_for(database, driver), poolclass=NullPool, connect_args=arguments)


@functools.lru_cache(maxsize=4)  # A new Engine asks the server about itself, and waits poll.
def _autocommitting(database):
    return create_engine(database, poolclass=NullPool, isolation_level="AUTOCOMMIT")


def sql(database, *statements):
    """Commits each statement on a new connection. Gives the first column of the last one's rows."""
    with _autocommitting(database).connect() as connection:
        for statement in statements:
            result = connection.execute(text(statement))
        return result.scalars().all() if result.returns_rows else None


def backends(database, where="true"):
    """The number of other connections to the database that meet a condition."""
    query = f"""SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
                AND pid <> pg_backend_pid() AND backend_type = 'client backend' AND {where}"""
    return sql(database, query)[0]


def sleepers(database):
    return backends(database, "wait_event = 'PgSleep'")


@contextlib.contextmanager
def role(database, attributes=""):
    """The URL of a new role that is no superuser, and may create what it likes in the database."""
    url, name = make_url(database), f"corral_test_{secrets.token_hex(6)}"
    password = secrets.token_hex(12)
    sql(
        url,
        f"CREATE ROLE {name} LOGIN PASSWORD '{password}' {attributes}",
        f"GRANT ALL ON DATABASE {url.database} TO {name}",
        f"GRANT ALL ON SCHEMA public TO {name}",
    )
    try:
        yield url.set(username=name, password=password)
    finally:
        end = f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{name}'"
        until(lambda: not sql(url, end))
        sql(url, f"DROP OWNED BY {name} CASCADE", f"DROP ROLE {name}")
