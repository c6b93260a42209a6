"""SQLite: a file with one writer at a time."""

from __future__ import annotations

import contextlib
import dataclasses
import random
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Insert, Table, TableValuedAlias, bindparam, func
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.orm import sessionmaker
from sqlalchemy.pool import ConnectionPoolEntry

from corral.db.database import Access, Database, Entry
from corral.db.internals.engines import sqlite3_connection
from corral.db.link import SAVEPOINT, Link
from corral.db.rows.access import Rows
from corral.db.sqlite.catalog import SQLiteCatalog
from corral.db.sqlite.link import SQLiteLink, is_locked
from corral.db.sqlite.rows.access import SQLiteRows
from corral.db.sqlite.rows.counter import SQLiteTally
from corral.db.sqlite.rows.restoring import SQLiteRestorer
from corral.db.sqlite.server import SQLiteLibrary
from corral.db.sqlite.turnstile import Turnstile
from corral.model import timing
from corral.model.errors import InvalidInput
from corral.model.tables import Tables

_OPENINGS = {
    "read": ("BEGIN",),
    "write": ("PRAGMA synchronous = FULL", "BEGIN IMMEDIATE"),
    "undurable": ("PRAGMA synchronous = NORMAL", "BEGIN IMMEDIATE"),
}

_UNCOUNTED = """SELECT schema, name FROM pragma_table_list
                WHERE type = 'virtual' OR schema NOT IN ('main', 'temp')"""


class SQLite(Database):
    name = "sqlite"
    tables = Tables(name, schema=None, prefix="corral_")
    drivers = ("pysqlite", "aiosqlite")
    async_drivers = ("aiosqlite",)
    one_writer = True
    is_local = True

    def __init__(self, engine: Engine, sessions: sessionmaker[Any] | None) -> None:
        super().__init__(engine, sessions)
        self.catalog = SQLiteCatalog()
        self.path = _file(engine.url)
        self._turnstile = Turnstile(self.folder("") / "write.lock", Path(f"{self.path}-wal"))
        self._must_write: set[str] = set()
        """The tags of transactions that began as readers, and in which the app's code wrote."""

    @staticmethod
    def own_url(url: URL) -> URL:
        path = url.database if "uri" in url.query else str(_file(url))
        return url.set(drivername="sqlite", database=path)

    def _link(self, record: ConnectionPoolEntry) -> Link:
        return SQLiteLink(record, self.engines)

    def _opening(self, access: Access) -> Sequence[str]:
        return _OPENINGS[access]

    def enter(self, entry: Entry) -> tuple[Link, list[Any]]:
        if entry.tag in self._must_write:
            entry = dataclasses.replace(entry, writes=True)
        return super().enter(entry)

    def _enter(self, link: Link, entry: Entry) -> list[Any]:
        assert isinstance(link, SQLiteLink)
        link.begin((*_OPENINGS["write" if entry.writes else "read"], SAVEPOINT))
        self._must_write.discard(entry.tag)
        if entry.gate and self._turnstile.is_crowded:  # SQLite can't tell who waits just now.
            timer = threading.Timer(timing.SQLITE_SHORT_TURN, setattr, (link, "give_way", True))
            link.on_end.append(timer.cancel)
            timer.start()
        row = list(link.own.execute(entry.checks, entry.values).one())
        if not entry.writes:
            link.needs_write_lock = lambda: self._must_write.add(entry.tag)
        return row

    def _own_insert(self, table: Table) -> Insert:
        return insert(table)

    def rows(self, connection: Connection, cache: dict[Any, Any] | None = None) -> SQLiteRows:
        return SQLiteRows(connection, cache)

    def restorer(self, rows: Rows) -> SQLiteRestorer:
        return SQLiteRestorer(rows)

    def tally(self, link: Link, tables: Collection[str]) -> SQLiteTally:
        assert isinstance(link, SQLiteLink)
        return SQLiteTally(link, tables)

    def texts(self, parameter: str) -> TableValuedAlias:
        return func.json_each(bindparam(parameter)).table_valued("value")

    def watch_uncounted(self, link: Link) -> Callable[[], bool]:
        assert isinstance(link, SQLiteLink)
        version = self.catalog.version(link.own)

        def has_any() -> bool:
            others = {(schema, name) for schema, name in link.own.exec_driver_sql(_UNCOUNTED)}
            return bool(others & link.written) or self.catalog.version(link.own) != version

        return has_any

    def evict(self, connection: Connection, tags: Iterable[str]) -> None:
        """Whoever has the write lock knows that no handler has it."""

    def _wait_to_write(self) -> Callable[[], None]:
        return self._turnstile.enter()

    def has_writer(self) -> bool:
        return self._turnstile.taken()

    def is_reached_by(self, connection: Connection) -> bool:
        if connection.dialect.name != self.name:
            return False
        query = "SELECT file FROM pragma_database_list WHERE name = 'main'"
        file = connection.exec_driver_sql(query).scalar_one()
        return bool(file) and Path(file).resolve() == self.path

    def blocks_own_writes(self, connection: Connection) -> bool:
        return bool(sqlite3_connection(connection.connection.driver_connection).in_transaction)

    def check_exists(self) -> None:
        if not self.path.exists():
            raise InvalidInput(
                f"There is no database at {self.path}. Run this in the folder that has it, "
                "or make it with `corral migrate`."
            )

    def set_up(self) -> None:
        """Lets the app read while a handler writes. The file remembers it."""
        deadline = time.monotonic() + timing.SQLITE_BUSY
        with contextlib.closing(self.connect()) as link:
            while True:
                try:
                    link.send("PRAGMA journal_mode = WAL")
                    return
                except sqlite3.Error as error:
                    if not is_locked(error) or time.monotonic() > deadline:
                        raise self.unavailable(error) from None
                # The pragma reads before it writes, so SQLite does not wait for another writer.
                time.sleep(random.uniform(0.001, 0.005))

    def server(self) -> SQLiteLibrary:
        return SQLiteLibrary()

    def place(self, connection: Connection) -> str:
        return str(self.path.stat().st_ino)

    def folder(self, identity: str) -> Path:
        return self.path.with_name(f"{self.path.name}-corral")

    def __str__(self) -> str:
        return f"sqlite:///{self.path}"


def _file(url: URL) -> Path:
    name = (url.database or "").removeprefix("file:")
    if name in ("", ":memory:") or url.query.get("mode") == "memory":
        raise InvalidInput(
            "An in-memory SQLite database can't be shared with workers. "
            "Use a file, as in sqlite:///shop.db."
        )
    return Path(name).resolve()
