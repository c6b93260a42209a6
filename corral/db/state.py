"""The state of a link's transaction, and what the guard around its driver may ask of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

R = TypeVar("R")

_KEPT_STATEMENTS = 1000


class Checked(NamedTuple):
    """The row of a transaction's checks, and the `time.monotonic` at which it was read."""

    row: list[Any]
    at: float


class Ended(Exception):
    """The transaction is over, so nothing more can be done in it."""


class Beginning:
    """When a transaction begins on the server. In this kind, it has begun at once."""

    is_unused = False
    """The handler has not yet sent a statement, and the server may have no transaction for it."""

    def use(self) -> None:
        """Comes before each statement, and makes sure that the transaction has begun."""

    def note(self, sql: str | None, args: Any = ()) -> None:
        """Is told of each statement. None stands for one that could not be sent again."""

    def before_call(self) -> None:
        """Comes when the app's hooks have set the transaction up, and a handler is next."""

    def idle(self) -> None:
        """Is called from another thread every second or so, while a call is under way."""

    def recheck(self) -> str | None:
        """A query for whether the gate is open, and for the row of the entry's checks."""

    def end(self) -> None:
        """Comes before the rollback. Afterwards, `idle` does nothing."""


_AT_ONCE = Beginning()


class TransactionState(ABC):
    """The thread that has taken the link from its pool owns each field that names no other."""

    raw: Any
    """The driver's connection, or SQLAlchemy's adapter of an async one."""
    native: Any = None
    """The async driver's own connection."""
    through: Callable[..., Any]
    """Calls a method of `raw` or of one of its cursors, and blocks until it is done."""

    def __init__(self) -> None:
        self.dead = False
        """The call timed out or was cancelled, so the link is unusable. Any thread may set it."""
        self.used_up = False
        """The app's code has changed the connection in a way that only closing it undoes."""
        self.generation = 0
        """Counts the transactions, so that a connection kept from an earlier one is refused."""
        self.statements = 0
        """How many statements the app's code has run."""
        self.start()
        self.open = False

    def start(self) -> None:
        self.open = True
        self.beginning = _AT_ONCE
        self.guarded = False
        """The app's code has the transaction, so its commits and rollbacks use a savepoint."""
        self.setting_up = False
        """The app's listeners are preparing the connection."""
        self.shared = False
        """The savepoint covers several handlers' work, which none of them may roll back."""
        self.holds_many = False
        """It holds the locks of several items that each have a savepoint, as in a dry run."""
        self.caller: Any = None
        """Names the call that is under way, where its last write may be sent during the next.

        If such a write fails, this names the call that made it.
        """
        self.entangled = False
        """A handler has tried to roll back while the savepoint was `shared`."""
        self.give_way = False
        """The app waits for this transaction, so it should end. A watching thread sets it."""
        self.committing = False
        self.checked: Checked | None = None
        """The row of the entry's checks, as it was just after the commit."""
        self.error: Exception | None = None
        """The last SQL error that was not rolled back."""
        self.trouble: Literal["conflict", "lost"] | None = None
        self.sent: set[str] = set()
        """The app's statements so far. A "?" stands for any that could not be kept."""
        self.before_sql: list[Callable[[str], None]] = []
        """Each is called with each of the app's statements, before that runs."""
        self.at_commit: Callable[[], None] | None = None
        """It runs just before the true commit, after all of the app's hooks that could write."""

    @property
    def can_give_way(self) -> bool:
        return self.shared or self.holds_many

    def note(self, sql: str) -> None:
        """Comes before each statement of the app's."""
        self.statements += 1
        self.sent.add(sql if len(self.sent) < _KEPT_STATEMENTS else "?")
        self.announce(sql)

    def announce(self, sql: str) -> None:
        for listener in self.before_sql:
            listener(sql)

    def prepare_for(self, sql: Any, args: Any, *, repeatable: bool = False) -> None:  # noqa: B027
        """Comes before each statement that goes through a cursor, Corral's own too."""

    def before_own(self, sql: str) -> None:  # noqa: B027 (only PostgreSQL needs to look)
        """Comes before each statement of Corral's that goes through SQLAlchemy."""

    @abstractmethod
    def call(self, work: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
        """Surrounds each use of the driver."""

    @abstractmethod
    def call_here(self, work: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
        """As `call`, for work that is quick enough to do on an event loop."""

    def fetch(self, cursor: Any, method: str, *size: int) -> Any:
        return self.call(getattr(cursor, method), *size)

    @abstractmethod
    def in_transaction(self) -> bool: ...

    @abstractmethod
    def set_savepoint(self) -> None: ...

    @abstractmethod
    def return_to_savepoint(self) -> None: ...

    @abstractmethod
    def commit_now(self) -> None: ...

    @abstractmethod
    def cursor(self, *args: Any, **kwargs: Any) -> Any:
        """A cursor of the driver's, for the arguments with which SQLAlchemy asks for one."""

    @abstractmethod
    def execute(self, cursor: Any, sql: Any, args: Any, options: Any, *, many: bool) -> None:
        """Runs a statement of the app's. The database itself must refuse to commit for it."""
