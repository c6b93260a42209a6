"""Calls a bulk run's handler for each item.

A shared transaction must give what one transaction for each item would. A lane starts in the
quickest way, and moves down once the rules for that way are in doubt:

    together    the items are loaded with one statement, and flushed at once
    in order    they are loaded at once, and each one's write is sent in its order, in a pipeline
    flush each  they are loaded at once, and each is called and flushed in an emptied session
    in turn     each item is loaded by itself too
    alone       each item has a transaction
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from corral.bulk import together
from corral.bulk.at_once import USES_SESSION, AtOnce
from corral.bulk.calling import CallingExecutor
from corral.bulk.executor import Applied, Batch
from corral.bulk.items import GONE
from corral.bulk.load_ahead import LoadAhead
from corral.db.internals import hooks
from corral.db.link import Postponement
from corral.engine import sharing
from corral.engine.separator import IS_DUE, Separator
from corral.engine.sizer import Rule
from corral.engine.transaction import Redo, Transaction
from corral.model.faults import CallId
from corral.model.pages import Page
from corral.model.rows import LaneRow
from corral.model.ways import Sharing, Slower, Way

_HARMLESS_LISTENERS = ("after_begin", "do_orm_execute")
_WERE_TOGETHER = Sharing().stored()


class HandlerExecutor(CallingExecutor):
    def prepare(self, page: Page, lane: LaneRow) -> None:
        super().prepare(page, lane)
        self._sharing = Sharing.read(lane.way) if lane.way else Sharing()
        self._has_called = lane.way is not None
        self._postponement, self._may_postpone = Postponement(), True

    def size_rule(self, lane: LaneRow) -> Rule:
        self._lane, until = lane, self._sharing.until
        if until is not None and _handled(lane) >= until:
            self._sharing = Sharing(setbacks=self._sharing.setbacks)
        if not self._has_called or self._sharing.way is Way.ALONE:
            return Rule.ONE  # The first item shows what the handler does.
        # Items that can be written together seldom conflict, and a dry run is one transaction.
        is_free = lane.way == _WERE_TOGETHER and self._sharing.way is Way.TOGETHER
        return Rule.FULL if is_free or self.settings.dry_run else Rule.GROWING

    def apply(self, transaction: Transaction, batch: Batch) -> Applied:
        applied, is_shared = Applied(), transaction.link.shared
        if is_shared:
            self._share(transaction, batch, applied)
        else:
            item = self._items.one(transaction.session, batch.page, batch.positions[0])
            self._one(transaction, batch, batch.positions[0], item, applied)
        self._has_called, taken = True, self._sharing
        if not is_shared and self.settings.commit_every == 1:
            is_asked = self.settings.database_only
            cause = "`commit_every=1`" if is_asked else "a handler that is not `database_only`"
            taken = Sharing(Way.ALONE, cause, until=0)
        if (is_shared or taken.cause) and taken.stored() != self._lane.way:
            applied.columns["way"] = taken.stored()
        return applied

    def _slow_down(self, way: Way, cause: str) -> None:
        """For good, unless the lane is only trying the way that it has."""
        if way > self._sharing.way:
            self._sharing = self._sharing._replace(way=way, cause=cause)

    def _set_back(self, way: Way, cause: str, items: int) -> None:
        """For so many items, and for four times as many after each further setback in a row."""
        setbacks = self._sharing.setbacks
        self._sharing = Sharing(
            way, cause, _handled(self._lane) + items * 4**setbacks, setbacks + 1
        )

    def _share(self, transaction: Transaction, batch: Batch, applied: Applied) -> None:
        separator = Separator(transaction)
        try:
            if separator.obstacle:
                raise Slower(Way.ALONE, separator.obstacle)
            if self._sharing.way is Way.IN_TURN:
                self._in_turn(transaction, batch, separator, None, applied)
            else:
                self._ahead(transaction, batch, separator, applied)
        except Slower as slower:
            if slower.is_setback:
                self._set_back(slower.way, slower.cause, len(batch.positions))
            else:
                self._slow_down(slower.way, slower.cause)
            raise Redo from None
        if self._sharing.until is None:
            self._sharing = self._sharing._replace(setbacks=0)
        if applied.end is not None:
            self.sizer.ended_early(applied.end - batch.positions[0])

    def _ahead(
        self, transaction: Transaction, batch: Batch, separator: Separator, applied: Applied
    ) -> None:
        schema = separator.schema
        ahead = LoadAhead(transaction, schema, self._items, batch)
        for event in hooks.listeners(transaction.session):
            if event not in _HARMLESS_LISTENERS:
                self._slow_down(Way.FLUSH_EACH, f"a listener for `{event}`")
        for table in sorted(ahead.tables):
            if not sharing.inert_table(schema, table):
                self._slow_down(Way.IN_ORDER, together.why_not_inert(schema, table))
        if ahead.others:
            self._slow_down(Way.IN_ORDER, f"a load that also reads `{min(ahead.others)}`")
        at_once = AtOnce(transaction, separator, ahead, batch, applied)
        if self._sharing.way is Way.TOGETHER:
            at_once.call_all(self._call, self.alone)
            return at_once.flush_together()
        with ahead.confirming():
            if self._sharing.way is Way.IN_ORDER:
                at_once.call_all(self._call, self.alone)
                with self.sizer.bounding(transaction.calls):
                    return at_once.flush_in_order()
            ahead.detach()
            with self._postponing(transaction, batch):
                return self._in_turn(transaction, batch, separator, ahead, applied)

    @contextlib.contextmanager
    def _postponing(self, transaction: Transaction, batch: Batch) -> Iterator[None]:
        """Lets the flushes' writes share a round trip, until that has once gone wrong."""
        if not self._may_postpone:
            yield
            return
        self._postponement = late = transaction.link.postponement()
        whole = CallId(batch.positions[0], batch.positions[-1] + 1)
        late.around_send = functools.partial(_charged_to, transaction, whole)
        try:
            yield
            late.send()
        except Exception:
            if not late.has_failed or transaction.link.trouble:
                raise
        finally:
            late.discard()
            self._postponement = Postponement()
        if late.has_failed:  # Sent at once, each write shows whose it is.
            self._may_postpone = False
            raise Redo

    def _one(
        self, transaction: Transaction, batch: Batch, position: int, item: Any, applied: Applied
    ) -> None:
        session, link = transaction.session, transaction.link
        if item is GONE:
            applied.skipped += 1
            return
        statements, session.reached = link.statements, False
        self._call(transaction, batch, position, item, applied)
        if session.reached or link.statements != statements:
            self._slow_down(Way.FLUSH_EACH, USES_SESSION)
        if link.entangled:
            self.alone.add(position)
            raise Redo
        self._postponement.is_on = link.shared
        try:
            session.flush_strictly(last=True)
        finally:
            self._postponement.is_on = False

    def _in_turn(
        self,
        transaction: Transaction,
        batch: Batch,
        separator: Separator,
        ahead: LoadAhead | None,
        applied: Applied,
    ) -> None:
        for at, position in enumerate(batch.positions):
            if at and (cause := separator.next()):
                applied.end = position
                if at == 1 and cause is not IS_DUE:
                    self._set_back(Way.ALONE, cause, 1)
                return
            transaction.begin_call(CallId.at(position))
            if ahead:
                ahead.attach(item := ahead.items[at])
            else:
                item = self._items.one(transaction.session, batch.page, position)
            self._one(transaction, batch, position, item, applied)

    def _call(
        self, transaction: Transaction, batch: Batch, position: int, item: Any, applied: Applied
    ) -> None:
        args = self._arguments()
        value = transaction.call(self.definition, position + 1, batch.due, (item,), args)
        if self.settings.keep_results:
            applied.results[position] = self.definition.signature.result.store(value)


@contextlib.contextmanager
def _charged_to(transaction: Transaction, calls: CallId) -> Iterator[None]:
    watch = transaction.watch
    former, watch.call = watch.call, calls
    try:
        yield
    finally:
        watch.call = former


def _handled(lane: LaneRow) -> int:
    return lane.done + lane.skipped + lane.failed
