"""Calls the handler of an undoable run with `batch`, and records what each list changes."""

from __future__ import annotations

from typing import Any

from corral.bulk.executor import Applied, Batch
from corral.bulk.list_calls import ListExecutor
from corral.bulk.undo.recording import Recording
from corral.engine.activity import Activity
from corral.engine.transaction import Transaction
from corral.model.pages import page_of
from corral.model.rows import RunRow


class UndoableListExecutor(ListExecutor):
    def __init__(self, activity: Activity, run: RunRow) -> None:
        super().__init__(activity, run)
        self._recording = Recording(self)

    def apply(self, transaction: Transaction, batch: Batch) -> Applied:
        with self._recording.watching(transaction) as self._recorder:
            self._recorder.begin_item(_name(batch.positions))  # A hook may write during the load.
            return super().apply(transaction, batch)

    def _call(
        self, transaction: Transaction, batch: Batch, positions: list[int], items: list[Any]
    ) -> Any:
        pages = (page_of(batch.pages, position) for position in positions)
        stored = [page.items[at - page.first] for page, at in zip(pages, positions, strict=True)]
        name = _name(positions) if stored[1:] else stored[0]
        self._recorder.begin_list(name, stored, items, transaction.db.catalog.open(transaction.own))
        return super()._call(transaction, batch, positions, items)


def _name(positions: list[int]) -> str:
    return f"items {positions[0] + 1:,} to {positions[-1] + 1:,}"
