"""Sets the app up as its team would: an owner migrates, and a narrower role does the work."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
from sqlalchemy import URL, Engine, NullPool, create_engine, make_url
from sqlalchemy.ext.asyncio import async_sessionmaker
from sqlalchemy.orm import sessionmaker

from corral import App
from tests.drivers import engine_for, role, sql, url_for
from tests.pooler import pooler
from tests.reference import data, tasks
from tests.reference.models import TrackerSession

DRIVERS = ("psycopg", "psycopg2", "asyncpg")
REGION, TIME_ZONE = "eu", "America/New_York"
POOL_SIZE = 12

_SETTINGS = ("SET search_path TO tracker", f"SET app.region TO '{REGION}'")
# The last three are those of docs/production.md.
_GRANTS = (
    "GRANT USAGE ON SCHEMA tracker",
    "GRANT SELECT, INSERT, UPDATE, DELETE ON tracker.project, tracker.member, tracker.ticket",
    "GRANT SELECT, INSERT, UPDATE, DELETE ON tracker.usage",
    "GRANT SELECT, INSERT ON tracker.audit",
    "GRANT USAGE ON SCHEMA corral_data",
    "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA corral_data",
    "GRANT USAGE ON ALL SEQUENCES IN SCHEMA corral_data",
)


@dataclass
class Tracker:
    app: App
    tasks: SimpleNamespace
    sessions: sessionmaker | async_sessionmaker
    url: URL
    """How the app connects: with its driver, as the worker's role, and through any pooler."""
    pooled: bool
    owner: Engine
    """A direct connection that row security does not apply to."""

    def rows(self, tenant: str = data.ACME) -> data.Rows:
        with self.owner.connect() as connection:
            return data.read(connection, tenant)


@contextlib.contextmanager
def deployed(
    database, driver="psycopg", *, pooled=False, tickets=20, projects=2
) -> Iterator[Tracker]:
    """The app in the empty PostgreSQL `database`, with that many rows for each of two tenants.

    Its search path and region come from PgBouncer if it is `pooled`, and otherwise from its role.
    Its time zone comes from the client. Runs that the block starts are for `ACME`, unless told.
    """
    path = {"options": "-c search_path=tracker"}
    owner = create_engine(database, poolclass=NullPool, connect_args=path)
    _install(owner, tickets, projects)
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(_worker_role(database))
        if pooled:
            opening = "; ".join(_SETTINGS)
            url = stack.enter_context(pooler(url, connect_query=opening, size=POOL_SIZE))
        else:
            sql(database, *(f"ALTER ROLE {url.username} {each}" for each in _SETTINGS))
        # This is the only way to have libpq send a time zone that PgBouncer accepts.
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("PGTZ", TIME_ZONE)
        url = url_for(url, driver)
        sessions = _sessions(url, pooled)
        app, named = tasks.build(sessions)
        stack.callback(app.binding.unprepared.close)
        stack.callback(tasks.tenant.reset, tasks.tenant.set(data.ACME))
        yield Tracker(app, named, sessions, url, pooled, owner)


def _install(owner: Engine, tickets: int, projects: int) -> None:
    with owner.begin() as connection:
        connection.exec_driver_sql(Path(__file__).with_name("schema.sql").read_text())
    for tenant in (data.ACME, data.GLOBEX):
        with owner.begin() as connection:
            data.seed(connection, tenant, tickets, projects)
    App(owner).binding.db.close()  # The first use makes Corral's tables.


@contextlib.contextmanager
def _worker_role(database) -> Iterator[URL]:
    with role(database) as url:
        sql(
            database,
            f"REVOKE ALL ON DATABASE {make_url(database).database} FROM {url.username}",
            f"REVOKE ALL ON SCHEMA public FROM {url.username}",
            *(f"{grant} TO {url.username}" for grant in _GRANTS),
        )
        yield url


def _sessions(url: URL, pooled: bool) -> sessionmaker | async_sessionmaker:
    """The Engine keeps no connection, and so needs no disposal."""
    if url.get_driver_name() != "asyncpg":
        return sessionmaker(create_engine(url, poolclass=NullPool), class_=TrackerSession)
    engine = engine_for(url, "asyncpg", pooled, server_settings={"timezone": TIME_ZONE})
    return async_sessionmaker(engine, sync_session_class=TrackerSession, expire_on_commit=False)
