"""A worker's part when an app adopts tenants with work in flight. store/adoption.py has the SQL."""

from __future__ import annotations

import functools
from datetime import datetime, timedelta

from corral.engine.activity import Activity
from corral.engine.worker import WorkerState
from corral.model import naming
from corral.model.rows import RunRow
from corral.store import adoption, lines
from corral.store.runs import Fenced
from corral.tasks import tenants

_SHORTEST_WAIT, _LONGEST_WAIT = timedelta(seconds=0.1), timedelta(minutes=1)


def adopt_some(worker: WorkerState) -> bool:
    """True if there may be more runs that lack their tenant."""
    return adoption.adopt_some(worker.db, functools.partial(tenants.of_earlier, worker.registry))


def waits_until(activity: Activity, job: RunRow) -> datetime | None:
    """When to look again at a line's front, if it must wait for its key's undivided line.

    It raises `Fenced` if it has divided that line, so that the front may be another job.
    """
    db, registry, now = activity.db, activity.registry, activity.clock.now()
    if not lines.order_of(job.workflow, registry.queues).has_tenants or not job.queue:
        return None
    if not lines.waits_for_undivided(db, job.workflow, now):
        return None
    old = naming.undivided(job.workflow)
    if adoption.divide(db, old, functools.partial(tenants.of_earlier, registry)):
        raise Fenced
    if old == job.workflow or job.stage == "head":
        return None
    return now + min(max((now - job.scheduled_at) / 4, _SHORTEST_WAIT), _LONGEST_WAIT)
