"""A bulk run's own part: it takes the list, says which lanes have work, and ends the run."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sqlalchemy import Connection

from corral.bulk import throttles
from corral.bulk.listing import take_list
from corral.engine import deploys, expiry
from corral.engine.activity import Activity
from corral.engine.watchdog import blocking_activity
from corral.model import timing
from corral.model.contract import ActivityResult
from corral.model.roles import Refused
from corral.model.rows import RunRow
from corral.model.transitions import Transition
from corral.model.waits import Wait
from corral.store import claims, holds, permits, runs
from corral.store.claims import Claim
from corral.store.ranges import Ranges
from corral.store.steering import Steering


@dataclass
class _Plan:
    lanes: list[int] = field(default_factory=list)
    """The lanes that have work."""
    until: datetime | None = None
    """When there is more."""
    in_order: bool = False
    has_ended: bool = False


@blocking_activity
def plan_bulk(activity: Activity) -> ActivityResult:
    run_id = activity.input.run_id
    while not activity.stopping.is_set():
        with activity.db.write(durable=False) as connection:
            run = runs.get(activity.db, connection, run_id, lock=True)
            plan = _plan(activity, connection, run)
        if isinstance(plan, Claim):
            if activity.note_claim(plan).row.total is None:
                take_list(activity, plan)
            activity.release()
            continue
        if plan.has_ended:
            activity.log_end(run_id)
        result = activity.result(run_id, "wait", plan.until)
        result.lanes, result.in_order = plan.lanes, plan.in_order
        return result
    return activity.result(run_id)


def _plan(activity: Activity, connection: Connection, run: RunRow) -> _Plan | Claim[RunRow]:
    """Gives a claim on a run that has yet to begin."""
    db, now = activity.db, activity.clock.now()
    if run.stage is None or holds.PAUSED in holds.of(db, connection, run):
        return _Plan()
    if run.is_early(now):
        return _Plan(until=run.scheduled_at)
    try:
        admitted = deploys.admit_bulk(activity, connection, run)
    except Refused as refusal:
        Steering(db, connection, now).stop(run, Transition.FAIL, error=f"Refused: {refusal}")
        return _Plan(has_ended=True)
    if isinstance(admitted, Wait):
        return _Plan(until=deploys.leave(activity, connection, run, admitted))
    if not expiry.begin_or_end(activity, connection, run):
        return _Plan()
    if run.total is None or run.status == "pending":
        claim = claims.of_run(db, connection, run, activity.owner, now)
        claim.previewed = admitted
        return claim
    deploys.take_up(db, connection, run)
    settings = activity.registry[run.task].settings(run)
    plan = _lanes(Ranges(db, connection, run, settings, now), activity.input.lanes_running)
    if settings.database_only and not run.handed:
        # A lane costs a tenth of a second of processor, and a short run gains nothing from more
        # than two in each process. A run that lasts gets the others with its next plan.
        plan.lanes = plan.lanes[: 2 * (activity.worker.peers_in_its_groups + 1)]
    plan.in_order = settings.in_order
    return plan


def _lanes(ranges: Ranges, running: int) -> _Plan:
    lanes = ranges.add_lanes()
    if ranges.settle(lanes, quiet=not running):
        return _Plan(has_ended=True)
    if ranges.is_held():
        return _Plan()
    free, due = ranges.free(ranges.width)
    busy = [lane.lane for lane in lanes if lane.next < lane.end]
    far = ranges.now + timedelta(seconds=timing.LANE_PATIENCE)
    if lanes and (slot := ranges.next_slot(lanes[0])) > far:
        return _Plan(until=slot)
    if due and due > far:
        return _Plan([] if ranges.settings.in_order else busy, due)
    if throttles.held_by(ranges.run):
        return _Plan([ranges.first_busy(lanes).lane])
    if ranges.settings.limit and (parked := _parked(ranges)):
        return _Plan([lane for lane in busy if claims.tag(ranges.run.id, lane) not in parked])
    idle = [lane.lane for lane in lanes[: ranges.wanted(lanes)] if lane.lane not in busy]
    return _Plan(sorted(busy + idle[:free]))


def _parked(ranges: Ranges) -> set[str]:
    """The lanes that wait for their turn at the limit, which rings the run's doorbell."""
    return permits.parked_holders(ranges.db, ranges.connection, ranges.run, ranges.settings.limit)
