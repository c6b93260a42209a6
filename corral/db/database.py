"""The app's database, through connections of Corral's own. Each kind of database subclasses it."""

from __future__ import annotations

import contextlib
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Engine,
    Insert,
    Select,
    Table,
    TableValuedAlias,
    Update,
    make_url,
)
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import Session, sessionmaker
from sqlalchemy.pool import ConnectionPoolEntry

from corral.db.catalog import Catalog
from corral.db.internals.engines import Engines
from corral.db.link import Link
from corral.db.pool import Pool
from corral.db.rows.access import Rows
from corral.db.rows.restoring import Restorer
from corral.db.server import Server
from corral.model import limits
from corral.model.errors import InvalidInput, Unavailable
from corral.model.roles import Previewed, Roles
from corral.model.tables import Tables
from corral.model.text import printable, without_passwords

Access = Literal["read", "write", "undurable"]

_CONNECTION_PATIENCE = 3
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
    checked: Sequence[Any] | None = None
    """The row of the checks, if it was read a moment ago. A lazy entry may then send nothing."""


class GateClosed(Exception):
    """Another transaction has the gate or the rows that this one needs. It may try again."""


class Database(ABC):
    """`engine` lends its settings, its listeners and its way to connect, but never its pool."""

    tables: Tables
    catalog: Catalog
    name: str
    """The name of the database's dialect in SQLAlchemy."""
    drivers: tuple[str, ...]
    """The drivers that it works with. The first is used where only a URL is given."""
    async_drivers: tuple[str, ...]
    """Those of them that an async app can use."""
    one_writer = False
    """Whether only one transaction can write at a time."""
    is_local = False
    """Whether it is a file on this machine, so that the embedded Temporal server suits it."""

    def __init__(self, engine: Engine, sessions: sessionmaker[Any] | None) -> None:
        self.engine = engine
        self.sessions: sessionmaker[Session] = sessions or sessionmaker()
        self.async_sessions: Any = None
        """The app's `async_sessionmaker`, if it gave one."""
        self.engines = Engines(engine)
        self.bookkeeping = Pool(self.connect, limits.BOOKKEEPING_CONNECTIONS)
        self.handlers = Pool(self.connect, limits.SLOTS)
        self.built: dict[object, Any] = {}
        """What `caching.per_database` keeps."""
        self._connecting = threading.Lock()
        self._has_connected = False

    @staticmethod
    @abstractmethod
    def own_url(url: URL) -> URL:
        """`url` with the first of the drivers, for an Engine that Corral makes itself."""

    @abstractmethod
    def _link(self, record: ConnectionPoolEntry) -> Link: ...

    @abstractmethod
    def _opening(self, access: Access) -> Sequence[str]:
        """The statements that begin one of Corral's own transactions."""

    @abstractmethod
    def _enter(self, link: Link, entry: Entry) -> list[Any]: ...

    @abstractmethod
    def insert(self, table: Table, *, unless: Iterable[str]) -> Insert:
        """An INSERT that does nothing where a row has the same values in the `unless` columns."""

    @abstractmethod
    def rows(self, connection: Connection, cache: dict[Any, Any] | None = None) -> Rows:
        """The app's rows in the transaction of `connection`. `cache` keeps their tables' shapes."""

    @abstractmethod
    def restorer(self, rows: Rows) -> Restorer:
        """Records `rows`, and writes them back for an undo."""

    @abstractmethod
    def texts(self, parameter: str) -> TableValuedAlias:
        """A table with the column `value`, made of a parameter that is a JSON array of texts."""

    @abstractmethod
    def watch_uncounted(self, link: Link) -> Callable[[], bool]:
        """Gives a function that tells whether rows may since have changed that no counter sees."""

    def roles(self, connection: Connection) -> Roles:
        return Roles()

    def read_session(self, link: Link, sql: str, tables: Sequence[str]) -> Previewed:
        """What has decided the rows that a preview of `sql` has just read on `link`."""
        return Previewed(list(tables))

    def restore_session(self, link: Link, session: Previewed) -> bool:
        """Makes the transaction like the preview's. False if that takes a new connection."""
        return True

    def own_role(self, connection: Connection) -> str | None:
        """The role that one of Corral's connections had as it opened, whichever it has now."""
        return None

    def acting_as(
        self, connection: Connection, role: str | None, search_path: str | None = None
    ) -> contextlib.AbstractContextManager[None]:
        """Has the block's SQL run with that role, and with that search path if one is given."""
        return contextlib.nullcontext()

    def among(self, column: ColumnElement[Any], few: Select[Any]) -> ColumnElement[bool]:
        """`column IN (few)`, written so that the rows are looked up by that column."""
        return column.in_(few)

    def finds(self, query: Select[Any], values: Mapping[str, Any]) -> bool:
        """Whether a query of one whole number has a row. It is cheap enough to poll with."""
        with self.read() as connection:
            return connection.execute(query, values).first() is not None

    def update_at_once(self, update: Update, values: Mapping[str, Any]) -> list[Mapping[Any, Any]]:
        """Runs `update` as an undurable transaction of its own, and gives the changed rows."""
        with self.write(durable=False) as connection:
            return list(connection.execute(update, values).mappings())

    @abstractmethod
    def server(self) -> Server: ...

    @abstractmethod
    def place(self, connection: Connection) -> str:
        """A text that differs between this database and a copy of it."""

    @abstractmethod
    def folder(self, identity: str) -> Path:
        """Where the embedded server keeps its files."""

    @abstractmethod
    def is_reached_by(self, connection: Connection) -> bool | None:
        """Whether a caller's connection is on this database. None if only Corral's tables tell."""

    @abstractmethod
    def evict(self, connection: Connection, tags: Iterable[str]) -> None:
        """Ends the handlers' transactions that bear `tags`, and waits for their locks to go."""

    def is_busy(self, connection: Connection, tag: str) -> bool:
        """Whether a call that bears `tag` is under way here, or is in a transaction anywhere."""
        return False

    def calls(self) -> dict[str, float]:
        """The tags of this process's calls, and for how many seconds each has held a snapshot."""
        return {}

    def drop_suspect_links(self, lost: Link) -> None:
        """The other links may be as dead as the one that was lost, or their statements as stale."""
        self.handlers.close_idle()

    def has_writer(self) -> bool:
        """Whether a worker is writing now, where that keeps it from recording that it lives."""
        return False

    def blocks_own_writes(self, connection: Connection) -> bool:
        """Whether a caller's transaction may keep Corral's own connections from writing."""
        return False

    def check_exists(self) -> None:  # noqa: B027 (a server's database is never made by accident)
        """Refuses a database that connecting would make."""

    def left_clean(self) -> contextlib.AbstractContextManager[None]:
        """Takes back what a test stores during the block, where tests share the database."""
        return contextlib.nullcontext()

    def set_up(self) -> None:  # noqa: B027 (most databases need nothing)
        """Makes the database fit for Corral, at the first use."""

    def before_migration(self, connection: Connection) -> None:  # noqa: B027
        """Keeps other migrations out until the transaction ends, and makes room for the tables."""

    def _wait_to_write(self) -> Callable[[], None] | None:
        """Waits for the right to write, where there is one writer. Gives the way to return it."""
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
            with contextlib.ExitStack() as stack:
                if writes and (leave := self._wait_to_write()):
                    stack.callback(leave)
                link, is_new = self._take(pool)
                link.on_end.append(stack.pop_all().close)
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
            return pool.take(_CONNECTION_PATIENCE if pool is self.handlers else None)
        except Unavailable:  # The server may have no connection left but this process's idle ones.
            self.handlers.close_idle()
            self.bookkeeping.close_idle(keep=1)
            raise

    def _raise_if_outage(self, link: Link, error: BaseException) -> None:
        if link.trouble == "lost":
            self.close()  # The idle connections are likely to be as dead.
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
