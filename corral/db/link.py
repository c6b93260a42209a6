"""A link: one connection that Corral has opened, and whose transactions only Corral ends.

Corral's own SQL uses `own`. The app's code is lent a connection with the app's listeners, on which
commit only sets a savepoint, so that a handler's work can't commit without its receipt.
"""

from __future__ import annotations

import contextlib
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeVar

from sqlalchemy import Connection, Update
from sqlalchemy.exc import DBAPIError
from sqlalchemy.pool import ConnectionPoolEntry

from corral.db.guard import GuardedConnection
from corral.db.internals.engines import Checkout, Engines
from corral.db.state import Ended, TransactionState
from corral.model import timing

R = TypeVar("R")

SAVEPOINT = "SAVEPOINT corral_handler"


class NoRow(Exception):
    """An UPDATE on which the commit depends found no row."""


class Postponement:
    """Lets one-row writes wait until another statement needs them. This kind lets none wait."""

    def __init__(self) -> None:
        self.is_on = False
        """Whether the app's next writes may wait, and be said to have found one row each."""
        self.around_send: Callable[[], contextlib.AbstractContextManager[object]] = (
            contextlib.nullcontext
        )
        self.has_failed = False
        """Whether one has failed or found another number of rows, so that the app was misled."""

    def send(self) -> None:
        """Sends those that wait."""

    def discard(self) -> None:
        """Forgets those that wait, whose transaction or savepoint is about to be rolled back."""


class DeferredCheck(Protocol):
    def __call__(self, *, then_defers: bool = True) -> None:
        """Does what was left for the commit. Without `then_defers`, nothing more is left for it."""


