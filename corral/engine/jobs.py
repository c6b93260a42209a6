"""Claims and works on the run at a workflow's front: a job, an action or a chain.

A line's own workflow and its queue's overflow both do it here, so every promise holds for both.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from corral.engine import deploys, steps, ticks
from corral.engine.activity import Activity
from corral.engine.permits import Parked
from corral.model.rows import RunRow
from corral.model.schedules import CHAIN_PREFIX
from corral.model.transitions import Transition
from corral.store import claims, lines
from corral.store.claims import Claim, Owner
from corral.store.lines import Front


@dataclass
class Blocked:
    """The run at the front can't begin, or this worker can't do it."""

    run: RunRow
    until: datetime | None = None
    """When to look again. Without it, something must wake the workflow."""


def claim_ready(
    activity: Activity, workflows: Collection[str], owner: Owner
) -> list[Claim[RunRow]]:
    """Claims the fronts that have nothing in their way. The workflows are of one queue or task."""
    order = lines.order_of(next(iter(workflows)), activity.registry.queues)
    return claims.of_next_runs(activity.db, workflows, order, owner, activity.clock.now())


def fronts(activity: Activity, workflows: Collection[str]) -> dict[str, Front]:
    db, now = activity.db, activity.clock.now()
    with db.read() as connection:
        return lines.fronts(db, connection, workflows, now, activity.registry.queues)


def blocked(activity: Activity, front: Front) -> Blocked | None:
    run = front.run
    if run.is_early(activity.clock.now()):
        return Blocked(run, run.scheduled_at)
    return Blocked(run) if run.status == "failed" or front.is_held else None


def claim_front(activity: Activity, run: RunRow, owner: Owner) -> Claim[RunRow] | Blocked:
    """Claims a run that is not blocked, though it may have had an owner or waited for a worker."""
    with activity.db.write(durable=False) as connection:
        if run.owner is None and (wait := deploys.obstacle(activity.registry, run)):
            return Blocked(run, deploys.leave(activity, connection, run, wait))
        return claims.of_run(activity.db, connection, run, owner, activity.clock.now())


def work(activity: Activity, claim: Claim[RunRow]) -> Blocked | None:
    """Calls the run's handler until the run ends or waits, or the activity's time is over."""
    run = activity.note_claim(claim).row
    while run.owner:
        if wait := deploys.obstacle(activity.registry, run):
            with activity.db.write(durable=False) as connection:
                return Blocked(run, deploys.leave(activity, connection, run, wait))
        try:
            (ticks.attempt if run.task.startswith(CHAIN_PREFIX) else steps.attempt)(activity, claim)
        except Parked:  # It stays its line's head, and the limit wakes it.
            with activity.db.write(durable=False) as connection:
                claim.write(connection, **Transition.WAIT.of(run), crashes=run.crashes)
            claim.committed()
            activity.release()
            return Blocked(run)
        if activity.over:
            break
    return None
