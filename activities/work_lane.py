"""One of a bulk run's lanes: it claims a range of the list, works through it, and claims again."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any

from corral.api.tasks import Definition, stored_settings
from corral.bulk.batches import Batches
from corral.bulk.items import MappedRows, Values
from corral.engine.activity import POLL_SECONDS, Shift
from corral.engine.baton import Baton
from corral.model.contract import LANE_PATIENCE, Outlook, Progress
from corral.model.errors import InvalidInput, Unavailable
from corral.model.faults import Fault
from corral.model.info import Status
from corral.model.options import Settings
from corral.store import pages, reading
from corral.store.claims import Claim
from corral.store.ranges import Ranges
from corral.store.steering import Steering


def work(shift: Shift) -> Outlook:
    return _Lane(shift).work()


class _Lane:
    def __init__(self, shift: Shift) -> None:
        self._shift = shift
        self._row: Any = None
        self._page = pages.Page([])
        self._baton = shift.station.batons.setdefault(shift.turn.run_id, Baton())
        self._items: Values | MappedRows | None = None

    def work(self) -> Outlook:
        shift = self._shift
        while not shift.over:
            claim, due = self._claim()
            if claim and due:
                self._work_range(shift.holds(claim), due)
            elif due is None or due > shift.clock.now() + timedelta(seconds=LANE_PATIENCE):
                return self._outlook("over")
            elif not shift.waits(due):
                return self._outlook("wait", due)
        return self._outlook("again")

    def _claim(self) -> tuple[Claim | None, datetime | None]:
        shift, db = self._shift, self._shift.db
        with db.note() as connection:
            run = reading.row(db, connection, shift.turn.run_id, lock=True)
            now = shift.clock.now()
            if run.status != "calculating":
                return None, None
            if (definition := shift.app.registry.find(run.task, "bulk")) is None:
                return None, now + timedelta(seconds=POLL_SECONDS)
            self._definition, self._settings = definition, stored_settings(definition, run)
            ranges = Ranges(db, connection, run, self._settings, now)
            lanes = ranges.lanes()
            if shift.turn.lane >= len(lanes):
                return None, None
            self._row = lanes[shift.turn.lane]
            if not ranges.settle(lanes, quiet=False):
                return (None, None) if ranges.is_held() else ranges.claim(self._row, shift.owner)
        shift.log_end(run.id)
        return None, None

    def _work_range(self, claim: Claim, due: datetime) -> None:
        shift, db, run, settings = self._shift, self._shift.db, claim.run, self._settings
        self._row = claim.row
        if not self._page.first <= claim.row.next < self._page.end:
            with db.read() as connection:
                self._page = pages.holding(db, connection, run.id, claim.row.next)
        try:
            self._items = self._items or self._prepare(self._definition, run, settings)
        except Unavailable:
            raise
        except Exception as error:  # it would fail every item alike
            fault = Fault.of(error, db.scrub)
            with db.write() as connection:
                steering = Steering(db, connection, shift.clock.now())
                steering.stop(run, Status.FAILED, error=fault.error, traceback=fault.traceback)
            return shift.log_end(run.id)
        shift.stopping.wait((due - shift.clock.now()).total_seconds())
        due = due if settings.interval else run.scheduled_at
        try:
            items, page, baton = self._items, self._page, self._baton
            return Batches(shift, claim, self._definition, settings, items, page, due, baton).work()
        finally:
            self._baton.drop()

    def _prepare(self, definition: Definition, run: Any, settings: Settings) -> Values | MappedRows:
        definition.signature.read(run.args)
        if settings.dry_run and not settings.database_only:
            raise InvalidInput(f"{run.task} is no longer database_only, so its dry run has ended.")
        if self._page.key_types is None:
            return Values(definition)
        return MappedRows(definition, run, settings, not self._shift.db.one_writer)

    def _outlook(self, then: Any, until: datetime | None = None) -> Outlook:
        counts = (self._row.done, self._row.failed, self._row.skipped) if self._row else ()
        progress = Progress("ended" if then == "over" else "calculating", *counts)
        return Outlook(then, until.timestamp() if until else None, progress)
