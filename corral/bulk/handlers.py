"""Calls a bulk run's handler for each item.

A shared transaction must give what one transaction for each item would. A lane starts in the
quickest of three ways, and moves down for good once the rules in sharing.py are in doubt:

    together    the items are loaded with one statement, and flushed at once
    in turn     each item is loaded, called and flushed, in an emptied session; an item that may
                have left something in the transaction is its last
    alone       each item has a transaction
"""

from __future__ import annotations

from typing import Any

from corral.bulk.calling import CallingExecutor
from corral.bulk.executor import Applied, Batch
from corral.bulk.items import GONE
from corral.db.catalog import Schema
from corral.db.internals import hooks
from corral.engine import sharing
from corral.engine.activity import Abandoned
from corral.engine.sizer import Rule
from corral.engine.transaction import Redo, Transaction
from corral.engine.turns import Turns
from corral.model import timing
from corral.model.faults import CallId
from corral.model.pages import Page
from corral.model.rows import LaneRow
from corral.tasks import carrying

TOGETHER, IN_TURN, ALONE = "together", "in turn", "alone"


class HandlerExecutor(CallingExecutor):
    def prepare(self, page: Page, lane: LaneRow) -> None:
        super().prepare(page, lane)
        self._way = lane.sharing or TOGETHER

    def size_rule(self, lane: LaneRow) -> Rule:
        if lane.sharing is None or self._way == ALONE:
            return Rule.ONE  # The first item shows what the handler does.
        # In a dry run, a conflict repeats all the parts, however small each of them is.
        is_free = self.activity.db.one_writer or self.settings.in_order or self.settings.dry_run
        return Rule.FULL if is_free else Rule.GROWING

    def apply(self, transaction: Transaction, batch: Batch) -> Applied:
        applied, link = Applied(), transaction.link
        if not link.shared:
            self._one(transaction, batch, batch.positions[0], applied)
        else:
            transaction.session.connection()
            schema = self.activity.db.catalog.open(transaction.own)
            if sharing.obstacle(transaction.session, schema, link.sent):
                self._way = ALONE
                raise Redo
            loaded = self._load_ahead(transaction, batch, schema) if self._way == TOGETHER else None
            if loaded is None:
                self._in_turn(transaction, batch, schema, applied)
            else:
                self._together(transaction, batch, schema, loaded, applied)
        if self.settings.commit_every > 1:
            applied.columns["sharing"] = self._way
        return applied

    def _one(self, transaction: Transaction, batch: Batch, position: int, applied: Applied) -> None:
        session, link = transaction.session, transaction.link
        item = self._items.one(session, batch.page, position)
        if item is GONE:
            applied.skipped += 1
            return
        statements, session.reached = link.statements, False
        self._call(transaction, batch, position, item, applied)
        if self._way == TOGETHER and (session.reached or link.statements != statements):
            self._way = IN_TURN
        if link.entangled:
            self.alone.add(position)
            raise Redo
        session.flush_strictly(last=True)

    def _in_turn(
        self, transaction: Transaction, batch: Batch, schema: Schema, applied: Applied
    ) -> None:
        turns = Turns(transaction)
        for position, following in zip(batch.positions, [*batch.positions[1:], None], strict=True):
            transaction.begin_call(CallId.at(position))
            self._one(transaction, batch, position, applied)
            if following is not None and turns.next():
                applied.end = following
                return

    def _load_ahead(
        self, transaction: Transaction, batch: Batch, schema: Schema
    ) -> list[Any] | None:
        session, link = transaction.session, transaction.link
        tables = self._items.tables(session)
        if tables is None or not sharing.may_load_ahead(session, schema, tables):
            self._way = IN_TURN
            return None
        link.sent.clear()
        info, session.reached = session.info.copy(), False
        loaded = self._items.many(session, batch.page, batch.positions)
        if session.reached or session.info != info:
            raise self._slow_down()
        if link.sent and not sharing.loaded_independently(schema, link.sent):
            raise self._slow_down()
        return loaded

    def _together(
        self,
        transaction: Transaction,
        batch: Batch,
        schema: Schema,
        loaded: list[Any],
        applied: Applied,
    ) -> None:
        session, link, watch = transaction.session, transaction.link, transaction.watch
        settings, context, statements = (
            hooks.settings(session),
            carrying.Snapshot(),
            link.statements,
        )
        infos = session.info, session.connection().info
        at_first, session.reached = tuple(info.copy() for info in infos), False
        ends, raised = watch.began + timing.SHARED_TRANSACTION, []
        for position, item in zip(batch.positions, loaded, strict=True):
            if item is GONE:
                applied.skipped += 1
                continue
            transaction.begin_call(CallId.at(position))
            if (watch.began > ends or link.give_way) and transaction.calls:
                applied.end = position
                break
            try:
                self._call(transaction, batch, position, item, applied)
            except Abandoned:
                raise
            except BaseException:
                raised.append(position)
            reached = session.reached or link.statements != statements or link.entangled
            if reached or link.dead or infos != at_first or context.is_outdated():
                raise self._slow_down()
            if raised and batch.stops_at_failure:
                break
        if raised:
            self.alone.update(raised)
            raise Redo
        if hooks.settings(session) != settings or not sharing.may_flush_together(session):
            raise self._slow_down()
        transaction.begin_call(CallId(batch.positions[0], batch.positions[-1] + 1))
        link.sent.clear()
        session.flush_strictly(last=True)
        missed = self._items.tables(session) if applied.skipped else None
        if not sharing.flushed_independently(schema, link.sent, missed or ()):
            raise self._slow_down()

    def _slow_down(self) -> Redo:
        self._way = IN_TURN
        return Redo()

    def _call(
        self, transaction: Transaction, batch: Batch, position: int, item: Any, applied: Applied
    ) -> None:
        args = self._arguments()
        value = transaction.call(self.definition, position + 1, batch.due, (item,), args)
        if self.settings.keep_results:
            applied.results[position] = self.definition.signature.result.store(value)
