"""PostgreSQL. Only transaction-level locks and settings are used, so that PgBouncer works."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    Column,
    ColumnElement,
    Connection,
    Engine,
    FromClause,
    Insert,
    Select,
    Table,
    TableValuedAlias,
    Text,
    Update,
    any_,
    bindparam,
    cast,
    func,
    select,
    text,
    true,
)
from sqlalchemy.orm import sessionmaker
from sqlalchemy.pool import ConnectionPoolEntry
from sqlalchemy.types import JSON

from corral.db.database import Access, Database, Entry, impatient
from corral.db.link import Link
from corral.db.postgres import at_once, giving_way, previewed, scratch, silence, table_locks
from corral.db.postgres.beginning import LateBeginning, lock_key
from corral.db.postgres.catalog import PostgresCatalog
from corral.db.postgres.drivers import Asyncpg, Driver, Psycopg, sqlstate
from corral.db.postgres.link import OWN_ROLE, PostgresLink
from corral.db.postgres.rows.access import PostgresRows
from corral.db.postgres.rows.counter import PostgresTally
from corral.db.postgres.rows.restoring import PostgresRestorer
from corral.db.postgres.server import PostgresServer
from corral.db.rows.access import Rows
from corral.db.shortcuts.prepared import Query, numbered
from corral.model.errors import Unavailable
from corral.model.roles import Previewed, Roles
from corral.model.tables import Tables

# The timeout frees the locks of a frozen worker's bookkeeping.
_WRITE = (
    "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE",
    "SET LOCAL idle_in_transaction_session_timeout = '10s'",
)
_OPENINGS = {
    "read": ("BEGIN ISOLATION LEVEL REPEATABLE READ",),
    "write": _WRITE,
    "undurable": (*_WRITE, "SET LOCAL synchronous_commit = off"),
}
# psycopg needs nothing in their place.
_ASYNCPG_OPTIONS = {
    *("prepared_statement_cache_size", "statement_cache_size", "max_cached_statement_lifetime"),
    *("max_cacheable_statement_size", "command_timeout", "async_fallback"),
}
_ACTING = text("SELECT current_user::text AS role, current_setting('search_path') AS path")
_ACT = text("SELECT set_config('role', :role, true), set_config('search_path', :path, true)")
# The planner counts subqueries that are never reached, and would compile them for seconds. With
# stale statistics, it would also read a whole table for each row.
_LOOKUPS = text("""
    SELECT set_config('jit', 'off', true), set_config('enable_seqscan', 'off', true),
           set_config('enable_bitmapscan', 'off', true)""")
_ROLES = text("SELECT session_user::text, current_user::text")
# TRUNCATE and most of ALTER take the first of these locks, and a write takes the second.
_UNCOUNTED = text("""
    SELECT count(*) FROM pg_locks JOIN pg_class AS c ON c.oid = relation
    WHERE pid = pg_backend_pid() AND locktype = 'relation' AND CASE mode
        WHEN 'AccessExclusiveLock' THEN c.relpersistence <> 't' AND c.relkind IN ('r', 'p', 'm')
        WHEN 'RowExclusiveLock' THEN c.relkind = 'f' END""")
_TABLES = text("SELECT count(*) FROM pg_class WHERE relkind = 'r' AND relpersistence <> 't'")
_HOLDERS = """
    FROM pg_locks AS l JOIN pg_stat_activity AS a USING (pid)
    WHERE l.locktype = 'advisory' AND l.objsubid = 1 AND l.mode = 'ShareLock'
      AND l.pid <> pg_backend_pid() AND a.datname = current_database()
      AND (l.classid::bigint << 32 | l.objid::bigint) IN ({keys})
      AND (pg_has_role(a.usesysid, 'USAGE') OR pg_has_role('pg_signal_backend', 'USAGE')
           AND NOT (SELECT rolsuper FROM pg_roles WHERE oid = a.usesysid))
