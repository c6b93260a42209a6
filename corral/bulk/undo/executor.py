"""An undo as a bulk run. Its items are those of the original run, the last to commit first."""

from __future__ import annotations

import bisect
import itertools
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import Connection

from corral.bulk.dry_run.listing import show
from corral.bulk.executor import Applied, Batch, Executor
from corral.bulk.undo import fingerprints, samples
from corral.bulk.undo.changes import Conflict
from corral.bulk.undo.items import record_of
from corral.bulk.undo.plan import follows
from corral.bulk.undo.recording import Recording, wanted_by
from corral.bulk.undo.stamps import Findings
from corral.bulk.undo.taking_back import TakingBack, steps_of
from corral.db.rows.access import Rows
from corral.db.rows.catalog import Catalog, Table
from corral.db.rows.writes import Row, Step
from corral.engine.activity import Activity
from corral.engine.sizer import Rule
from corral.engine.transaction import Transaction
from corral.model import timing
from corral.model.errors import RunNotFound
from corral.model.faults import Fault
from corral.model.pages import Page
from corral.model.rows import LaneRow, RunRow
from corral.model.text import digest
from corral.store import left_rows, runs, undo
from corral.store.undo import Record

_ITEMS_IN_A_PAGE = 1000
_REMEMBERED_ROWS = 1000


class UndoExecutor(Executor):
    def __init__(self, activity: Activity, run: RunRow) -> None:
        super().__init__(activity, run)
        arguments = self.definition.signature.read(run.args)
        self._original, self._force = arguments["run"], arguments["force"]
        self._remembered: str | None = None
        self._findings: Findings = self.learned.setdefault("stamps", {})

    def pages(self, transaction: Transaction) -> Iterator[Page]:
        """Each of a page's `parts` is a record's `seq`, followed by the indexes of its items."""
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

    def size_rule(self, lane: LaneRow) -> Rule:
        """A dry run's transactions don't see each other's work, so it has as few as it can."""
        self._remembered = lane.sharing
        return Rule.FULL if self.settings.dry_run else Rule.TIMED

    def apply(self, transaction: Transaction, batch: Batch) -> Applied:
        transaction.session.connection()  # The app's listeners may set the tenant, or the role.
        transaction.count_call()
        db, link, applied = self.activity.db, transaction.link, Applied()
        rows = db.rows(transaction.own)
        with link.in_own_role():
            owners = _owners(batch.page, [*batch.positions, *batch.failing])
            wanted = undo.first_read(db, transaction.own, owners)
            if later := [at for seq in owners.keys() - wanted for at in owners[seq].values()]:
                applied.end = min(later)
            records = undo.load(db, transaction.own, wanted, lock=True)
            if len(records) < len(wanted):
                raise RunNotFound(f"Run {self._original} was pruned, and its old values with it.")
            steps = _steps(records, owners)
            left = self._blocked_items(transaction.own, rows.catalog, steps, batch)
        with self.sizer.timing(len(batch.positions)):
            written = self._take_back(transaction, rows, steps, left, batch, applied)
        end = applied.end or math.inf
        for seq, (_, undone) in records.items():
            mine = {at: owner for at, owner in owners[seq].items() if owner < end}
            mine = {at: owner for at, owner in mine.items() if owner not in batch.failing}
            applied.skipped += len(undone & mine.keys())  # Another undo has done those.
            undone.update(at for at, owner in mine.items() if owner not in applied.failed)
        if not self.settings.dry_run:
            link.resume_own_role()
            undo.mark_undone(db, transaction.own, {seq: each[1] for seq, each in records.items()})
            self._record(transaction, batch, written)
        return applied

    def _take_back(
        self,
        transaction: Transaction,
        rows: Rows,
        steps: list[Step],
        left: dict[int, Exception],
        batch: Batch,
        applied: Applied,
    ) -> list[Step]:
        db, link, is_dry = self.activity.db, transaction.link, self.settings.dry_run
        assumed = undo.from_json(self._remembered or "[]") if is_dry else []
        recorded, ends = wanted_by(self.settings.undoable), time.monotonic() + timing.UNDO_NARROWING
        undoing = TakingBack(db.restorer(rows), recorded, self._findings, self._force, assumed)

        def goes_on() -> bool:
            return not link.give_way and (is_dry or time.monotonic() < ends)

        known = dict.fromkeys(batch.failing, Conflict())
        applied.end = undoing.each_of(link, steps, left | known, goes_on) or applied.end
        for owner, error in undoing.failures.items():
            if owner < (applied.end or math.inf) and owner not in known:
                is_said = isinstance(error, Conflict)
                applied.failed[owner] = (
                    Fault(f"Conflict: {error}") if is_said else Fault.of(error, db.scrub)
                )
        for step in undoing.written:  # A trigger may have put another stamp than the one written.
            step.hidden = step.stamps if rows.catalog[step.table].triggers else []
        if is_dry:
            show(transaction, undoing.written)
            shared = samples.shared_rows(rows.catalog, assumed, undoing.written)
            applied.columns["sharing"] = undo.to_json(shared[-_REMEMBERED_ROWS:])
        return undoing.written

    def _record(self, transaction: Transaction, batch: Batch, written: list[Step]) -> None:
        """Stores what the undo has written, and what the app's hooks write as it commits."""
        db, items = self.activity.db, dict(zip(batch.positions, batch.items(), strict=True))
        if own := record_of(items, written):
            rows = db.rows(transaction.own)
            fingerprints.add(db.restorer(rows), own.steps)
            undo.add(db, rows.catalog, self.run.id, own)
        if transaction.session.dispatch.before_commit:
            with Recording(self).watching(transaction) as recorder:
                recorder.begin_item("the commit")

    def _blocked_items(
        self, connection: Connection, catalog: Catalog, steps: list[Step], batch: Batch
    ) -> dict[int, Exception]:
        """The items that share a row with a later item that an earlier transaction did not undo."""
        db, run_id = self.activity.db, self.run.id
        if not left_rows.has_any(db, connection, run_id):
            return {}
        written = list(_written_rows(catalog, steps))
        digests = {each.digest for each in written}
        left_rows.forget(db, connection, run_id, digests, batch.positions)  # They are tried again.
        first = left_rows.first_positions(db, connection, run_id, digests)
        return {
            each.owner: follows(each.table, each.key)
            for each in written
            if first.get(each.digest, each.owner) < each.owner
        }

    def note_failures(self, connection: Connection, page: Page, positions: list[int]) -> None:
        db, owners = self.activity.db, _owners(page, positions)
        while wanted := undo.first_read(db, connection, owners):
            steps = _steps(undo.load(db, connection, wanted), owners)
            written = _written_rows(db.rows(connection).catalog, steps)
            left_rows.add(db, connection, self.run.id, {(r.digest, r.owner) for r in written})
            owners = {seq: its for seq, its in owners.items() if seq not in wanted}


