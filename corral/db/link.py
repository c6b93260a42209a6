"""A connection whose transaction only Corral can end.

SQLAlchemy and the handler see the `Face` of a link. Through it, commit sets a savepoint and
rollback returns there, so that nothing a handler does can part its work from its receipt.
"""

from __future__ import annotations

import contextlib
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

from sqlalchemy import Connection, Engine, NullPool, Update

from corral.model.errors import InvalidInput

Trouble = Literal["conflict", "outage"]
Opening = Sequence[str] | Callable[["Link"], Sequence[str]]

MARK = "SAVEPOINT corral_handler"
_CONTROL = re.compile(
    r"(?>\s+|--[^\n]*\n|/\*.*?\*/)*+"
    r"(?:(ROLLBACK\s+(?:\w+\s+)?TO)|COMMIT|END|ROLLBACK|ABORT|BEGIN|PREPARE\s+TRANSACTION)\b",
    re.IGNORECASE | re.DOTALL,
)


class Ended(Exception):
    """The transaction is over, so nothing more can be done in it."""


class NoRow(Exception):
    """An UPDATE on which the commit depends found no row."""


class Link(ABC):
    def __init__(self, raw: Any, like: Engine) -> None:
        self.raw = raw
        self.mutex: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()
        self.dead = False
        self.statements = 0
        self._reset()
        self._faces = [Face(self)]
        engine = Engine(NullPool(self._only_face), like.dialect, like.url, hide_parameters=True)
        engine.update_execution_options(
            **{k: v for k, v in like.get_execution_options().items() if k != "isolation_level"}
        )
        self.connection: Connection = engine.connect()
        self._done = threading.Lock()
        self.on_end: list[Callable[[], None]] = []

    def _reset(self) -> None:
        self.open = False
        self.marked = False
        """A handler has the transaction."""
        self.shared = False
        """The mark covers several handlers' work, which none of them may roll back."""
        self.entangled = False
        """One of them tried."""
        self.error: Exception | None = None
        """The last SQL error that was not rolled back."""
        self.trouble: Trouble | None = None
        self._committing = False
        self._last: tuple[str, list[Any]] | None = None

    @abstractmethod
    def send(self, *statements: str) -> list[Any]:
        """Runs Corral's own `statements`, and gives the first row of the last that has rows."""

    @abstractmethod
    def in_transaction(self) -> bool: ...

    @abstractmethod
    def classify(self, error: BaseException) -> Trouble | None: ...

    def execute_many(self, cursor: Any, sql: str, rows: Any, **options: Any) -> None:
        cursor.executemany(sql, rows, **options)

    def before_commit(self, update: Update, values: Mapping[str, Any]) -> None:
        """Runs `update` by the time of the commit, which is refused if it finds no row."""
        if not self.connection.execute(update, values).rowcount:
            raise NoRow

    def executed(self, cursor: Any) -> None:  # noqa: B027 (only PostgreSQL needs to look)
        """Follows each statement of SQLAlchemy's."""

    def control(self, *statements: str) -> list[Any]:
        with self.guard():
            return self.send(*statements)

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """Surrounds each use of the driver, and notes its errors in case they are swallowed."""
        with self.mutex:
            if self.dead:
                raise Ended("This call timed out or was cancelled, and can't use the database.")
            try:
                yield
            except Exception as error:
                self.error = error
                self.trouble = self.classify(error) or self.trouble
                raise

    def begin(self, opening: Opening) -> list[Any]:
        self._reset()
        self.open = True
        return self.control(*(opening(self) if callable(opening) else opening))

    def mark(self) -> None:
        self.control(f"RELEASE {MARK}", MARK)

    def commit(self, through: Callable[[], None]) -> None:
        """Commits by way of SQLAlchemy's `through`, so that its hooks fire at the true commit."""
        self._committing = True
        through()
        if self.open:
            self._commit()

    def _commit(self) -> None:
        if self.error is not None:
            raise self.error
        self._send_commit()
        self.open = False

    def _send_commit(self) -> None:
        self.control("COMMIT")

    def end(self) -> bool:
        """Rolls back whatever is open. False if the connection is of no further use."""
        self.marked = False
        try:
            if not self.dead and self.trouble != "outage":
                self.connection.rollback()
                if self.in_transaction():
                    self.control("ROLLBACK")
                self.open = False
                return not (self.connection.closed or self.connection.invalidated)
        except Exception:
            self.dead = True
        finally:
            self.let_go()
        return False

    def let_go(self) -> None:
        """Runs `on_end` once, though a stuck thread and its watchdog may both call."""
        with self._done:
            while self.on_end:
                self.on_end.pop()()

    def close(self) -> None:
        with self.mutex, contextlib.suppress(Exception):
            self.dead = True
            self.raw.close()

    def _only_face(self) -> Any:
        if not self._faces:
            raise Ended("A handler has one connection, and can't open another through its session.")
        return self._faces.pop()


class Face:
    """A link as a DBAPI connection."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def cursor(self, *args: Any, **kwargs: Any) -> Cursor:
        with self._link.guard():
            return Cursor(self._link, self._link.raw.cursor(*args, **kwargs))

    def commit(self) -> None:
        link = self._link
        if link._committing and link.open:
            link._commit()
        elif link.marked and link.error is not None:
            raise link.error
        elif link.marked and not link.shared:
            link.mark()

    def rollback(self) -> None:
        link = self._link
        if not link.marked or not link.open or link._committing or link.dead:
            return
        if link.shared:
            link.entangled = True
        elif link.in_transaction():
            link.control(f"ROLLBACK TO {MARK}")
            link.error = None

    def close(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._link.raw, name)


class Cursor:
    __slots__ = ("_link", "_raw")

    def __init__(self, link: Link, raw: Any) -> None:
        self._link = link
        self._raw = raw

    def execute(self, sql: Any, *args: Any, **options: Any) -> Cursor:
        link = self._link
        with link.guard():
            undoes = self._admit(sql)
            self._raw.execute(sql, *args, **options)
            link.executed(self._raw)
            if undoes:
                link.error = None
        return self

    def executemany(self, sql: Any, rows: Any, **options: Any) -> None:
        with self._link.guard():
            self._admit(sql)
            self._link.execute_many(self._raw, sql, rows, **options)

    def _admit(self, sql: Any) -> bool:
        """Refuses what would run outside the transaction. True for a return to a savepoint."""
        link = self._link
        link.statements += 1
        if not (link.open and link.in_transaction()):
            raise link.error or Ended("The handler's transaction has ended.")
        control = _CONTROL.match(sql) if isinstance(sql, str) else None
        if control and not control[1]:
            raise InvalidInput(
                f"A handler can't run {control[0].strip()}: Corral ends its transaction. "
                "Use ctx.session.begin_nested() for a part that may be rolled back."
            )
        return control is not None

    def fetchone(self) -> Any:
        with self._link.guard():
            return self._raw.fetchone()

    def fetchmany(self, *size: int) -> Any:
        with self._link.guard():
            return self._raw.fetchmany(*size)

    def fetchall(self) -> Any:
        with self._link.guard():
            return self._raw.fetchall()

    def close(self) -> None:
        with self._link.mutex:
            if not self._link.dead:
                self._raw.close()

    def __iter__(self) -> Iterator[Any]:
        return iter(self.fetchone, None)

    def __enter__(self) -> Cursor:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._raw, name)
