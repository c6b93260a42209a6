"""A link to SQLite, whose transaction a watchdog can end safely."""

from __future__ import annotations

import contextlib
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal

from sqlalchemy.pool import ConnectionPoolEntry

from corral.db.blocking import directly
from corral.db.guard import refusal
from corral.db.internals.engines import Checkout, Engines, sqlite3_connection
from corral.db.link import SAVEPOINT, Link, R
from corral.model import timing

_OUTAGES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_READONLY,
}
_OUTLIVE_THE_TRANSACTION = {sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_DETACH}
_WRITES = {sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE}
_PRAGMAS_THAT_READ = ("table_", "index_", "foreign_key_list", "foreign_key_check")
NOTE_WRITE = "corral_note_write"
"""A function by which Corral's temporary triggers call the link's `on_write`."""


def is_locked(error: BaseException) -> bool:
    return _code(error) == sqlite3.SQLITE_BUSY


def _code(error: BaseException) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _announced(rows: Iterable[Any], announce: Callable[[], None]) -> Iterator[Any]:
    for row in rows:
        announce()
        yield row


class SQLiteLink(Link):
    """Every call passes a mutex and the dead flag, which also interrupts a running statement.

    Without them, a rollback from another thread leaks writes, keeps the lock or crashes.
    """

    def __init__(self, record: ConnectionPoolEntry, engines: Engines) -> None:
        # Even under aiosqlite, the standard library's connection is used, which needs no loop.
        self._mutex = threading.RLock()
        super().__init__(record, engines)
        self.through = directly
        self.raw = raw = sqlite3_connection(record.driver_connection)
        self._is_apps = False
        self._refused: str | None = None
        raw.commit()  # whatever the app's listeners for a new connection began
        raw.isolation_level = None
        if hasattr(raw, "autocommit"):
            raw.autocommit = True
        raw.set_progress_handler(lambda: self.dead, 20_000)
        raw.set_authorizer(self._authorize)
        raw.create_function(NOTE_WRITE, -1, lambda *values: self.on_write(*values))
        raw.execute(f"PRAGMA busy_timeout = {timing.SQLITE_BUSY * 1000}")

    def start(self) -> None:
        super().start()
        self.written: set[tuple[str | None, str | None]] = set()
        """The schema and name of each table that the app's newly compiled statements write."""
        self.needs_write_lock: Callable[[], None] | None = None
        """Set in a handler's transaction that began as a reader. It is called if a write fails."""
        self.on_write: Callable[..., None] = lambda *_: None
        self.before_execution: Callable[[], None] | None = None
        """It is called before each statement of the app's, and for each row of an `executemany`."""

    def _authorize(
        self, action: int, first: str | None, second: str | None, schema: str | None, _: object
    ) -> int:
        """SQLite asks this about each thing that a statement will do, as it compiles it."""
        if not self._is_apps:
            return sqlite3.SQLITE_OK
        if action == sqlite3.SQLITE_TRANSACTION:
            if first == "BEGIN":  # SQLAlchemy's manual has apps send it from a listener.
                return sqlite3.SQLITE_IGNORE
            self._refused = first
            return sqlite3.SQLITE_DENY
        if action in _WRITES:
            self.written.add((schema, first))
        sets = action == sqlite3.SQLITE_PRAGMA and second is not None
        sets = sets and not (first or "").lower().startswith(_PRAGMAS_THAT_READ)
        makes_temporary = action == sqlite3.SQLITE_INSERT and first == "sqlite_temp_master"
        if (sets and not self.setting_up) or makes_temporary or action in _OUTLIVE_THE_TRANSACTION:
            self.used_up = True
        return sqlite3.SQLITE_OK

    def call_here(self, work: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
        with self._mutex:
            return super().call_here(work, *args, **kwargs)

    def _send(self, statements: Sequence[str]) -> list[Any]:
        # The driver keeps compiled statements by their text, and the app must never be given these.
        found = [self.raw.execute(f"{each} -- corral").fetchall() for each in statements]
        return next((list(rows[0]) for rows in reversed(found) if rows), [])

    def cursor(self, *args: Any, **kwargs: Any) -> Any:
        return self.call_here(self.raw.cursor)

    def execute(self, cursor: Any, sql: Any, args: Any, options: Any, *, many: bool) -> None:
        if self.before_execution and many:
            args = (_announced(args[0], self.before_execution),)
        elif self.before_execution:
            self.before_execution()
        self._is_apps, self._refused = True, None
        try:
            (cursor.executemany if many else cursor.execute)(sql, *args, **options)
        except sqlite3.DatabaseError:
            if self._refused:
                raise refusal(self._refused) from None
            raise
        finally:
            self._is_apps = False

    def _check_out(self, checkout: Checkout) -> None:
        """Some pragmas do nothing inside a transaction, so the listeners run outside of one."""
        self.send("ROLLBACK")
        self.call(self.engines.fire_checkout, Checkout(self.raw, checkout.info))
        self.send(*self._opening, SAVEPOINT)

    def begin(self, statements: Sequence[str]) -> list[Any]:
        self._opening = [each for each in statements if each != SAVEPOINT]
        return super().begin(statements)

    def in_transaction(self) -> bool:
        return bool(self.raw.in_transaction)

    def classify(self, error: BaseException) -> Literal["conflict"] | None:
        """A file has no connection to lose, and its one writer has no conflicts.

        But a reader can't wait to become the writer, since its snapshot would be outdated.
        """
        if not (self.needs_write_lock and is_locked(error)):
            return None
        self.needs_write_lock()
        return "conflict"

    def is_outage(self, error: BaseException) -> bool:
        return _code(error) in _OUTAGES

    def interrupt(self) -> None:
        self.close()

    def close(self) -> None:
        self.dead = True
        with self._mutex:
            with contextlib.suppress(sqlite3.Error):
                self.raw.set_progress_handler(None, 0)
                self.raw.execute("ROLLBACK")  # Closing alone keeps the lock while a cursor lives.
            super().close()
