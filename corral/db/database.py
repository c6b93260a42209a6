"""The app's database, through connections of Corral's own. Each kind of database subclasses it."""

from __future__ import annotations

import contextlib
import os
import random
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    Select,
    Update,
    make_url,
)
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import Session, sessionmaker
from sqlalchemy.pool import ConnectionPoolEntry

from corral.db.dialect import Dialect
from corral.db.internals.engines import Engines
from corral.db.link import Link
from corral.db.pool import Pool
from corral.db.state import Checked
from corral.model import limits, timing
from corral.model.errors import InvalidInput, Unavailable
from corral.model.text import printable, without_passwords

Access = Literal["read", "write", "undurable"]

_WRONG_LOOP = (
    "Corral opens its connections on an event loop of its own, where the Engine's creator does not "
    "work. Have the creator make one connector for each loop, as docs/connections.md shows."
)

impatient: ContextVar[bool] = ContextVar("corral_impatient", default=False)
"""While it is set, Corral's own writes raise `Unavailable` rather than wait long for a row."""


@dataclass(frozen=True)
class Entry:
    """What a handler's transaction needs in order to begin."""

    isolation: str | None
    timeout: float
    tag: str
    """The name by which `evict` finds the transaction."""
    checks: Select[Any]
    """A query of whole numbers that is run first, with `values`. `enter` gives its row."""
    values: Mapping[str, Any]
    writes: bool = True
    gate: str | None = None
    """A lock that is shared with the run's other transactions, unless `alone` is set."""
    alone: bool = False
    rows: Sequence[tuple[str, Any]] = ()
    """Statements of an earlier try. The rows that they wrote are locked beforehand."""
    is_lazy: bool = False
    """It may begin only at its first statement, if the first of the checks is still the same."""
    checked: Checked | None = None
    """If the checks were read a moment ago, a lazy entry need not read them again."""


class GateClosed(Exception):
    """Another transaction has the gate or the rows that this one needs. It may try again."""

    @staticmethod
    def pause(waited: float) -> float:
        """The seconds until the next try, for a transaction that has `waited` so long."""
        return random.uniform(0.001, 0.003 + min(waited / 4, 0.05))


