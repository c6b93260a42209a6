"""Calls the handler for all of a batch's items in one session, and only then writes."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from sqlalchemy.exc import DBAPIError, IntegrityError

from corral.bulk import together
from corral.bulk.executor import Applied, Batch
from corral.bulk.items import GONE
from corral.bulk.load_ahead import LoadAhead
from corral.db import sql_text
from corral.db.internals import hooks
from corral.db.internals.ordered_flush import OrderedFlush
from corral.db.link import DeferredCheck
from corral.engine import sharing
from corral.engine.activity import Abandoned
from corral.engine.separator import Separator
from corral.engine.transaction import Redo, Transaction
from corral.model.faults import CallId
from corral.model.ways import Slower, Way

USES_SESSION = "a handler that sends SQL or looks objects up"


class AtOnce:
    def __init__(
        self,
        transaction: Transaction,
        separator: Separator,
        ahead: LoadAhead,
        batch: Batch,
        applied: Applied,
    ) -> None:
        self._transaction, self._separator, self._ahead = transaction, separator, ahead
        self._batch, self._applied = batch, applied
        self._flush = OrderedFlush(transaction.session)

    def call_all(
        self, call: Callable[[Transaction, Batch, int, Any, Applied], None], alone: set[int]
    ) -> None:
        """The items that raise are added to `alone`, and the transaction is made again."""
        transaction, separator = self._transaction, self._separator
        batch, applied = self._batch, self._applied
        session, link = transaction.session, transaction.link
        statements, raised, session.reached = link.statements, [], False
        for position, item in zip(batch.positions, self._ahead.items, strict=True):
            if item is GONE:
                applied.skipped += 1
                continue
            transaction.begin_call(CallId.at(position))
            if (link.give_way or time.monotonic() > separator.ends) and transaction.calls:
                applied.end = position
                break
            try:
                call(transaction, batch, position, item, applied)
            except Abandoned:
                raise
            except BaseException:
                raised.append(position)
            if session.reached or link.statements != statements or link.entangled or link.dead:
                raise _flush_each(USES_SESSION)
            if separator.has_new_values():
                raise _flush_each("a handler that sets a context variable or `session.info`")
            if raised and batch.stops_at_failure:
                break
            self._flush.after_call(item)
        if raised:
            alone.update(raised)
            raise Redo
        if cause := separator.changed_session():
            raise _flush_each(cause)
        for mapper in filter(hooks.has_flush_listeners, hooks.pending_mappers(session)):
            raise _flush_each(f"a listener on the class `{mapper.class_.__name__}`")
        transaction.begin_call(CallId(batch.positions[0], batch.positions[-1] + 1))

    def flush_together(self) -> None:
        schema, sent = self._separator.schema, self._transaction.link.sent
        try:
            if self._flush.plan_inserts():
                self._flush.send(apart=False)
            self._transaction.session.flush_strictly(last=True)
        except IntegrityError:  # In the items' order, it might have held.
            raise Slower(Way.IN_ORDER, "a constraint that has failed", is_setback=True) from None
        missed = self._ahead.tables if self._applied.skipped else ()
        if cause := together.why_order_matters(schema, sent, missed):
            raise Slower(Way.IN_ORDER, cause)
        if cause := self._separator.leftover():
            raise _flush_each(cause)

    def flush_in_order(self) -> None:
        """Each item is one statement, so a constraint that is not deferred follows each item."""
        link, schema = self._transaction.link, self._separator.schema
        if (tables := self._flush.plan()) is None:
            raise _flush_each(self._flush.obstacle)
        check, statements = self._early_check(tables), link.statements
        if check:
            check(then_defers=False)
        try:
            self._ahead.own += self._flush.send(apart=True)
        except DBAPIError:
            if (
                check and not link.trouble
            ):  # A trigger might have mended it later in the same statement.
                raise Slower(Way.FLUSH_EACH, "a deferred constraint", is_setback=True) from None
            raise
        if link.statements != statements + self._flush.statements:
            raise _flush_each("a default or a listener that sends SQL")
        if cause := self._separator.leftover():
            raise _flush_each(cause)
        if check:
            check()
        elif table := sharing.deferring(schema, link.sent):
            raise _flush_each(f"a deferred constraint on `{table}`")

    def _early_check(self, tables: set[str]) -> DeferredCheck | None:
        """None if nothing is deferred, or if a trigger could tell that it no longer is."""
        reached = self._separator.schema.reached(tables)
        if not any(each.defers for each in reached) or any(
            sql_text.may_catch(each.code) or any(its.is_deferred for its in each.triggers)
            for each in reached
        ):
            return None
        return self._transaction.link.deferred_check()


def _flush_each(cause: str) -> Slower:
    return Slower(Way.FLUSH_EACH, cause)
