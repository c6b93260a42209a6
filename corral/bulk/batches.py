"""Works through a lane's range, in transactions of one item or, with `database_only`, of many.

A shared transaction must give what one transaction for each item would. While handlers touch only
their own item, rows are loaded and flushed together. Once one reaches further, the lane turns
careful: it loads, calls and flushes item by item. A failure rolls the transaction back, and it is
made again without that item, so no savepoints are needed.
"""

from __future__ import annotations

import functools
import itertools
import json
import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from corral.api.tasks import Definition
from corral.bulk.dry_run import Rehearsal
from corral.bulk.items import GONE, MappedRows, Values
from corral.engine import admission as narrowing
from corral.engine.activity import Abandoned, Shift
from corral.engine.baton import Baton
from corral.engine.transaction import Redo, Transaction, receipt_alone, transact
from corral.model.context import Context
from corral.model.faults import Fault
from corral.model.options import Settings
from corral.store.claims import Claim
from corral.store.pages import Page

_TRANSACTION_SECONDS = 0.5
_QUICK_CALL_SECONDS = 0.002
_SHARED_TRIES = 2
_LOGGED_FAILURES = 20


@dataclass
class Batches:
    shift: Shift
    claim: Claim
    definition: Definition
    settings: Settings
    items: Values | MappedRows
    page: Page
    due: datetime
    baton: Baton

    def __post_init__(self) -> None:
        self._lane, self._known = self.claim.row, self.shift.known
        self._size = self.settings.commit_every
        self._careful = bool(self._lane.careful) or self.items.entwined
        self._alone: set[int] = set()

    def work(self) -> None:
        """Returns when the range or the shift has ended, or a failure needs a look at the run."""
        lane, known = self._lane, self._known
        for call in list(known):
            if isinstance(call, range) and call.start < lane.end and lane.next < call.stop:
                self._alone.update(call)  # their flush timed out, and one of them is the cause
            elif call not in range(lane.next, lane.end):
                del known[call]
        for index, error in self.page.errors.items():
            if lane.next <= self.page.first + int(index) < lane.end:
                known[self.page.first + int(index)] = Fault(error)
        single = self.settings.commit_every == 1 and not self.settings.interval
        takes_turns = single and lane.seconds < lane.calls * _QUICK_CALL_SECONDS
        while lane.next < lane.end and (lane.next in known or self._has_time()):
            if takes_turns and not self.baton.pace():
                continue
            done = lane.next - lane.done - lane.skipped
            self._attempt(self._next_batch())
            set_back = lane.next - lane.done - lane.skipped > done
            if set_back and (self.settings.in_order or self.settings.max_failures is not None):
                return

    def _has_time(self) -> bool:
        """An item with an interval has taken its slot, and would lose its place if it were left."""
        return not (self.shift.stopping.is_set() if self.settings.interval else self.shift.over)

    def _next_batch(self) -> range:
        first, size = self._lane.next, self._size
        if self.claim.suspect or self._lane.careful is None or first in self._alone:
            size = 1
        elif self._careful and not self.shift.db.one_writer and not self.settings.in_order:
            # It may conflict, so it risks no more repeats than the run can afford.
            credit = self.shift.station.credits.of(narrowing.gate_of(self.claim.run))
            size = size if credit < 0 else min(size, 1 + credit // narrowing.COST)
        end = min(first + size, self._lane.end)
        stops = [each for each in self._alone if each > first]
        if self._careful or self.settings.in_order or self.settings.max_failures is not None:
            stops += [each + 1 for each in self._known if isinstance(each, int)]
        return range(first, min([end, *stops]))

    def _attempt(self, batch: range) -> None:
        known = self._known
        if all(position in known for position in batch):
            receipt, setbacks = self._receipt(batch, 0)
            with receipt_alone(self.shift, self.claim, **receipt) as connection:
                self._add_setbacks(setbacks, connection)
            return self._passed(batch)
        try:
            body = functools.partial(self._body, batch, itertools.count())
            fault = transact(self.shift, self.claim, self.settings, body)
        except Redo:
            return None
        if fault is None:
            self._size = min(2 * self._size, self.settings.commit_every)
            self._passed(range(batch.start, self._lane.next))
        elif len(batch) == 1:
            known[batch.start] = fault
        elif isinstance(fault.call, int) and fault.raised:
            known[fault.call] = fault
        else:  # the flush or the commit failed, and no one item is known to be the cause
            self._size = max(1, len(batch) // 4)
        return None

    def _body(self, batch: range, tries: Iterator[int], transaction: Transaction) -> None:
        if next(tries) >= _SHARED_TRIES and len(batch) > 1:  # the app keeps writing its rows
            self._size = max(1, len(batch) // 4)
            raise Redo
        transaction.link.shared = len(batch) > 1
        transaction.begin_call(batch if len(batch) > 1 else batch.start)
        rehearsal = Rehearsal(self.shift.db, transaction) if self.settings.dry_run else None
        todo = [position for position in batch if position not in self._known]
        args = self.definition.signature.read(self.claim.run.args)
        together = len(batch) > 1 and not self._careful
        loaded = self.items.many(transaction.session, self.page, todo) if together else None
        if loaded is None:
            end, skipped = self._one_by_one(transaction, todo, args)
        else:
            end, skipped = self._together(transaction, todo, loaded, args)
        if len(batch) > 1:
            transaction.begin_call(batch)
        transaction.session.flush_strictly(last=True)
        receipt, setbacks = self._receipt(range(batch.start, end or batch.stop), skipped)
        if self.settings.commit_every > 1 and (self._careful or transaction.calls):
            receipt["careful"] = self._careful
        if rehearsal:
            receipt["changes"] = rehearsal.undo(self._lane.changes)
        also = functools.partial(self._add_setbacks, setbacks) if setbacks else None
        transaction.commit(also, **receipt)

    def _one_by_one(
        self, transaction: Transaction, todo: Sequence[int], args: dict[str, Any]
    ) -> tuple[int | None, int]:
        """Gives the position at which time ran out, if it did, and how many rows were gone."""
        session, link, skipped = transaction.session, transaction.link, 0
        ends = time.monotonic() + _TRANSACTION_SECONDS
        for position in todo:
            if position != todo[0] and time.monotonic() > ends:
                return position, skipped
            transaction.begin_call(position)
            item = self.items.one(session, self.page, position)
            if item is GONE:
                skipped += 1
                continue
            statements, session.reached = link.statements, False
            self._call(transaction, position, item, args)
            self._careful |= session.reached or link.statements != statements
            if link.entangled:
                self._alone.add(position)
                raise Redo
            if link.shared:
                session.flush_strictly(last=True)
                session.expunge_all()
        return None, skipped

    def _together(
        self, transaction: Transaction, todo: Sequence[int], loaded: list[Any], args: dict[str, Any]
    ) -> tuple[int | None, int]:
        session, link = transaction.session, transaction.link
        watch, known = transaction.watch, self._known
        statements, session.reached = link.statements, False
        ends, end = watch.began + _TRANSACTION_SECONDS, None
        skipped, failures = 0, len(known)
        for position, item in zip(todo, loaded, strict=True):
            if item is GONE:
                skipped += 1
                continue
            transaction.begin_call(position)
            if watch.began > ends and transaction.calls:
                end = position
                break
            fault = None
            try:
                self._call(transaction, position, item, args)
            except Abandoned:
                raise
            except BaseException as error:
                fault = Fault.of(error, self.shift.db.scrub)
            if session.reached or link.statements != statements or link.dead:
                self._careful = True
                raise Redo
            if fault:
                known[position] = fault
                if self.settings.in_order or self.settings.max_failures is not None:
                    break
        if len(known) > failures:
            raise Redo
        return end, skipped

    def _call(
        self, transaction: Transaction, position: int, item: Any, args: dict[str, Any]
    ) -> None:
        run, attempt = self.claim.run, self._lane.attempt + 1
        ctx = Context(transaction.session, run.id, attempt, position + 1, run.total, self.due)
        transaction.call(self.definition.fn, ctx, (item,), args)

    def _receipt(self, batch: range, skipped: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        lane, now = self._lane, self.shift.clock.now()
        setbacks = [
            self._setback(position, fault, now)
            for position, fault in self._known.items()
            if isinstance(position, int) and position in batch
        ]
        receipt = {"next": batch.stop, "done": lane.done + len(batch) - skipped - len(setbacks)}
        if skipped or setbacks:
            receipt["skipped"] = lane.skipped + skipped
            receipt["failed"] = lane.failed + sum(each["due"] is None for each in setbacks)
        if self.settings.interval:
            receipt["ended_at"] = now
        return receipt, setbacks

    def _setback(self, position: int, fault: Fault, now: datetime) -> dict[str, Any]:
        index, attempt = position - self.page.first, self._lane.attempt + 1
        wait = fault.wait(attempt, self.settings.retries)
        return {
            "run_id": self.claim.run.id,
            "position": position,
            "due": None if wait is None else now + timedelta(seconds=wait),
            "attempt": attempt,
            "line": self.page.lines[index] if self.page.lines else None,
            "item": json.dumps(self.page.items[index]),
            "error": self.shift.db.scrub(fault.error),
            "traceback": fault.traceback,
        }

    def _add_setbacks(self, setbacks: list[dict[str, Any]], connection: Connection) -> None:
        connection.execute(self.shift.db.tables.setbacks.insert(), setbacks)

    def _passed(self, batch: range) -> None:
        level = logging.WARNING if self._lane.failed <= _LOGGED_FAILURES else logging.DEBUG
        for call in list(self._known):
            if isinstance(call, range) and call.stop <= batch.stop:
                del self._known[call]
            elif isinstance(call, int) and call in batch:
                error = self.shift.db.scrub(self._known.pop(call).error)
                self.shift.log(level, self.claim.run, error, call + 1)