class Database(Dialect):
    """It uses the settings, listeners and connection arguments of `engine`, but not its pool."""

    def __init__(self, engine: Engine, sessions: sessionmaker[Any] | None) -> None:
        self.engine = engine
        self.sessions: sessionmaker[Session] = sessions or sessionmaker()
        self.async_sessions: Any = None
        """The app's `async_sessionmaker`, if it gave one."""
        self.engines = Engines(engine)
        self.bookkeeping = Pool(self.connect, limits.BOOKKEEPING_CONNECTIONS)
        self.handlers = Pool(self.connect, limits.SLOTS, limits.HIGH_SLOTS)
        self.built: dict[object, Any] = {}
        """What `caching.per_database` keeps."""
        self._connecting = threading.Lock()
        self._has_connected = False

    @abstractmethod
    def _link(self, record: ConnectionPoolEntry) -> Link: ...

    @abstractmethod
    def _opening(self, access: Access) -> Sequence[str]:
        """The statements that begin one of Corral's own transactions."""

    @abstractmethod
    def _enter(self, link: Link, entry: Entry) -> list[Any]: ...

    def finds(self, query: Select[Any], values: Mapping[str, Any]) -> bool:
        """Whether a query of one whole number has a row. It is cheap enough to poll with."""
        with self.read() as connection:
            return connection.execute(query, values).first() is not None

    def update_at_once(self, update: Update, values: Mapping[str, Any]) -> list[Mapping[Any, Any]]:
        """Runs `update` as an undurable transaction of its own, and gives the changed rows."""
        with self.write(durable=False) as connection:
            return list(connection.execute(update, values).mappings())

    def read_at_once(
        self, query: Select[Any], values: Mapping[str, Any]
    ) -> list[Mapping[Any, Any]]:
        """Runs `query` as a transaction of its own, and gives its rows in any order."""
        with self.read() as connection:
            return list(connection.execute(query, values).mappings())

    def update_each(
        self, link: Link, update: Update, key: Sequence[str], rows: Sequence[Mapping[str, Any]]
    ) -> int:
        """Runs `update` with each of `rows`, and gives the number of rows that it found.

        `update` matches each column in `key`, the first of them unique, to the value `its_<name>`.
        """
        return link.own.execute(update, rows).rowcount

    def drop_suspect_links(self, lost: Link) -> None:
        """Closes the other links, which whatever broke `lost` may have broken too."""
        self.handlers.close_idle()

    def _wait_to_write(self) -> Callable[[], None] | None:
        """Waits for the right to write, where there is one writer. Gives a function to free it."""
        return None

    def read(self) -> contextlib.AbstractContextManager[Connection]:
        """One consistent view, which blocks no writer."""
        return self._transaction("read")

    def write(self, *, durable: bool = True) -> contextlib.AbstractContextManager[Connection]:
        """A power cut may undo a write that is not `durable`, until a durable one follows it."""
        return self._transaction("write" if durable else "undurable")

    @contextlib.contextmanager
    def _transaction(self, access: Access) -> Iterator[Connection]:
        opening = self._opening(access)
        link, _ = self._begin(self.bookkeeping, access != "read", lambda link: link.begin(opening))
        try:
            yield link.own
            link.commit()
        except Exception as error:
            self._raise_if_outage(link, error)
            raise
        finally:
            self.bookkeeping.give_back(link)

    def on_a_link(self, run: Callable[[Any], list[Any]]) -> list[Any]:
        """Gives what `run` does with one of Corral's own links. It is repeated on a stale one."""
        link, row = self._begin(self.bookkeeping, False, run)
        self.bookkeeping.give_back(link)
        return row

    def enter(self, entry: Entry) -> tuple[Link, list[Any]]:
        """Begins a handler's transaction. Gives its link, and the row of the entry's checks."""
        return self._begin(self.handlers, entry.writes, lambda link: self._enter(link, entry))

    def _begin(
        self, pool: Pool, writes: bool, begin: Callable[[Link], list[Any]]
    ) -> tuple[Link, list[Any]]:
        while True:
            leave = self._wait_to_write() if writes else None
            try:
                link, is_new = self._take(pool)
            except BaseException:
                if leave:
                    leave()
                raise
            if leave:
                link.on_end.append(leave)
            try:
                return link, begin(link)
            except BaseException as error:
                went_stale = link.trouble == "lost" and not is_new
                try:
                    if not (went_stale or isinstance(error, GateClosed)):
                        self._raise_if_outage(link, error)
                finally:
                    pool.give_back(link)
                if not went_stale:
                    raise

    def _take(self, pool: Pool) -> tuple[Link, bool]:
        try:
            return pool.take(timing.CONNECTION_PATIENCE if pool is self.handlers else None)
        except Unavailable:  # This process's idle connections may be what fills the server.
            self.handlers.close_idle()
            self.bookkeeping.close_idle(keep=1)
            raise

    def _raise_if_outage(self, link: Link, error: BaseException) -> None:
        if link.trouble == "lost":
            self.close()  # The idle connections are probably lost too.
        if link.trouble or (link.error and link.is_outage(link.error)):
            raise self.unavailable(link.error or error) from None

    def kill(self, link: Link, tag: str) -> None:
        """Ends a handler's transaction from another thread of its process."""
        link.interrupt()
        link.let_go()
        self.handlers.forget(link)

    def connect(self) -> Link:
        try:
            # The first connection sets up the dialect, which no other may use meanwhile.
            with contextlib.nullcontext() if self._has_connected else self._connecting:
                record = self.engines.connect()
            self._has_connected = True
            return self._link(record)
        except Exception as error:
            if self._is_drivers(error):
                raise self.unavailable(error) from None
            if self.engine.dialect.is_async and "loop" in repr(error).lower():
                raise InvalidInput(self.scrub(f"{_WRONG_LOOP} It raised: {error}")) from error
            raise

    def _is_drivers(self, error: Exception) -> bool:
        from_asyncpg = type(error).__module__.startswith("asyncpg")
        return from_asyncpg or isinstance(error, self.engine.dialect.loaded_dbapi.Error | OSError)

    def close(self) -> None:
        self.bookkeeping.close_idle()
        self.handlers.close_idle()

    def unavailable(self, error: BaseException) -> Unavailable:
        cause = " ".join(str(error).split())
        mend = "Check its URL, and that it is running."
        if "is locked" in cause:
            mend = (
                "If this thread has a write open, commit it first, or pass its session as session=."
            )
        elif "lock timeout" in cause:
            mend = "Another transaction is still open, perhaps one that has steered the run."
        return Unavailable(self.scrub(f"The database {self} can't be used: {cause}. {mend}"))

    def scrub(self, text: str) -> str:
        """`text`, fit for logs, Temporal and storage."""
        url = self.engine.url
        known = [url.password, url.query.get("password"), os.environ.get("PGPASSWORD")]
        return printable(without_passwords(text, *(str(each) for each in known if each)))

    def __str__(self) -> str:
        return masked(self.engine.url)


def masked(url: URL | str) -> str:
    """`url` without its password, which may hold a slash that `without_passwords` stops at."""
    with contextlib.suppress(ArgumentError, ValueError):
        if make_url(url).password:
            url = make_url(url).render_as_string()
    return without_passwords(str(url))
