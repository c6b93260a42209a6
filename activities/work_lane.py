"""One of a bulk run's lanes: it claims a range of the list, works through it, and claims again."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any

from corral.bulk import executors, throttles
from corral.bulk.batches import Batches
from corral.bulk.dry_run.batches import DryBatches, DryLists
from corral.bulk.executor import Executor
from corral.bulk.lists import Lists
from corral.engine import deploys, roles
from corral.engine.activity import Activity
from corral.engine.permits import Parked
from corral.engine.watchdog import blocking_activity
from corral.model import timing
from corral.model.contract import ActivityResult, Progress, Then
from corral.model.errors import Unavailable
from corral.model.faults import Fault
from corral.model.pages import Page
from corral.model.roles import Previewed, Refused
from corral.model.rows import LaneRow, RunRow
from corral.model.transitions import Transition
from corral.model.waits import Wait
from corral.store import pages, runs
from corral.store.claims import Claim
from corral.store.ranges import Ranges
from corral.store.steering import Steering


@blocking_activity
def work_lane(activity: Activity) -> ActivityResult:
    lane = _Lane(activity)
    while not activity.over:
        claim, due = lane.claim()
        if claim and due:
            if until := lane.throttled_until(activity.note_claim(claim)):
                return lane.result("wait", until)
            try:
                lane.work(claim, due)
            except Parked:  # Its parent starts it again when its turn at the limit nears.
                return lane.result("over")
        elif due is None or due > activity.clock.now() + timedelta(seconds=timing.LANE_PATIENCE):
            return lane.result("over")
        elif lane.is_left_to_others or not activity.waits(due):
            return lane.result("wait", due)
    return lane.result("again")


def _work(run: RunRow) -> tuple[Any, ...]:
    options = map(run.option, ("dry_run", "undoable", "batch"))
    return run.task, run.args, run.context, run.step, *options


class _Lane:
    def __init__(self, activity: Activity) -> None:
        self._activity, self._db = activity, activity.db
        self._row: LaneRow | None = None
        self._page = Page([])
        self._executor: Executor | None = None
        self._most: int | None = None
        self._previewed: Previewed | None = None
        self.is_left_to_others = self._is_cancelled = False

    def claim(self) -> tuple[Claim[LaneRow] | None, datetime | None]:
        """A claim on a range and when it is due, or else when to ask again, if ever."""
        activity, db = self._activity, self._db
        with db.write(durable=False) as connection:
            run = runs.get(db, connection, activity.input.run_id, lock=True)
            self._is_cancelled = run.status == "cancelled"
            if run.status != "calculating":
                return None, None
            if self._executor and _work(self._executor.run) != _work(run):
                self._executor, self._page = None, Page([])  # They belong to the run as it was.
            if self._executor is None:
                try:
                    admitted = deploys.admit_bulk(activity, connection, run)
                except Refused:  # Its parent looks again once the lanes end, and fails the run.
                    return None, None
                if isinstance(admitted, Wait):
                    self.is_left_to_others = True
                    return None, deploys.leave(activity, connection, run, admitted)
                self._previewed = admitted
            deploys.take_up(db, connection, run)
            settings = activity.registry[run.task].settings(run)
            shared = self._executor.most_shared(settings) if self._executor else 1
            ranges = Ranges(db, connection, run, settings, activity.clock.now(), shared)
            lanes = ranges.lanes()
            if activity.input.lane >= len(lanes):
                return None, None
            self._row, self._most = lanes[activity.input.lane], ranges.per_claim
            if not ranges.settle(lanes, quiet=False):
                rests = throttles.held_by(run) and self._row is not ranges.first_busy(lanes)
                if rests or ranges.is_held():
                    return None, None
                claim, due = ranges.claim(self._row, activity.owner)
                if claim:
                    claim.previewed = self._previewed
                return claim, due
        activity.log_end(run.id)
        return None, None

    def throttled_until(self, claim: Claim[LaneRow]) -> datetime | None:
        settings = self._activity.registry[claim.run.task].settings(claim.run)
        return throttles.holds_until(self._activity, claim, settings)

    def work(self, claim: Claim[LaneRow], due: datetime) -> None:
        activity, run = self._activity, claim.run
        self._row = claim.row
        try:
            ahead = self._turn_to(run, claim.row)
        except Refused as error:
            return self._fail(run, error)
        try:
            if self._executor is None:
                executor = executors.of(activity, run)
                executor.prepare(self._page, claim.row)
                self._executor = executor
        except Unavailable:
            raise
        except Exception as error:  # It would fail every item alike.
            return self._fail(run, error)
        activity.sleep((due - activity.clock.now()).total_seconds())
        try:
            real, dry = (
                (Lists, DryLists) if self._executor.settings.batch else (Batches, DryBatches)
            )
            kind = dry if run.option("dry_run") else real
            return kind(activity, claim, self._executor, ahead, due).work(self._most)
        except Refused as error:
            return self._fail(run, error)

    def _turn_to(self, run: RunRow, lane: LaneRow) -> list[Page]:
        """Gives the pages of the lane's range. Only that of a dry run or of lists has several."""
        if not self._page.first <= lane.next < self._page.end:
            self._page = self._read_page(run, lane.next)
        ahead = [self._page]
        while ahead[-1].end < lane.end:
            ahead.append(self._read_page(run, ahead[-1].end))
        return ahead

    def _read_page(self, run: RunRow, position: int) -> Page:
        with self._db.read() as connection:
            page, role = pages.with_writer(self._db, connection, run.id, position)
            roles.check_page(self._activity.registry, run, role, self._db.own_role(connection))
        return page

    def _fail(self, run: RunRow, error: Exception) -> None:
        fault = Fault.of(error, self._db.scrub)
        with self._db.write() as connection:
            steering = Steering(self._db, connection, self._activity.clock.now())
            steering.stop(run, Transition.FAIL, error=fault.error, traceback=fault.traceback)
        self._activity.log_end(run.id)

    def result(self, then: Then, until: datetime | None = None) -> ActivityResult:
        counts = (self._row.done, self._row.failed, self._row.skipped) if self._row else ()
        ended = "cancelled" if self._is_cancelled else "ended"
        progress = Progress(ended if then == "over" else "calculating", *counts)
        return ActivityResult(then, until.timestamp() if until else None, progress)
