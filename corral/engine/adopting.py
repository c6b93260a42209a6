"""A worker's part when an app adopts tenants with work in flight. store/adoption.py has the SQL."""

from __future__ import annotations

import functools
from datetime import datetime, timedelta

from sqlalchemy import Connection

from corral.engine.activity import Activity
from corral.engine.worker import WorkerState
from corral.model import naming
from corral.model.rows import RunRow
from corral.store import adoption, lines, outbox
from corral.store.runs import Fenced
from corral.tasks import tenants

_SHORTEST_WAIT, _BRIEF_WAIT, _LONGEST_WAIT = (timedelta(seconds=n) for n in (0.1, 0.5, 60))


def adopt_some(worker: WorkerState) -> bool:
    """True if there may be more runs that lack their tenant."""
    return adoption.adopt_some(worker.db, functools.partial(tenants.of_earlier, worker.registry))


def waits_until(activity: Activity, job: RunRow) -> datetime | None:
    """When to look again at a line's front, if it must wait for another line of its key.

    It raises `Fenced` if the key's line has been divided, so that the front may be another job.
    """
    db, queues = activity.db, activity.registry.queues
    if not lines.order_of(job.workflow, queues).has_tenants or not job.queue:
        return None
    if (until := _wait_for_another_line(activity, job)) or job.stage == "head":
        return until
    # Since the front was read, somebody else may have moved older jobs into its line.
    with db.read() as connection:
        fronts = lines.fronts(db, connection, [job.workflow], activity.clock.now(), queues)
    if [front.run.seq for front in fronts.values()] != [job.seq]:
        raise Fenced
    return None


def _wait_for_another_line(activity: Activity, job: RunRow) -> datetime | None:
    db, registry, now = activity.db, activity.registry, activity.clock.now()
    if not lines.waits_for_undivided(db, job.workflow, now):
        return None
    old = naming.undivided(job.workflow)
    if adoption.divide(db, old, functools.partial(tenants.of_earlier, registry)):
        raise Fenced
    if job.stage == "head":
        return None
    with db.read() as connection:
        beside = _lines_beside(activity, connection, job)
        ahead = adoption.ahead_of(db, connection, job, beside, now, registry.queues)
        if not (ahead or adoption.is_paused(db, connection, old)):
            return None
    longest = _LONGEST_WAIT
    if ahead and not (ahead.is_held or ahead.run.status == "failed" or ahead.run.is_early(now)):
        # An undivided line may wait anew for each job, and a tenant's line only for its last.
        longest = _BRIEF_WAIT if job.workflow == old else longest
        if ahead.run.stage != "head":  # It may be asleep, waiting for this line's former front.
            with db.write(durable=False) as connection:
                outbox.wake(db, connection, ahead.run)
    return now + min(max((now - job.scheduled_at) / 4, _SHORTEST_WAIT), longest)


def _lines_beside(activity: Activity, connection: Connection, job: RunRow) -> list[str]:
    """One look serves for all the jobs that were in the line by then."""
    line, at, found = activity.lines_beside or ("", job.created_at, [])
    if line != job.workflow or at <= (job.joins_at or job.created_at):
        at, found = activity.clock.now(), adoption.lines_beside(activity.db, connection, job)
        activity.lines_beside = job.workflow, at, found
    return found
