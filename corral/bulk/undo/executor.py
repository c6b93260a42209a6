"""An undo as a bulk run. Its items are those of the original run, the last to commit first."""

from __future__ import annotations

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from corral.bulk import dry_run
from corral.bulk.executor import Applied, Batch, Executor
from corral.bulk.sizing import Sizing
from corral.bulk.undo import taking_back
from corral.bulk.undo.recording import Recording, record_of, wanted_by
from corral.db.rows.writes import Step
from corral.engine.activity import Activity
from corral.engine.transaction import Transaction
from corral.model.errors import RunNotFound
from corral.model.faults import Fault
from corral.model.pages import Page
from corral.model.rows import LaneRow, RunRow
from corral.store import changes, runs, undo

_ITEMS_IN_A_PAGE = 1000
_REMEMBERED_ROWS = 1000


class UndoExecutor(Executor):
    def __init__(self, activity: Activity, run: RunRow) -> None:
        super().__init__(activity, run)
        arguments = self.definition.signature.read(run.args)
        self._original, self._force = arguments["run"], arguments["force"]
        self._sizing = Sizing()
        self._remembered: str | None = None

    def pages(self, transaction: Transaction) -> Iterator[Page]:
        """Each of a page's `parts` is a record's `seq`, and then the places of its items."""
        transaction.link.resume_own_role()
        runs.get(self.activity.db, transaction.own, self._original)  # It may have been pruned.
        items: list[Any] = []
        parts = []
        for seq, record, undone in undo.newest_first(
            self.activity.db, transaction.own, self._original
        ):
            places = [at for at in reversed(range(len(record.items))) if at not in undone]
            items += [record.items[at] for at in places]
            parts.append([seq, *places])
            if len(items) >= _ITEMS_IN_A_PAGE:
                yield Page(items, parts=parts)
                items, parts = [], []
        if items:
            yield Page(items, parts=parts)

    def next_size(self, lane: LaneRow) -> int:
        """A dry run's transactions don't see each other's work, so it has as few as it can."""
        self._remembered = lane.sharing
        return self.size if self.settings.dry_run else min(self.size, self._sizing.size)

    def apply(self, transaction: Transaction, batch: Batch) -> Applied:
        transaction.session.connection()  # The app's listeners may set the tenant, or the role.
        transaction.count_call()
        db, link, owners = self.activity.db, transaction.link, _owners(batch)
        with link.in_own_role():
            records = undo.load(db, transaction.own, list(owners), lock=True)
        if len(records) < len(owners):
            raise RunNotFound(f"Run {self._original} was pruned, and its old values with it.")
        steps: list[Step] = []
        applied = Applied(skipped=len(batch.positions))
        for seq, (record, undone) in records.items():  # Another undo may have done some.
            owners[seq] = {at: owner for at, owner in owners[seq].items() if at not in undone}
            steps += taking_back.steps_of(record, owners[seq])
            applied.skipped -= len(owners[seq])
        with self._sizing.timing(len(batch.positions)):
            written = self._take_back(transaction, steps, applied)
        for seq, (_, undone) in records.items():
            undone.update(at for at, owner in owners[seq].items() if owner not in applied.failed)
        if not self.settings.dry_run:
            link.resume_own_role()
            undo.mark_undone(db, transaction.own, {seq: each[1] for seq, each in records.items()})
            page = batch.page
            items = {position: page.items[position - page.first] for position in batch.positions}
            if own := record_of(items, written):
                undo.add(db, transaction.own, self.run.id, own)
            if transaction.session.dispatch.before_commit:
                with Recording(db, self.run.id, self.settings).watching(transaction) as recorder:
                    recorder.begin_item("the commit")
        return applied

    def _take_back(
        self, transaction: Transaction, steps: list[Step], applied: Applied
    ) -> list[Step]:
        rows, is_dry = self.activity.db.rows(transaction.own), self.settings.dry_run
        assumed = undo.from_json(self._remembered or "[]") if is_dry else []
        recorded = wanted_by(self.settings.undoable)
        written, conflicts = taking_back.take_back(
            self.activity.db.restorer(rows), steps, recorded, self._force, assumed
        )
        applied.failed = {owner: Fault(f"Conflict: {why}") for owner, why in conflicts.items()}
        if is_dry:
            dry_run.show(transaction, taking_back.samples(rows.catalog, written, changes.SAMPLE))
            shared = taking_back.shared_rows(rows.catalog, assumed, written)
            applied.columns["sharing"] = undo.to_json(shared[-_REMEMBERED_ROWS:])
        return written


def _owners(batch: Batch) -> dict[int, dict[int, int]]:
    """For each record's `seq`, the position in the undo's list of each of its items in `batch`."""
    parts = batch.page.parts or []
    starts = [*itertools.accumulate((len(part) - 1 for part in parts), initial=batch.page.first)]
    owners: dict[int, dict[int, int]] = defaultdict(dict)
    for position in batch.positions:
        at = bisect.bisect_right(starts, position) - 1
        owners[parts[at][0]][parts[at][1 + position - starts[at]]] = position
    return owners
