"""The one way to run handlers: in a transaction that ends with their receipt."""

from __future__ import annotations

import contextlib
import logging
import random
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

from sqlalchemy import Connection

from corral.db.link import Link, NoRow
from corral.engine import admission as narrowing
from corral.engine.activity import CRASHED, Abandoned, Shift, Spent, Watch
from corral.engine.session import open_session
from corral.model import limits
from corral.model.context import Context, Scope, scope
from corral.model.faults import Fault
from corral.model.options import Settings
from corral.store.claims import Claim, Fenced


class Redo(Exception):
    """Rolls back a shared transaction, to be made again in another way."""


class Transaction:
    def __init__(self, shift: Shift, claim: Claim, settings: Settings, link: Link) -> None:
        self._shift, self._claim, self._settings = shift, claim, settings
        self._clock = shift.app.clock
        self.link = link
        self.session = open_session(shift.db, link)
        self.watch = Watch(link, claim, settings.timeout, self._clock.ticks())
        run = claim.run
        self.scope = Scope(
            shift.app, self.session, run.id, run.task, run.depth, shift.clock, settings.dry_run
        )
        self.calls = 0
        self.failed: BaseException | None = None

    def begin_call(self, call: Hashable) -> None:
        """What fails or times out from now on is charged to `call`."""
        self.watch.began, self.watch.call = self._clock.ticks(), call

    def call(
        self, fn: Callable[..., Any], ctx: Context, item: tuple[Any, ...], args: Mapping[str, Any]
    ) -> Any:
        spent = self._shift.spent
        self.calls += 1
        spent.calls += 1
        self.scope.item = ctx.iteration
        began = time.perf_counter()
        try:
            value = fn(ctx, *item, **args)
        finally:
            spent.seconds += time.perf_counter() - began
        if self._shift.station.after_call:
            self._shift.station.after_call()
        return value

    def commit(self, also: Callable[[Connection], None] | None = None, /, **receipt: Any) -> None:
        """`receipt` goes into the claimed row, and `also` writes what follows from it."""
        self.session.flush_strictly()
        connection, shift = self.link.connection, self._shift
        shift.spent.transactions = int(shift.spent.calls > 0)
        receipt |= shift.spent.added_to(self._claim.row)
        try:
            if also:
                self._claim.write(connection, **receipt)
                also(connection)
            else:
                self.link.before_commit(*self._claim.receipt(receipt))
            dry_run = self._settings.dry_run
            self.link.commit(connection.commit if dry_run else self.session.commit_truly)
        except NoRow:
            raise Fenced from None

    def run(self, body: Callable[[Transaction], None]) -> tuple[bool, str | None]:
        """Gives whether it committed, and what trouble the database made."""
        link, token = self.link, scope.set(self.scope)
        try:
            with self._shift.watching(self.watch):
                link.marked = True
                try:
                    body(self)
                except BaseException as error:
                    self.failed = error
                committed, link.marked = not link.open, False
        finally:
            scope.reset(token)
        with contextlib.suppress(Exception):
            self.session.retire()
        link.end()  # which also shows whether the connection was lost behind a handler's error
        trouble: str | None = link.trouble
        if trouble == "outage" and getattr(link.raw, "closed", False):
            trouble = "lost"
        self._shift.db.release(link)
        return committed, trouble


def transact(
    shift: Shift, claim: Claim, settings: Settings, body: Callable[[Transaction], None]
) -> Fault | None:
    """Runs `body`, which ends with `commit`. Gives its fault, or None once it has committed.

    Conflicts and lost connections are not the handler's faults, so it is called again for them.
    """
    if claim.row.crashes >= limits.CRASHES:
        return CRASHED
    db, credits, gate = shift.db, shift.station.credits, narrowing.gate_of(claim.run)
    conflicts = losses = 0
    with shift.quarantine(claim):
        while True:
            link = narrowing.enter(db, claim, settings, credits, conflicts, shift.stopping.is_set)
            transaction = Transaction(shift, claim, settings, link)
            committed, trouble = transaction.run(body)
            error = transaction.failed
            if committed:
                _note_commit(shift, claim, error)
                credits.add(gate, transaction.calls, settings)
                return None
            assert error is not None
            if isinstance(error, Fenced | Abandoned) or (isinstance(error, Redo) and not trouble):
                raise error
            fault = Fault.of(error, db.scrub, transaction.watch.call)
            if trouble == "outage":
                raise db.unavailable(error)
            if trouble == "conflict":
                conflicts += 1
                credits.add(gate, -narrowing.COST * transaction.calls, settings)
                if conflicts == limits.CONFLICTS:
                    return _gave_up(fault, _CONFLICTED)
                time.sleep(random.uniform(0, min(0.002 * (2 ** (conflicts - 1) - 1), 0.25)))
            elif trouble == "lost":
                losses += 1
                _outwait(shift, claim)
                if losses == limits.LOST_CONNECTIONS:
                    return _gave_up(fault, _LOST)
            else:
                return fault


@contextlib.contextmanager
def receipt_alone(shift: Shift, claim: Claim, **receipt: Any) -> Iterator[Connection]:
    """A receipt with no handler's work: it records a failure."""
    with shift.db.write() as connection:
        claim.write(connection, **shift.spent.added_to(claim.row), **receipt)
        yield connection
    _note_commit(shift, claim, None)


def _note_commit(shift: Shift, claim: Claim, late_error: BaseException | None) -> None:
    claim.committed()
    shift.spent = Spent()
    if late_error:
        error = Fault.of(late_error, shift.db.scrub).error
        shift.log(
            logging.ERROR, claim.run, f"a hook failed after the commit, which stands: {error}"
        )


def _outwait(shift: Shift, claim: Claim) -> None:
    """Learns whether a lost transaction committed, or was ended by a cancel."""
    time.sleep(0.1)  # a cancel ends the transaction first, and locks the row next
    with shift.db.write() as connection:
        if claim.stands(connection):  # or the tag may be a new owner's by now
            shift.db.evict(connection, [claim.tag])
        if not claim.stands(connection, wait=True):
            raise Fenced


def _gave_up(fault: Fault, why: str) -> Fault:
    return Fault(f"{why} The last error was {fault.error}", fault.traceback, fault.call)


_CONFLICTED = (
    f"It conflicted with other writers {limits.CONFLICTS} times in a row. For a row that the app "
    'writes all the time, use isolation="read committed" and lock it with with_for_update.'
)
_LOST = f"It lost its connection {limits.LOST_CONNECTIONS} times in a row to a running database."