class _Written(NamedTuple):
    owner: int
    table: Table
    key: Row
    digest: str


def _written_rows(catalog: Catalog, steps: list[Step]) -> Iterator[_Written]:
    for step in steps:
        if table := catalog.get(step.table):
            whole, width = catalog.whole(table).id, len(table.key)
            for owner, row in zip(step.owners, step.rows, strict=True):
                yield _Written(owner, table, row[:width], digest(repr((whole, *row[:width]))))


def _steps(
    records: dict[int, tuple[Record, set[int]]], owners: dict[int, dict[int, int]]
) -> list[Step]:
    """What the items changed, newest first, without those that have been undone already."""
    steps: list[Step] = []
    for seq, (record, undone) in records.items():
        steps += steps_of(record, {at: own for at, own in owners[seq].items() if at not in undone})
    return steps


def _owners(page: Page, positions: list[int]) -> dict[int, dict[int, int]]:
    """By record `seq` and index in that record, each of these items' position in the list."""
    parts = page.parts or []
    starts = [*itertools.accumulate((len(part) - 1 for part in parts), initial=page.first)]
    owners: dict[int, dict[int, int]] = defaultdict(dict)
    for position in positions:
        at = bisect.bisect_right(starts, position) - 1
        owners[parts[at][0]][parts[at][1 + position - starts[at]]] = position
    return owners