"""


class Postgres(Database):
    name = "postgresql"
    # Not "corral": a role of that name would have it first on its search path.
    tables = Tables(name, schema="corral_data", prefix="")
    drivers = ("psycopg", "psycopg2", "asyncpg")
    async_drivers = ("asyncpg", "psycopg")

    def __init__(self, engine: Engine, sessions: sessionmaker[Any] | None) -> None:
        super().__init__(engine, sessions)
        self.catalog = PostgresCatalog()
        self._watched_in: int | None = None
        self._orphans: list[dict[str, Any]] = []

    @staticmethod
    def own_url(url: URL) -> URL:
        query: dict[str, Any] = {"connect_timeout": "10"}
        for name, value in url.query.items():
            if name == "ssl":
                query["sslmode"] = {"true": "require", "false": "disable"}.get(
                    str(value).lower(), value
                )
            elif name not in _ASYNCPG_OPTIONS:
                query["connect_timeout" if name == "timeout" else name] = value
        return url.set(drivername="postgresql+psycopg", query=query)

    def _link(self, record: ConnectionPoolEntry) -> Link:
        if self._watched_in != os.getpid():
            self._watched_in = os.getpid()
            self._orphans = silence.watch(self)
            self._is_busy = giving_way.watch(self)
        kinds = {("psycopg", False): Psycopg, ("asyncpg", True): Asyncpg}
        kind = kinds.get((self.engine.driver, self.engine.dialect.is_async), Driver)
        link = PostgresLink(record, self.engines, kind, self.catalog)
        link.orphans = self._orphans
        return link

    def _opening(self, access: Access) -> Sequence[str]:
        is_impatient = access != "read" and impatient.get()
        return (*_OPENINGS[access], *["SET LOCAL lock_timeout = '1s'"] * is_impatient)

    def _enter(self, link: Link, entry: Entry) -> list[Any]:
        assert isinstance(link, PostgresLink)
        link.start()
        link.tag = entry.tag
        level = entry.isolation or self._usual_isolation
        link.beginning = late = LateBeginning(link, entry, level, self.tables.schema)
        row = late.enter()
        if not self._is_busy.is_set():
            self._is_busy.set()
        return row

    @functools.cached_property
    def _usual_isolation(self) -> str:
        """Repeatable read loses no update. An app that asks for more gets more."""
        return "serializable" if self.engines.isolation == "serializable" else "repeatable read"

    def _own_insert(self, table: Table) -> Insert:
        from sqlalchemy.dialects.postgresql import insert  # SQLite's users are spared 50 ms.

        return insert(table)

    def rows(self, connection: Connection, cache: dict[Any, Any] | None = None) -> PostgresRows:
        return PostgresRows(connection, cache)

    def restorer(self, rows: Rows) -> PostgresRestorer:
        return PostgresRestorer(rows)

    def tally(self, link: Link, tables: Collection[str]) -> PostgresTally:
        return PostgresTally(link.own, tables)

    def texts(self, parameter: str) -> TableValuedAlias:
        array = cast(cast(bindparam(parameter, type_=Text), Text), JSON)
        return func.json_array_elements_text(array).table_valued("value")

    def watch_uncounted(self, link: Link) -> Callable[[], bool]:
        connection = link.own
        tables = connection.scalar(_TABLES)  # A dropped table has no row left to join a lock to.
        return lambda: bool(connection.scalar(_UNCOUNTED)) or connection.scalar(_TABLES) < tables

    def roles(self, connection: Connection) -> Roles:
        return Roles(*connection.execute(_ROLES).one())

    def read_session(self, link: Link, sql: str, tables: Sequence[str]) -> Previewed:
        assert isinstance(link, PostgresLink)
        return previewed.read(link, self.catalog.open(link.own), sql, tables)

    def restore_session(self, link: Link, session: Previewed) -> bool:
        assert isinstance(link, PostgresLink)
        return previewed.restore(link, session)

    def own_role(self, connection: Connection) -> str:
        return str(connection.info[OWN_ROLE])

    @contextlib.contextmanager
    def acting_as(
        self, connection: Connection, role: str | None, search_path: str | None = None
    ) -> Iterator[None]:
        former = connection.execute(_ACTING).one()
        connection.execute(_ACT, {"role": role, "path": search_path or former.path})
        yield
        connection.execute(_ACT, former._asdict())

    def among(self, column: ColumnElement[Any], few: Select[Any]) -> ColumnElement[bool]:
        return column == any_(func.array(few.scalar_subquery()))

    def expect_lookups(self, connection: Connection) -> None:
        connection.execute(_LOOKUPS)

    def for_each(self, given: FromClause, key: Column[Any], few: Select[Any]) -> Select[Any]:
        found = few.correlate(given).lateral()
        return select(found.c[key.name]).select_from(given.join(found, true()))

    def finds(self, query: Select[Any], values: Mapping[str, Any]) -> bool:
        return bool(at_once.first_row(self, self._opening("read"), *numbered(query), values))

    def read_at_once(
        self, query: Select[Any], values: Mapping[str, Any]
    ) -> list[Mapping[Any, Any]]:
        return at_once.rows(self, self._opening("read"), query, values)

    def update_at_once(self, update: Update, values: Mapping[str, Any]) -> list[Mapping[Any, Any]]:
        """It changes nothing if it would break a unique index."""
        try:
            return at_once.rows(self, self._opening("undurable"), update, values)
        except Exception as error:
            if sqlstate(error) != "23505":
                raise
            return []

    def update_each(
        self, link: Link, update: Update, key: Sequence[str], rows: Sequence[Mapping[str, Any]]
    ) -> int:
        return at_once.update_each(link, update, key, rows)

    def kill(self, link: Link, tag: str) -> None:
        super().kill(link, tag)
        with contextlib.suppress(Unavailable), self.write() as connection:
            self.evict(connection, [tag])

    def evict(self, connection: Connection, tags: Iterable[str]) -> None:
        holders = _HOLDERS.format(keys=", ".join(str(lock_key(tag)) for tag in tags))
        # A backend may be ended by the role that it logged in as, whichever it has taken since.
        with connection.begin_nested() as as_login:
            connection.execute(text("SET LOCAL ROLE NONE"))
            ended = connection.execute(text(f"SELECT pid, pg_terminate_backend(pid) {holders}"))
            pids = ", ".join(str(row.pid) for row in ended)
            as_login.rollback()
        deadline = time.monotonic() + 5
        while pids and time.monotonic() < deadline:
            if not connection.scalar(text(f"SELECT count(*) FROM pg_locks WHERE pid IN ({pids})")):
                return
            time.sleep(0.005)

    def add_tag(self, link: Link, tag: str) -> bool:
        lock = f"SELECT pg_catalog.pg_try_advisory_xact_lock_shared({lock_key(tag)})::int"
        return bool(link.send(Query(lock))[0])

    def is_busy(self, connection: Connection, tag: str) -> bool:
        is_free = text(f"SELECT pg_try_advisory_xact_lock({lock_key(tag)})")
        return tag in self.calls() or not connection.scalar(is_free)

    def lock_name(self, connection: Connection, name: str) -> None:
        connection.execute(text(f"SELECT pg_catalog.pg_advisory_xact_lock({lock_key(name)})"))

    def calls(self) -> dict[str, float]:
        now = time.monotonic()
        return {
            tag: now - link.began if link.key else 0
            for link in tuple(self.handlers.in_use)
            if isinstance(link, PostgresLink) and (tag := link.tag) and link.open and not link.dead
        }

    def drop_suspect_links(self, lost: Link) -> None:
        if isinstance(lost, PostgresLink) and lost.is_outdated:
            self.handlers.retire_those_in_use()
        super().drop_suspect_links(lost)

    def is_reached_by(self, connection: Connection) -> bool | None:
        return None if connection.dialect.name == self.name else False

    def before_migration(self, connection: Connection) -> None:
        connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
        connection.execute(text(f"SELECT pg_advisory_xact_lock({lock_key('migrate')})"))
        # IF NOT EXISTS would ask for a privilege that the owner of a ready schema may lack.
        exists = text("SELECT count(*) FROM pg_namespace WHERE nspname = :name")
        if not connection.scalar(exists, {"name": self.tables.schema}):
            connection.execute(text(f"CREATE SCHEMA {self.tables.schema}"))

    def lock_tables(
        self, connection: Connection, names: Sequence[str], *, stops_reads: bool
    ) -> None:
        table_locks.take(connection, names, stops_reads=stops_reads)

    def left_clean(self) -> contextlib.AbstractContextManager[None]:
        return scratch.left_clean(self)

    def server(self) -> PostgresServer:
        return PostgresServer(self)

    def place(self, connection: Connection) -> str:
        query = "SELECT oid || datname FROM pg_database WHERE datname = current_database()"
        cluster = None  # Every cluster gives its first database the same oid.
        if connection.scalar(
            text("SELECT has_function_privilege('pg_control_system()', 'EXECUTE')")
        ):
            cluster = connection.scalar(text("SELECT system_identifier FROM pg_control_system()"))
        return f"{cluster} {connection.scalar(text(query))}"

    def folder(self, identity: str) -> Path:
        state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
        return Path(state) / "corral" / identity
