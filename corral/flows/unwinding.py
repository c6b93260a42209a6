"""Takes a flow that has failed or was cancelled to its end: its runs stop, then it is compensated.

It works from the stored compensations alone, so it needs neither the flow's code nor its journal.
"""

from __future__ import annotations

import functools
import logging
from datetime import datetime

from sqlalchemy import Connection

from corral.engine import deploys, receipts
from corral.engine.activity import Activity
from corral.engine.attempts import receipt_alone, transact
from corral.engine.permits import Permit
from corral.engine.transaction import Transaction
from corral.flows import waits
from corral.flows.batch import call_action, obstacle_to_call
from corral.flows.waits import AGAIN, Next
from corral.model.faults import CallId, Fault
from corral.model.rows import Compensation, RunRow
from corral.model.transitions import Transition
from corral.model.waits import Wait, WaitKind
from corral.store import claims, compensations, endings, flow_runs, runs
from corral.store.claims import Claim
from corral.store.steering import Steering


def step(activity: Activity) -> Next | None:
    """Does the next thing. None if that was a compensation, which another may follow at once."""
    db, run_id = activity.db, activity.input.run_id
    with db.write(durable=False) as connection:
        flow, now = runs.get(db, connection, run_id), activity.clock.now()
        if flow.stage is None or flow.ending is None:
            return AGAIN
        if flow_runs.first_live(db, connection, flow.id):
            Steering(db, connection, now).cancel_started(flow)
            if live := flow_runs.first_live(db, connection, flow.id):
                return waits.begin_to_wait(activity, connection, flow, live, now)
        if (due := compensations.next_due(db, connection, flow.id)) is None:
            endings.end_unwinding(db, connection, flow, now)
            activity.worker.log(logging.INFO, flow, f"{flow.status}, and has cleaned up.")
            return AGAIN
        if flow.attempt and flow.is_early(now):
            return "wait", flow.scheduled_at
        if wait := _obstacle(activity, flow, due):
            until = deploys.leave(activity, connection, flow, wait)
            runs.annotate(db, connection, flow, endless=None)
            return "wait", until
        claim = claims.of_run(db, connection, flow, activity.owner, now)
    activity.note_claim(claim)
    if not activity.stopping.is_set():
        _compensate(activity, claim, due)
    return None


def _obstacle(activity: Activity, flow: RunRow, due: Compensation) -> Wait | None:
    """Only the app's `around` functions need the flow's own arguments."""
    registry = activity.registry
    wait = deploys.obstacle(activity, flow)
    if wait and (wait.kind is not WaitKind.ARGUMENTS or registry.arounds or flow.context):
        return wait
    if wait := activity.worker.groups.obstacle(due.action):
        return wait
    if why := obstacle_to_call(registry, due.action, due.args, "action"):
        return Wait(kind=WaitKind.ARGUMENTS, subject=due.action, detail=why, task=due.action)
    return None


def _compensate(activity: Activity, claim: Claim[RunRow], due: Compensation) -> None:
    flow, action = claim.row, activity.registry[due.action]
    settings = activity.registry[flow.task].settings(flow, action.options)
    call, permit = CallId.at(due.iteration), Permit.of(activity, claim, settings.limit)

    def body(transaction: Transaction) -> None:
        transaction.begin_call(call)
        call_action(transaction, flow, action, due.iteration, due.args)
        now = activity.clock.now()
        transaction.commit(
            functools.partial(compensations.record, activity.db, which=due, done_at=now),
            **dict.fromkeys(("owner", "error", "step_at", "endless")),
            iterations=flow.iterations + 1,
            attempt=0,
        )

    def record(fault: Fault) -> None:
        if not receipts.put_off(activity, claim, fault, settings):
            with receipt_alone(activity, claim, owner=None) as connection:
                error = _fail(activity, connection, due, fault, activity.clock.now())
            activity.worker.log(logging.ERROR, flow, f"failed. {error}", fault=fault)

    activity.faults.attempt(
        lambda: transact(activity, [claim], settings, body, call=call, permit=permit), record
    )


def _fail(
    activity: Activity, connection: Connection, due: Compensation, fault: Fault, now: datetime
) -> str:
    db = activity.db
    flow = runs.get(db, connection, due.run_id)
    error = (
        f"Its compensation {due.action} failed: {fault.error}. A retry goes on with that one, and "
        f"then the older ones. They are due because {endings.cause_of_unwinding(flow)}"
    )
    compensations.record(db, connection, due, error=fault.error)
    endings.end(db, connection, flow, Transition.FAIL, now, error=error, traceback=fault.traceback)
    return error
