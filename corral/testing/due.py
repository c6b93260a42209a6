"""When an app next has something to do."""

from __future__ import annotations

import json
from datetime import datetime

from sqlalchemy import Connection

from corral.api.app import App
from corral.db.database import Database
from corral.model.rows import RunRow
from corral.model.waits import WaitKind
from corral.store import adoption, debouncing, holds, lines, messages, outbox, permits, runs, sets
from corral.store.ranges import Ranges


def next_due(app: App) -> datetime | None:
    now = app.now()
    with app.reading(app.binding.db) as (db, connection):
        if outbox.oldest_due(db, connection, now):
            return now
        live = [name for name, _, _ in lines.live_workflows(db, connection)]
        fronts = lines.fronts(db, connection, live, now, app.registry.queues)
        times = [_due(app, db, connection, front.run, now) for front in fronts.values()]
        times.append(sets.first_expiry(db, connection))
    return min(filter(None, times), default=None)


def _due(
    app: App, db: Database, connection: Connection, run: RunRow, now: datetime
) -> datetime | None:
    definition = app.registry.by_name.get(run.current.task)
    if not definition or run.status == "failed" or holds.PAUSED in holds.of(db, connection, run):
        return None
    if _waits_for_another_line(app, db, connection, run, now):
        return None
    if (wait := run.stored_wait) and wait.kind is not WaitKind.RUN:
        return None
    if wait and runs.get(db, connection, wait.subject).finished_at:
        return now
    if run.debounce_until and not run.is_early(now):
        return debouncing.ends_at(db, connection, run, now)
    if parked := permits.parked_until(db, connection, run.id, app.registry.limits):
        return parked
    if run.status == "pending":
        if run.awaits and messages.has_one(db, connection, run.id, json.loads(run.awaits)["name"]):
            return now
        return None if run.endless else run.scheduled_at if run.is_early(now) else now
    if not run.traits.has_items or run.total is None:
        return now
    ranges = Ranges(db, connection, run, definition.settings(run), now)
    lanes, (_, free) = ranges.lanes(), ranges.free(1)
    if not lanes or not free or ranges.is_held() or any(lane.owner for lane in lanes):
        return now
    return max(free, ranges.next_slot(lanes[0]))


def _waits_for_another_line(
    app: App, db: Database, connection: Connection, job: RunRow, now: datetime
) -> bool:
    """Only jobs from before the app had tenants make one line wait for another."""
    if not (app.registry.tenant and job.queue) or job.stage == "head":
        return False
    beside = adoption.lines_beside(db, connection, job)
    ahead = adoption.ahead_of(db, connection, job, beside, now, app.registry.queues)
    return ahead is not None or adoption.is_paused(db, connection, job.workflow)
