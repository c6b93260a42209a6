"""Calls a bulk run's handler for each item.

A shared transaction must give what one transaction for each item would. While handlers touch only
their own item, rows are loaded and flushed together. Once one reaches further, the lane turns
careful: it loads, calls and flushes item by item.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Executable

from corral.bulk.executor import Applied, Batch, Executor
from corral.bulk.items import GONE, MappedRows, Values, source_of
from corral.engine import contention
from corral.engine.activity import Abandoned
from corral.engine.transaction import Redo, Transaction
from corral.model.errors import InvalidInput
from corral.model.pages import Page
from corral.model.rows import LaneRow
from corral.sources import iterables, selects

_TRANSACTION_SECONDS = 0.5


class HandlerExecutor(Executor):
    def pages(self, transaction: Transaction) -> Iterator[Page]:
        definition = self.definition
        source = source_of(definition, self.run.args)
        if isinstance(source, Executable):
            item_type, recheck = definition.signature.item_type, self.settings.recheck
            return selects.pages(source, transaction.session, item_type, definition.name, recheck)
        return iterables.paged(source, definition.signature.item_type, definition.name)

    def prepare(self, page: Page, lane: LaneRow) -> None:
        if self.settings.dry_run and not self.settings.database_only:
            raise InvalidInput(
                f"{self.run.task} is no longer database_only, so its dry run has ended."
            )
        self._items: Values | MappedRows = (
            Values(self.definition)
            if page.key_types is None
            else MappedRows(self.definition, self.run, self.settings)
        )
        self._careful = lane.sharing == "careful" or self._items.entwined

    def next_size(self, lane: LaneRow) -> int:
        if lane.sharing is None:  # The first item shows what kind of handler it is.
            return 1
        if self._careful and not self.activity.db.one_writer and not self.settings.in_order:
            # It may conflict, so it risks no more repeats than the run can afford.
            credit = self.activity.worker.contention.of(self.run.id).credit
            return self.size if credit < 0 else min(self.size, 1 + credit // contention.COST)
        return self.size

    def apply(self, transaction: Transaction, batch: Batch) -> Applied:
        applied, session, shared = Applied(), transaction.session, transaction.link.shared
        args = self.definition.signature.read(self.run.args)
        together = shared and not self._careful
        loaded = self._items.many(session, batch.page, batch.positions) if together else None
        if loaded is None:
            self._one_by_one(transaction, batch, args, applied)
        else:
            self._together(transaction, batch, loaded, args, applied)
        if shared:
            transaction.begin_call(range(batch.positions[0], batch.positions[-1] + 1))
        session.flush_strictly(last=True)
        if self.settings.commit_every > 1 and (self._careful or transaction.calls):
            applied.columns["sharing"] = "careful" if self._careful else "together"
        return applied

    def _one_by_one(
        self, transaction: Transaction, batch: Batch, args: dict[str, Any], applied: Applied
    ) -> None:
        session, link = transaction.session, transaction.link
        ends = time.monotonic() + _TRANSACTION_SECONDS
        for position in batch.positions:
            if position != batch.positions[0] and time.monotonic() > ends:
                applied.end = position
                return
            transaction.begin_call(position)
            item = self._items.one(session, batch.page, position)
            if item is GONE:
                applied.skipped += 1
                continue
            statements, session.reached = link.statements, False
            self._call(transaction, batch, position, item, args, applied)
            self._careful |= session.reached or link.statements != statements
            if link.entangled:
                self.alone.add(position)
                raise Redo
            if link.shared:
                session.flush_strictly(last=True)
                session.expunge_all()

    def _together(
        self,
        transaction: Transaction,
        batch: Batch,
        loaded: list[Any],
        args: dict[str, Any],
        applied: Applied,
    ) -> None:
        session, link, watch = transaction.session, transaction.link, transaction.watch
        statements, session.reached = link.statements, False
        ends, raised = watch.began + _TRANSACTION_SECONDS, []
        for position, item in zip(batch.positions, loaded, strict=True):
            if item is GONE:
                applied.skipped += 1
                continue
            transaction.begin_call(position)
            if watch.began > ends and transaction.calls:
                applied.end = position
                break
            try:
                self._call(transaction, batch, position, item, args, applied)
            except Abandoned:
                raise
            except BaseException:
                raised.append(position)
            if session.reached or link.statements != statements or link.dead:
                self._careful = True
                raise Redo
            if raised and batch.stops_at_failure:
                break
        if raised:
            self.alone.update(raised)
            raise Redo

    def _call(
        self,
        transaction: Transaction,
        batch: Batch,
        position: int,
        item: Any,
        args: dict[str, Any],
        applied: Applied,
    ) -> None:
        value = transaction.call(self.definition, position + 1, batch.due, (item,), args)
        if self.settings.keep_results:
            applied.results[position] = self.definition.signature.result.store(value)
