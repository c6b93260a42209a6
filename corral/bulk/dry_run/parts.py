"""Works through a range as the real run would, with a savepoint in place of each transaction."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from corral.bulk.batches import Batches, Failed
from corral.bulk.dry_run.rehearsal import Rehearsal
from corral.bulk.executor import Applied, Executor
from corral.bulk.lists import Lists
from corral.engine.activity import Activity
from corral.engine.transaction import Transaction
from corral.model import limits
from corral.model.exactness import Exactness
from corral.model.faults import CallId, Fault, Faults
from corral.model.pages import Page
from corral.store import ranges


class PartBatches(Batches):
    """Keeps its progress and failures in memory, for the receipt of the enclosing transaction."""

    def __init__(
        self,
        activity: Activity,
        rehearsal: Rehearsal,
        executor: Executor,
        pages: list[Page],
        due: datetime,
    ) -> None:
        super().__init__(activity, rehearsal.claim, executor, pages, due)
        self._rehearsal, self._link = rehearsal, rehearsal.link
        self._faults = Faults(activity.faults)
        self._began = self._ends = time.monotonic()
        self._is_whole = self._has_begun = self._is_unchecked = False
        self.failed: dict[int, Failed] = {}
        self.faults: dict[int, Fault] = {}
        self.results: dict[int, str] = {}
        self.ended_early: Exactness | None = None
        self.left_something = False

    def rehearse(self, batch: range, seconds: float, *, is_whole: bool) -> None:
        """If `batch` is the whole list, items that fail are also retried, without the wait."""
        lane, most = self._lane, self._settings.max_failures
        self._ends, self._is_whole = self._began + seconds, is_whole
        while not (self.ended_early or (most is not None and lane.failed > most)):
            waiting = [each for each in self.failed.values() if each["due"]]
            again = [each for each in waiting if each["attempt"] <= self._settings.retries]
            is_their_turn = self._settings.in_order or lane.next == batch.stop
            if is_whole and again and is_their_turn:
                self._try_again(self._first_call(again), again[0]["attempt"])
            elif lane.next == batch.stop or (waiting and self._settings.in_order):
                return
            else:
                self._work_until(batch.stop)

    def _first_call(self, waiting: list[Failed]) -> list[int]:
        """The positions that are tried again together."""
        return [waiting[0]["position"]]

    def _work_until(self, end: int) -> None:
        self._page, self._lane.end = self.page_of(self._lane.next), end
        self._faults.update(self._activity.faults)
        self.work()

    def _try_again(self, positions: list[int], attempt: int) -> None:
        lane, again = self._lane, ranges.range_of(positions)
        place = lane.next, lane.attempt, lane.gaps
        lane.next, lane.attempt, lane.gaps = again["next"], attempt, again["gaps"]
        former = {each: (self.failed.pop(each), self.faults.pop(each)) for each in positions}
        self._work_until(again["end"])
        for position, (failure, fault) in former.items():
            if position >= lane.next:  # The work has stopped before it.
                self.failed[position], self.faults[position] = failure, fault
        lane.next, lane.attempt, lane.gaps = place

    def _has_time(self) -> bool:
        """The first items are always done, so that each transaction makes progress."""
        link, now = self._link, time.monotonic()
        if link.give_way and self._is_whole and self._activity.db.one_writer:
            link.give_way = False  # The app has written lately, but is not known to wait now.
            self._ends = min(self._ends, self._began + limits.CROWDED_SECONDS)
        if self._rehearsal.is_broken:
            self.ended_early = Exactness.SPLIT
        elif self._has_begun and link.give_way:
            self.ended_early = Exactness.GAVE_WAY
        elif self._has_begun and (now > self._ends or self._activity.stopping.is_set()):
            self.ended_early = Exactness.SLOW
        elif self._is_unchecked and self._rehearsal.may_have_left_something():
            self.left_something = True
            if not link.forget_settings():
                self.ended_early = Exactness.SETTING
        self._is_unchecked = False
        return self.ended_early is None

    def _transact(self, batch: range, body: Callable[[Transaction], None]) -> Fault | None:
        fault = self._rehearsal.part(body, CallId(batch.start, batch.stop))
        if fault and self._rehearsal.is_broken:  # The dry run restarts, with these items apart.
            if len(batch) == 1:
                self._activity.faults[CallId.at(batch.start)] = fault
            self._alone.update(batch)
        return fault

    def _body(self, batch: range, tries: Iterator[int], transaction: Transaction) -> None:
        """Conflicts, and giving way to the app, are left to the enclosing transaction."""
        self._mark(transaction.link, batch)
        self._rehearsal.begin(transaction)
        self._apply(batch, transaction)

    def _commit(
        self,
        transaction: Transaction,
        receipt: dict[str, Any],
        failed: list[Failed],
        applied: Applied,
    ) -> None:
        self._rehearsal.commit(transaction)
        self._commit_failures(receipt, failed)
        self.results |= applied.results
        self._is_unchecked = self._executor.definition.mode == "handler"
        self._rehearsal.keep(transaction)

    def _commit_failures(self, receipt: dict[str, Any], failed: list[Failed]) -> None:
        if self._rehearsal.is_broken:
            self._lane.next = receipt["next"]
            return
        if positions := [each["position"] for each in failed]:
            with self._link.in_own_role():
                self._executor.note_failures(self._link.own, self._page, positions)
        self.failed |= {each["position"]: each for each in failed}
        for name, value in receipt.items():
            setattr(self._lane, name, value)
        self._has_begun = True

    def _log(self, position: int, fault: Fault) -> None:
        self.faults[position] = fault


class PartLists(PartBatches, Lists):
    def _first_call(self, waiting: list[Failed]) -> list[int]:
        fault = self.faults[waiting[0]["position"]]
        return [each["position"] for each in waiting if self.faults[each["position"]] is fault]