class Link(TransactionState, ABC):
    def __init__(self, record: ConnectionPoolEntry, engines: Engines) -> None:
        super().__init__()
        self._record = record
        self.engines = engines
        self.raw: Any = record.dbapi_connection
        self.native = record.driver_connection
        self.through = engines.through
        self.own = engines.own(GuardedConnection(self, for_app=False))
        self._wants_recheck = False
        self.on_end: list[Callable[[], None]] = []
        self.waiting_since: float | None = None
        """When the driver's call that is under way began. The watching threads read it."""
        self.cancelled_at = -math.inf
        """When its statement was last cancelled to unblock the app."""
        self.hand_over: Callable[[Callable[[], Any]], Any] | None = None
        """Set while an async handler runs. It moves a blocking call off the event loop."""
        self._lent: tuple[Checkout, Connection] | None = None
        self._ending = threading.Lock()

    @abstractmethod
    def _send(self, statements: Sequence[str]) -> list[Any]:
        """Runs `statements`, and gives the first row of the one that is a query."""

    @abstractmethod
    def classify(self, error: BaseException) -> Literal["conflict", "lost"] | None:
        """Whether a driver's error is a conflict or a lost connection, and so nobody's fault."""

    @abstractmethod
    def is_outage(self, error: BaseException) -> bool:
        """Whether an error in Corral's own SQL shows that the database can't be used just now."""

    @abstractmethod
    def interrupt(self) -> None:
        """Ends the link's statement and transaction, from any thread, with no other connection."""

    @property
    def was_cancelled(self) -> bool:
        """A cancel may arrive late, and so stop a statement of the next transaction."""
        return time.monotonic() - self.cancelled_at < timing.LATE_CANCEL

    def _send_commit(self) -> None:
        self.send("COMMIT")

    def _roll_back(self) -> None:
        if self.in_transaction():
            self.send("ROLLBACK")

    def _make_as_new(self) -> None:
        """Takes back what the app's code has set on the connection, or else marks it as used up."""

    def locks(self) -> list[tuple[str, Any]]:
        """Queries, with their parameters, that lock the rows that the app's code last wrote."""
        return []

    def resume_own_role(self) -> None:
        """Leaves a role that the app's code has taken, which may not write Corral's tables."""

    def in_own_role(self) -> contextlib.AbstractContextManager[None]:
        """As `resume_own_role`, for the length of a block."""
        return contextlib.nullcontext()

    def check_snapshot(self) -> None:
        """Raises a conflict if the transaction may have seen a table as empty that is not."""

    def call(self, work: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
        if self.hand_over:
            result: R = self.hand_over(lambda: self.call_here(work, *args, **kwargs))
            return result
        return self.call_here(work, *args, **kwargs)

    def call_here(self, work: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
        if self.dead:
            raise Ended("This call timed out or was cancelled, and can't use the database.")
        outer, self.waiting_since = self.waiting_since, time.monotonic()
        try:
            return work(*args, **kwargs)
        except Exception as error:  # noted, in case the handler swallows it
            self.error = error
            self.trouble = self.classify(error) or self.trouble
            raise
        finally:
            self.waiting_since = outer and time.monotonic()

    def send(self, *statements: str) -> list[Any]:
        """Runs Corral's own `statements`, in as few round trips as the driver allows."""
        self.beginning.use()
        return self.call(self._send, statements)

    def begin(self, statements: Sequence[str]) -> list[Any]:
        self.start()
        return self.send(*statements)

    def lend(self) -> Connection:
        """The app's connection for this transaction, as if it came fresh from the app's pool."""
        if self._lent is None:
            checkout = Checkout(GuardedConnection(self, for_app=True), dict(self._record.info))
            self.setting_up = True
            if self.engines.hears_checkout:
                self._check_out(checkout)
            self._first_info = dict(checkout.info)
            self._lent = checkout, self.engines.like_app(checkout)
            self.setting_up = False
        return self._lent[1]

    def checkpoint(self) -> Callable[[], None]:
        """Gives a function that puts the role and the deferred constraints as they are now."""
        return lambda: None

    def postponement(self) -> Postponement:
        return Postponement()

    def deferred_check(self) -> DeferredCheck | None:
        """None if only a commit can check the deferred constraints."""
        return None

    def forget_settings(self) -> bool:
        """Takes back what the app's code has set, within the transaction. False if it can't."""
        return False

    def begin_part(self) -> None:
        """Lets a savepoint stand in for a new transaction, and lends the app a new connection."""
        assert self._lent is not None
        checkout, former = self._lent
        self.guarded = False
        former.close()
        checkout.info.clear()
        checkout.info.update(self._first_info)
        self.setting_up = True
        self._lent = checkout, self.engines.like_app(checkout)
        self.setting_up = self.shared = self.entangled = False
        self.error, self.at_commit, self.sent, self.before_sql = None, None, set(), []

    def _check_out(self, checkout: Checkout) -> None:
        self.engines.fire_checkout(checkout)
        self.set_savepoint()

    def set_savepoint(self) -> None:
        if self.beginning.is_unused:
            return
        self.announce(SAVEPOINT)
        self.send(f"RELEASE {SAVEPOINT}", SAVEPOINT)

    def return_to_savepoint(self) -> None:
        self.announce(f"ROLLBACK TO {SAVEPOINT}")
        self.beginning.note(None)
        self.send(f"ROLLBACK TO {SAVEPOINT}")

    def hold_back(self, table: str, sql: str, values: dict[str, Any]) -> bool:
        """Takes the app's UPDATE of one row, to be sent by the commit. False if it won't."""
        return False

    def before_commit(self, update: Update, values: Mapping[str, Any]) -> None:
        """Runs `update` by the time of the commit, which is refused if it finds no row."""
        if not self.own.execute(update, values).rowcount:
            raise NoRow

    def commit(self, through: Callable[[], None] | None = None, *, recheck: bool = False) -> None:
        """Commits. `through` is a commit of SQLAlchemy's, whose hooks then fire at the true one.

        `recheck` asks for `checked`, which is filled only where that costs no round trip.
        """
        self.committing, self._wants_recheck = True, recheck
        if through:
            through()
        if self.open:
            self.commit_now()

    @contextlib.contextmanager
    def as_sqlalchemy(self) -> Iterator[None]:
        """Wraps an error of the driver's in the class that SQLAlchemy would give it."""
        dialect = self.own.dialect
        try:
            yield
        except dialect.loaded_dbapi.Error as error:
            base, is_lost = dialect.loaded_dbapi.Error, self.trouble == "lost"
            raise DBAPIError.instance(
                None, None, error, base, connection_invalidated=is_lost, dialect=dialect
            ) from error

    def commit_now(self) -> None:
        if self.error is not None:
            raise self.error
        if self.at_commit:
            self.at_commit()
        self._send_commit()
        self.open = False

    def end(self) -> bool:
        """Rolls back whatever is open. False if the connection is of no further use."""
        self.guarded, self.hand_over = False, None
        lent, self._lent = self._lent, None
        try:
            self.beginning.end()
            if self.dead or self.trouble == "lost":
                return False
            self.own.rollback()
            if lent:
                lent[1].close()
            self._roll_back()
            self.open = False
            if lent and self.engines.hears_checkin:
                self.call(self.through, self._check_in, lent[0])
            if lent and not self.used_up:
                self._make_as_new()
            return not (self.used_up or self.own.invalidated)
        except Exception:
            return False
        finally:
            self.generation += 1
            self.let_go()

    def _check_in(self, checkout: Checkout) -> None:
        self.engines.fire_checkin(self.raw, checkout)
        self.raw.rollback()

    def let_go(self) -> None:
        """Runs `on_end` once, though a stuck thread and its watchdog may both call this."""
        with self._ending:
            while self.on_end:
                self.on_end.pop()()

    def close(self) -> None:
        self.dead = True
        with contextlib.suppress(Exception):
            self.engines.through(self._record.close)
