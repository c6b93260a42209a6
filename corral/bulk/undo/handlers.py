"""Calls the handler of an undoable run, and records what each item changes."""

from __future__ import annotations

from typing import Any

from corral.bulk.executor import Applied, Batch
from corral.bulk.handlers import HandlerExecutor
from corral.bulk.undo.items import Untraceable
from corral.bulk.undo.recording import Recording
from corral.engine.activity import Activity
from corral.engine.transaction import Redo, Transaction
from corral.model.rows import RunRow
from corral.model.ways import Way


class UndoableHandlerExecutor(HandlerExecutor):
    def __init__(self, activity: Activity, run: RunRow) -> None:
        super().__init__(activity, run)
        self._recording = Recording(self)

    def apply(self, transaction: Transaction, batch: Batch) -> Applied:
        self._shares_flush = True
        try:
            with self._recording.watching(transaction) as self._recorder:
                return super().apply(transaction, batch)
        except Untraceable:
            self._slow_down(Way.FLUSH_EACH, "rows that the undo can't trace to their items")
            raise Redo from None

    def _one(
        self, transaction: Transaction, batch: Batch, position: int, item: Any, applied: Applied
    ) -> None:
        self._shares_flush = False
        self._recorder.begin_item(batch.page.items[position - batch.page.first])
        super()._one(transaction, batch, position, item, applied)

    def _call(
        self, transaction: Transaction, batch: Batch, position: int, item: Any, applied: Applied
    ) -> None:
        if self._shares_flush:
            self._recorder.begin_call(batch.page.items[position - batch.page.first], item)
        super()._call(transaction, batch, position, item, applied)
        self._recorder.end_call()
