"""The app's database, through connections of Corral's own."""

from __future__ import annotations

import contextlib
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, Insert, Table
from sqlalchemy.orm import Session, sessionmaker

from corral.db.link import Link, Opening
from corral.model.errors import Unavailable
from corral.model.tables import Tables
from corral.model.text import printable, without_passwords

_IDLE_LINKS = 20

Checks = tuple[str, Sequence[str | int]]
"""Columns for a SELECT, and the values of their $1, $2 and so on."""


class Database(ABC):
    """`engine` lends its settings and its way to connect. Its own pool is never used."""

    tables: Tables
    one_writer: bool
    BEGIN_READ: tuple[str, ...]
    BEGIN_WRITE: tuple[str, ...]
    BEGIN_NOTE: tuple[str, ...]

    def __init__(self, engine: Engine, sessions: sessionmaker[Any] | None) -> None:
        self.engine = engine
        self.sessions: sessionmaker[Session] = sessions or sessionmaker()
        self._idle: list[Link] = []
        self._inherited: list[Link] = []
        self._pid = os.getpid()
        self._connecting = threading.Lock()

    @abstractmethod
    def _link(self, raw: Any) -> Link: ...

    @abstractmethod
    def insert(self, table: Table, *, unless: Iterable[str]) -> Insert:
        """An INSERT that does nothing where a row has the same values in the `unless` columns."""

    @abstractmethod
    def enter(
        self, isolation: str, timeout: float, tag: str, gates: Iterable[str], checks: Checks
    ) -> tuple[Link, bool, list[Any]]:
        """Begins a handler's transaction, which `evict(tag)` can end.

        Gives the link, whether all `gates` were open, and the values of the SQL `checks`.
        """

    @abstractmethod
    def kill(self, link: Link, tag: str) -> None:
        """Ends a handler's transaction from another thread of its process."""

    @abstractmethod
    def place(self, connection: Connection) -> str:
        """Differs between this database and a copy of it."""

    @abstractmethod
    def folder(self, identity: str) -> Path:
        """Where the embedded server keeps its files."""

    @abstractmethod
    def evict(self, connection: Connection, tags: Iterable[str]) -> None:
        """Ends the handler transactions that bear `tags`, and waits until their locks are free."""

    def is_busy(self, connection: Connection, tag: str) -> bool:
        """Whether a handler's transaction that bears `tag` is open beside this writing one."""
        return False

    def queue_for_writing(self) -> Callable[[], None] | None:
        """Waits for the right to write, where there is one writer. Gives the way to return it."""
        return None

    def begin(self, opening: Opening, *, writes: bool = True) -> tuple[Link, list[Any]]:
        if self._pid != os.getpid():  # after a fork, even closing the parent's sockets harms it
            self._inherited += self._idle
            self._idle, self._pid = [], os.getpid()
        while True:
            try:
                link, fresh = self._idle.pop(), False
            except IndexError:
                link, fresh = self.connect(), True
            try:
                if writes and (leave := self.queue_for_writing()):
                    link.on_end.append(leave)
                return link, link.begin(opening)
            except BaseException as error:
                stale = link.trouble == "outage" and not fresh and not self.one_writer
                self.release(link)
                if not stale:
                    self._blame(link, error)
                    raise

    def release(self, link: Link) -> None:
        if link.end() and len(self._idle) < _IDLE_LINKS:
            self._idle.append(link)
        else:
            link.close()

    def read(self) -> contextlib.AbstractContextManager[Connection]:
        """One consistent view, which blocks no writer."""
        return self._transaction(self.BEGIN_READ, writes=False)

    def write(self) -> contextlib.AbstractContextManager[Connection]:
        return self._transaction(self.BEGIN_WRITE, writes=True)

    def note(self) -> contextlib.AbstractContextManager[Connection]:
        """A write that a power cut may undo, unless a later commit has made it durable."""
        return self._transaction(self.BEGIN_NOTE, writes=True)

    @contextlib.contextmanager
    def _transaction(self, begin: tuple[str, ...], *, writes: bool) -> Iterator[Connection]:
        link, _ = self.begin(begin, writes=writes)
        try:
            yield link.connection
            link.commit(link.connection.commit)
        except Exception as error:
            self._blame(link, error)
            raise
        finally:
            self.release(link)

    def _blame(self, link: Link, error: BaseException) -> None:
        if link.trouble == "outage":
            self.close()  # the idle connections are likely as dead
        if link.trouble:
            raise self.unavailable(link.error or error) from None

    def connect(self) -> Link:
        try:
            with self._connecting:  # the first connection sets up the dialect
                pooled = self.engine.pool.recreate().connect()
            pooled.detach()
            link = self._link(pooled.dbapi_connection)
        except self.engine.dialect.loaded_dbapi.Error as error:
            raise self.unavailable(error) from None
        vars(link)["_pooled"] = pooled  # which would close the connection when collected
        return link

    def close(self) -> None:
        with contextlib.suppress(IndexError):  # other threads take from the list too
            while True:
                self._idle.pop().close()

    def unavailable(self, error: BaseException) -> Unavailable:
        cause = " ".join(str(error).split())
        mend = (
            "If this thread has a write open, commit it first, or pass its session as session=."
            if "is locked" in cause
            else "Check its URL, and that it is running."
        )
        return Unavailable(self.scrub(f"The database {self} can't be used: {cause}. {mend}"))

    def scrub(self, text: str) -> str:
        """`text`, fit for logs, Temporal and storage."""
        url = self.engine.url
        known = [url.password, url.query.get("password"), os.environ.get("PGPASSWORD")]
        return printable(without_passwords(text, *(str(each) for each in known if each)))

    def __str__(self) -> str:
        return without_passwords(self.engine.url.render_as_string())
