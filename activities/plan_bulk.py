"""A bulk run's own part: it takes the list, says which lanes have work, and ends the run."""

from __future__ import annotations

from datetime import datetime, timedelta

from corral.api.tasks import stored_settings
from corral.bulk.listing import take_list
from corral.engine.activity import POLL_SECONDS, Shift
from corral.model.contract import LANE_PATIENCE, Outlook
from corral.store import claims, lines, reading
from corral.store.ranges import Ranges


def work(shift: Shift) -> Outlook:
    db, run_id = shift.db, shift.turn.run_id
    while not shift.stopping.is_set():
        now = shift.clock.now()
        with db.note() as connection:
            run = reading.row(db, connection, run_id, lock=True)
            definition = shift.app.registry.find(run.task, "bulk")
            plan: tuple[list[int], datetime | None] | None = [], None
            claim, in_order = None, False
            if run.stage is None or "paused" in lines.holds(db, connection, run):
                pass
            elif run.status == "pending" and run.stage != "ready" and run.scheduled_at > now:
                plan = [], run.scheduled_at
            elif definition is None:
                plan = [], now + timedelta(seconds=POLL_SECONDS)
            elif run.total is None or run.status == "pending":
                claim = claims.of_run(db, connection, run, shift.owner, now)
                if run.total is not None:
                    claim.release(connection, shift.name)
            else:
                ranges = Ranges(db, connection, run, stored_settings(definition, run), now)
                plan, in_order = _lanes(shift, ranges), ranges.settings.in_order
        if claim and definition:
            if run.total is None:
                take_list(shift, shift.holds(claim), definition)
            continue
        if plan is None:
            shift.log_end(run_id)
        lanes, until = plan or ([], None)
        outlook = shift.outlook(run_id, "wait", until)
        outlook.lanes, outlook.in_order = lanes, in_order
        return outlook
    return shift.outlook(run_id)


def _lanes(shift: Shift, ranges: Ranges) -> tuple[list[int], datetime | None] | None:
    """The lanes that have work, and when there is more. None if the run has now ended."""
    lanes = ranges.add_lanes()
    if ranges.settle(lanes, quiet=not shift.turn.lanes_running):
        return None
    if ranges.is_held():
        return [], None
    free, due = ranges.free(ranges.width)
    busy = [lane.lane for lane in lanes if lane.next < lane.end]
    far = ranges.now + timedelta(seconds=LANE_PATIENCE)
    if lanes and (slot := ranges.next_slot(lanes[0])) > far:
        return [], slot
    if due and due > far:
        return [] if ranges.settings.in_order else busy, due
    idle = [lane.lane for lane in lanes[: ranges.width] if lane.lane not in busy]
    return sorted(busy + idle[:free]), None
