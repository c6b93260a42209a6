"""Answers one command of a flow. One whose position is in the journal is answered from there."""

from __future__ import annotations

import logging
from datetime import datetime

from sqlalchemy import Connection

from corral.engine import deploys, expiry
from corral.engine.activity import Activity
from corral.engine.permits import Parked
from corral.engine.watchdog import blocking_activity
from corral.flows import awaited, batch, unwinding, waits
from corral.flows.waits import AGAIN, Next
from corral.model.commands import Command
from corral.model.contract import ANY_GROUP, ActivityResult
from corral.model.rows import RunRow
from corral.model.transitions import Transition
from corral.model.waits import Wait, WaitKind
from corral.store import claims, endings, flow_runs, holds, journal, runs


@blocking_activity
def step_flow(activity: Activity) -> ActivityResult:
    db, command, run_id = activity.db, activity.input.command, activity.input.run_id
    assert command is not None
    try:
        then, until = _work(activity, command)
    except Parked:  # A limit rings the doorbell when the turn of its actions nears.
        then, until = "wait", None
    with db.read() as connection:
        run = runs.get(db, connection, run_id)
        reply = journal.since(db, connection, run_id, command.position)
        if then == "wait" and waits.has_missed_the_end(activity, connection, run):
            then = "wait" if holds.stop(db, connection, run) else "again"
    if command.kind == "open" and run.started_at:
        reply.task, reply.args, reply.began = run.task, run.args, run.started_at.timestamp()
    reply.unwinding = run.ending is not None
    reply.move = command.kind == "stall" and until is not None and not reply.unwinding
    result = activity.result(run_id, then, until)
    result.reply = reply
    result.progress.awaited_type = awaited.type_of(run.awaits) if run.awaits else None
    return result


def _work(activity: Activity, command: Command) -> Next:
    """Compensations follow each other in one activity, each in a transaction of its own."""
    while True:
        if then := _step(activity, command) or unwinding.step(activity):
            return then
        if activity.over:
            return AGAIN


def _step(activity: Activity, command: Command) -> Next | None:
    """None if the flow has failed or was cancelled, so that its commands no longer count."""
    db, run_id = activity.db, activity.input.run_id
    has_batch = command.kind in ("commit", "finish")
    with db.write(durable=False) as connection:
        run, now = runs.get(db, connection, run_id), activity.clock.now()
        if not (has_batch or command.kind == "open" or run.ending):
            # A batch's former owner may hang with the row locked, and only a claim ends that.
            run = runs.get(db, connection, run_id, lock=True)
        if run.stage is None:
            return AGAIN
        if holds.stop(db, connection, run):
            return "wait", None
        if run.ending:
            return None
        if command.kind != "open" and journal.length(db, connection, run_id) != command.position:
            return AGAIN
        if has_batch and run.endless is not None:  # An edit has taken its wait away.
            waits.stop_waiting(activity, connection, run, now)
        if (has_batch or run.started_at is None) and run.is_early(now):
            return "wait", run.scheduled_at
        if wait := _obstacle(activity, run, command):
            stalled = command.worker if command.kind == "stall" else None
            until = deploys.leave(activity, connection, run, wait, stalled)
            runs.annotate(db, connection, run, awaits=None, endless=None)
            return "wait", until
        if not expiry.begin_or_end(activity, connection, run):
            return AGAIN
        if not has_batch:
            return _answer(activity, connection, run, command, now)
        claim = claims.of_run(db, connection, run, activity.owner, now)
    activity.note_claim(claim)
    if not command.actions:  # If this worker's group has no free slot, any other worker will do.
        activity.next_group = ANY_GROUP
    if not activity.stopping.is_set():
        batch.commit(activity, claim, command)
    return AGAIN


def _obstacle(activity: Activity, run: RunRow, command: Command) -> Wait | None:
    if command.kind == "stall":
        return Wait(kind=WaitKind.CODE, detail=command.error or "")
    return deploys.obstacle(activity, run) or batch.obstacle(activity, command)


def _answer(
    activity: Activity, connection: Connection, run: RunRow, command: Command, now: datetime
) -> Next:
    db = activity.db
    if command.kind == "open" and (run.stage != "head" or run.started_at is None):
        began = run.started_at or now
        # A caller whose clock is ahead stores a time that is still to come here.
        due = run.scheduled_at if run.started_at else min(now, run.scheduled_at)
        runs.change(
            db, connection, run, stage="head", joins_at=None, started_at=began, scheduled_at=due
        )
    elif command.kind == "outcome":
        wait = waits.for_run if command.run else waits.for_time_or_message
        return wait(activity, connection, run, command, now)
    elif command.kind == "fail":
        traceback = command.traceback
        if command.forget:
            journal.forget(db, connection, run.id, command.position - 1)
        if command.run:
            flow_runs.mark_for_retry(db, connection, run.id, command.run)
        elif command.forget:
            traceback = f"{run.traceback or ''}\nThen, in the flow:\n{traceback}"
        failure = {"error": command.error, "traceback": traceback}
        endings.end(db, connection, run, Transition.FAIL, now, **failure)
        activity.worker.log(logging.ERROR, run, f"failed. {command.error}")
    return AGAIN
