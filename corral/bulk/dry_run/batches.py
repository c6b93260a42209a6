"""Cuts a dry run's range into transactions. A list that fits into one gets only one."""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
import json
import math
from collections.abc import Callable
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from corral.bulk.batches import Batches, Failed
from corral.bulk.dry_run.listing import Listing
from corral.bulk.dry_run.parts import PartBatches, PartLists
from corral.bulk.dry_run.rehearsal import READING, Rehearsal
from corral.bulk.executor import Applied, Executor
from corral.bulk.lists import Lists
from corral.engine.activity import Activity
from corral.engine.sizer import Rule, Sizer
from corral.engine.transaction import Redo, Transaction
from corral.model import limits, timing
from corral.model.exactness import Exactness
from corral.model.faults import CallId, Fault
from corral.model.pages import Page
from corral.model.rows import LaneRow
from corral.store import changes, outcomes
from corral.store.claims import Claim

_RESTARTS = 20


class DryBatches(Batches):
    WITH_AROUNDS = False  # Each savepoint runs them, so that their writes are counted too.
    PARTS = PartBatches

    def __init__(
        self,
        activity: Activity,
        claim: Claim[LaneRow],
        executor: Executor,
        pages: list[Page],
        due: datetime,
    ) -> None:
        super().__init__(activity, claim, executor, pages, due)
        self._whole = range(claim.run.total or 0)
        self._most, self._restarts = int(self._settings.commit_every), 0
        # The executor's own sizer is for the parts.
        self._sizer = Sizer(activity.worker.contention.of(claim.run.id), self._most)
        self._split: Exactness | None = changes.why_split(self._settings, len(self._whole))
        self._can_read = READING not in activity.faults

    def _size_rule(self) -> Rule:
        return Rule.FULL

    def _shrink(self, batch: range) -> None:
        super()._shrink(batch)
        self._split = self._split or Exactness.GAVE_WAY

    def _next_batch(self) -> range:
        lane = self._lane
        if not self._split and self._sizer.is_wary:
            self._split = Exactness.GAVE_WAY
        is_first = range(lane.next, lane.end) == self._whole and lane.exactness is None
        if is_first and not (self._split or self._has_crashed):
            return self._whole
        return super()._next_batch()

    def _attempt(self, batch: range) -> None:
        """Goes on until some item has ended, or the next claim would try the whole list again."""
        super()._attempt(batch)
        while self._lane.next == batch.start and not self._activity.stopping.is_set():
            super()._attempt(self._next_batch())

    def _transact(self, batch: range, body: Callable[[Transaction], None]) -> Fault | None:
        """The app's code runs only in the savepoints, so an error outside them blames no item."""
        fault = super()._transact(batch, body)
        return fault and dataclasses.replace(fault, call=CallId(batch.start, batch.stop))

    def _apply(self, batch: range, transaction: Transaction) -> None:
        activity, link, is_whole = self._activity, transaction.link, batch == self._whole
        shared, link.holds_many = link.shared, link.can_give_way
        claim = copy.copy(self._claim)
        claim.row = lane = dataclasses.replace(self._lane)
        rehearsal = Rehearsal(self._executor, transaction, claim, self._settings)
        parts = self.PARTS(activity, rehearsal, self._executor, self._pages, self._due)
        seconds = limits.ONE_WRITER_SECONDS if activity.db.one_writer else limits.DRY_RUN_SECONDS
        try:
            parts.rehearse(batch, seconds if is_whole else timing.SPLIT_DRY_RUN, is_whole=is_whole)
            if rehearsal.is_broken:
                self._restart(batch)
            transactions = math.ceil(len(self._whole) / max(1, lane.next - batch.start))
            report, has_uncounted = rehearsal.end(transactions, reads=self._can_read)
        finally:
            link.shared = shared
        failed = list(parts.failed.values())
        exactness = Exactness.UNCOUNTED if has_uncounted else self._judge(parts, is_whole)
        progress = ("next", "done", "skipped", "failed", "sharing", "way", "ended_at")
        receipt = {name: getattr(lane, name) for name in progress}
        receipt["exactness"] = self._with_earlier(exactness)
        receipt["changes"] = json.dumps(changes.merged([json.loads(lane.changes or "{}"), report]))
        self._applied = Applied(failed=parts.faults)
        transaction.commit(
            functools.partial(self._store, parts, failed, rehearsal.listing), **receipt
        )

    def _restart(self, batch: range) -> None:
        self._restarts += 1
        if self._restarts > _RESTARTS:
            super()._shrink(batch)
            self._split = self._split or Exactness.SPLIT
        raise Redo

    def _judge(self, parts: PartBatches, is_whole: bool) -> Exactness:
        if not is_whole:
            return self._split or Exactness.SPLIT
        if parts.left_something:
            return Exactness.SETTING
        waits = any(each["due"] for each in parts.failed.values())
        return parts.ended_early or (Exactness.SPLIT if waits else Exactness.EXACT)

    def _with_earlier(self, exactness: Exactness) -> str:
        found = (exactness, Exactness(self._lane.exactness or Exactness.EXACT))
        return min(found, key=list(Exactness).index).value

    def _store(
        self, parts: PartBatches, failed: list[Failed], listing: Listing, connection: Connection
    ) -> None:
        listing.store()
        db, positions = self._activity.db, sorted(parts.failed)
        outcomes.add_failures(db, connection, failed)
        for page, its in itertools.groupby(positions, parts.page_of):
            self._executor.note_failures(connection, page, list(its))
        outcomes.add_results(db, connection, self._lane.run_id, dict(sorted(parts.results.items())))

    def _commit_failures(self, receipt: dict[str, Any], failed: list[Failed]) -> None:
        is_whole = len(failed) == len(self._whole)
        exactness = Exactness.EXACT if is_whole else self._split or Exactness.SPLIT
        super()._commit_failures(receipt | {"exactness": self._with_earlier(exactness)}, failed)


class DryLists(DryBatches, Lists):
    """With `batch`, a list that does not fit into one transaction gets one for each call."""

    PARTS = PartLists
