"""SQLite: one writer at a time, and a transaction that a watchdog can end safely."""

from __future__ import annotations

import contextlib
import sqlite3
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Insert, Table
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.orm import sessionmaker

from corral.db.database import Checks, Database
from corral.db.link import MARK, Link, Trouble
from corral.db.sqlite.turnstile import Turnstile
from corral.model.errors import InvalidInput
from corral.model.tables import Tables

_BUSY_TIMEOUT_MS = 30_000
_OUTAGES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_READONLY,
}


class SQLiteLink(Link):
    """Every call passes a mutex and the dead flag, which also interrupts a running statement.

    Without them, a rollback from another thread leaks writes, keeps the lock or crashes.
    """

    def __init__(self, raw: Any, like: Engine) -> None:
        super().__init__(raw, like)
        self.mutex = threading.RLock()
        raw.isolation_level = None
        if hasattr(raw, "autocommit"):
            raw.autocommit = True
        raw.set_progress_handler(lambda: self.dead, 20_000)
        raw.execute(f"PRAGMA busy_timeout = {_BUSY_TIMEOUT_MS}")

    def send(self, *statements: str) -> list[Any]:
        rows = [row for each in statements for row in self.raw.execute(each).fetchall()[:1]]
        return list(rows[-1]) if rows else []

    def in_transaction(self) -> bool:
        return bool(self.raw.in_transaction)

    def classify(self, error: BaseException) -> Trouble | None:
        return "outage" if getattr(error, "sqlite_errorcode", 0) & 0xFF in _OUTAGES else None

    def close(self) -> None:
        self.dead = True
        with self.mutex:
            with contextlib.suppress(sqlite3.Error):
                self.raw.set_progress_handler(None, 0)
                self.raw.execute("ROLLBACK")  # closing alone keeps the lock while a cursor lives
            super().close()


class SQLite(Database):
    tables = Tables(schema=None, prefix="corral_")
    one_writer = True
    BEGIN_READ = ("BEGIN",)
    BEGIN_WRITE = ("PRAGMA synchronous = FULL", "BEGIN IMMEDIATE")
    BEGIN_NOTE = ("PRAGMA synchronous = NORMAL", "BEGIN IMMEDIATE")

    def __init__(self, engine: Engine, sessions: sessionmaker[Any] | None) -> None:
        super().__init__(engine, sessions)
        self.path = _file(engine.url)
        self.turnstile = Turnstile(self.folder("") / "write.lock")

    @staticmethod
    def own_url(url: URL) -> URL:
        path = url.database if "uri" in url.query else str(_file(url))
        return url.set(drivername="sqlite", database=path)

    def _link(self, raw: Any) -> Link:
        return SQLiteLink(raw, self.engine)

    def insert(self, table: Table, *, unless: Iterable[str]) -> Insert:
        return insert(table).on_conflict_do_nothing(list(unless))

    def enter(
        self, isolation: str, timeout: float, tag: str, gates: Iterable[str], checks: Checks
    ) -> tuple[Link, bool, list[Any]]:
        link, _ = self.begin((*self.BEGIN_WRITE, MARK))
        sql, values = checks
        try:
            with link.guard():
                (row,) = link.raw.execute(f"SELECT {sql.replace('$', '?')}", values)
        except sqlite3.Error as error:
            self.release(link)
            raise self.unavailable(error) from None
        return link, True, list(row)

    def kill(self, link: Link, tag: str) -> None:
        link.close()
        link.let_go()

    def evict(self, connection: Connection, tags: Iterable[str]) -> None:
        """Whoever has the write lock knows that no handler has it."""

    def queue_for_writing(self) -> Callable[[], None]:
        return self.turnstile.enter()

    def place(self, connection: Connection) -> str:
        return str(self.path.stat().st_ino)

    def folder(self, identity: str) -> Path:
        return self.path.with_name(f"{self.path.name}-corral")

    def __str__(self) -> str:
        return f"sqlite:///{self.path}"

    def is_file(self, name: str) -> bool:
        return bool(name) and Path(name).resolve() == self.path

    def use_wal(self) -> None:
        """Lets the app read while a handler writes. The file remembers it."""
        link = self.connect()
        try:
            link.control("PRAGMA journal_mode = WAL")
        except sqlite3.Error as error:
            raise self.unavailable(error) from None
        finally:
            link.close()


def _file(url: URL) -> Path:
    name = (url.database or "").removeprefix("file:")
    if name in ("", ":memory:") or url.query.get("mode") == "memory":
        raise InvalidInput(
            "An in-memory SQLite database can't be shared with workers. "
            "Use a file, as in sqlite:///shop.db."
        )
    return Path(name).resolve()
