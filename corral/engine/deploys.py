"""During a deploy, old and new code run side by side. Each leaves to the other what it can't do.

In the same way, a worker leaves the tasks of other groups to their workers.
"""

from __future__ import annotations

import logging
from datetime import datetime, timedelta

from sqlalchemy import Connection

from corral.db.database import Database
from corral.engine import roles
from corral.engine.activity import Activity
from corral.model import limits
from corral.model.contract import ANY_GROUP
from corral.model.errors import InvalidInput
from corral.model.kinds import CALLED_IN_SEQUENCE
from corral.model.roles import Previewed
from corral.model.rows import RunRow
from corral.model.transitions import Transition
from corral.model.waits import FOR_A_WORKER, Wait, WaitKind
from corral.store import claims, endings, runs, workers
from corral.tasks import carrying

_IN_HEARTBEATS = (WaitKind.TASK, WaitKind.GROUP, WaitKind.LOGIN, WaitKind.ROLE)
"""Workers report their tasks, groups and roles, so these waits need no record of who has tried."""


def obstacle(activity: Activity, run: RunRow) -> Wait | None:
    """Why this worker can't make the run's next call, if it can't."""
    step, registry = run.current, activity.registry
    kinds = CALLED_IN_SEQUENCE if run.traits.calls_in_sequence else (run.kind,)
    if (definition := registry.find(step.task, *kinds)) is None:
        return Wait(kind=WaitKind.TASK, subject=step.task)
    if wait := activity.worker.groups.obstacle(step.task):
        return wait
    if run.tenant and registry.tenant is None:  # What it starts would have no tenant.
        return Wait(kind=WaitKind.TENANTS)
    try:
        definition.signature.read(step.args)
        if run.context:
            carrying.restored(registry, run.context)
    except Exception as error:  # A validator of the app's may raise anything.
        said = str(error) if isinstance(error, InvalidInput) else repr(error)
        return Wait(kind=WaitKind.ARGUMENTS, subject=step.task, detail=said)
    return None


def admit_bulk(activity: Activity, connection: Connection, run: RunRow) -> Wait | Previewed | None:
    """Why this worker must leave a bulk run to another, or else its preview's session, if any.

    It raises `Refused` for a run that no worker may do.
    """
    if wait := obstacle(activity, run):
        return wait
    try:
        return roles.admit(activity.registry, activity.db, connection, run)
    except roles.OtherRole as other:
        return other.wait


def leave(
    activity: Activity,
    connection: Connection,
    run: RunRow,
    wait: Wait,
    worker: str | None = None,
) -> datetime | None:
    """Leaves `run` to another worker than this one, or than `worker`. Returns when to look again.

    With no time, the run is woken when a worker comes or goes. One whose arguments no live worker
    has been able to read for longer than a deploy takes is failed. One whose group has a live
    worker does not wait: the activity's result sends its workflow to that group.
    """
    db, now = activity.db, activity.clock.now()
    if not run.traits.has_items:  # The claim is dropped below, so stop its owner first.
        claims.take_over(db, connection, run, claims.tag(run.id), activity.owner)
    live, former = workers.live(db, connection), run.stored_wait
    was_for_a_group = former is not None and former.kind is WaitKind.GROUP
    if wait.kind is WaitKind.GROUP and live.serves(wait.subject, wait.task):
        # Any other wait stays, since it records which of that group's workers have tried.
        if was_for_a_group or (run.owner and not run.traits.has_items):
            _put_down(db, connection, run, None)
        activity.next_group = wait.subject
        return now
    activity.next_group = ANY_GROUP
    # The time for which its group was down does not count towards a deploy's.
    has_come = was_for_a_group and wait.kind is not WaitKind.GROUP
    if former is None or former.kind not in FOR_A_WORKER or has_come:
        former = wait
        activity.worker.log(logging.WARNING, run, f"waiting for {db.scrub(wait.words())}")
    knowing = live.knowing(wait.task or run.current.task) & live.with_role(wait)
    tried = set() if wait.kind in _IN_HEARTBEATS else knowing & set(former.tried)
    tried.add(worker or activity.worker.id)
    since, detail = former.since or now, db.scrub(wait.detail)
    ends = since + timedelta(seconds=limits.DEPLOY_SECONDS)
    if wait.kind is WaitKind.ARGUMENTS and now >= ends and knowing <= tried:
        error = f"InvalidInput: {detail}"
        endings.end(db, connection, run, Transition.FAIL, now, error=error, traceback="")
        activity.worker.log(logging.ERROR, run, f"failed. {error}")
        return now
    wait = wait.model_copy(update={"since": since, "tried": tuple(tried), "detail": detail})
    _put_down(db, connection, run, wait.model_dump_json())
    if knowing - tried:  # Temporal picks a worker by chance, so it may take some tries.
        return now + min(max((now - since) / 4, timedelta(seconds=0.05)), timedelta(minutes=1))
    return ends if wait.kind is WaitKind.ARGUMENTS else None


def _put_down(db: Database, connection: Connection, run: RunRow, wait: str | None) -> None:
    if run.traits.has_items:  # Its lanes may be at work in other workers.
        runs.annotate(db, connection, run, wait=wait)
    else:
        claims.give_back(db, connection, run, wait=wait)


def take_up(db: Database, connection: Connection, run: RunRow) -> None:
    """Notes that a bulk run no longer waits for a worker. Any other run's claim does that."""
    if (wait := run.stored_wait) and wait.kind in FOR_A_WORKER:
        runs.annotate(db, connection, run, wait=None)
