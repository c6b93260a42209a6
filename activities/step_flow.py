"""Answers one command of a flow. One whose position is in the journal is answered from there."""

from __future__ import annotations

import json
import logging
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from corral.engine import deploys
from corral.engine.activity import Activity
from corral.engine.watchdog import blocking_activity
from corral.flows.batch import commit_batch
from corral.model.commands import Command, Entry
from corral.model.contract import ActivityResult, Then
from corral.model.rows import RunRow
from corral.model.transitions import Transition
from corral.model.waits import Wait, WaitKind
from corral.store import claims, endings, holds, journal, messages, runs

_Next = tuple[Then, datetime | None]
_AGAIN: _Next = "again", None


@blocking_activity
def step_flow(activity: Activity) -> ActivityResult:
    db, command, run_id = activity.db, activity.input.command, activity.input.run_id
    assert command is not None
    claim, (then, until) = None, _AGAIN
    with db.write(durable=False) as connection:
        now, has_batch = activity.clock.now(), command.kind in ("commit", "finish")
        # A batch's former owner may hang with the row locked, and only a claim ends that.
        run = runs.get(db, connection, run_id, lock=not has_batch and command.kind != "open")
        if run.stage is None or (
            command.kind != "open" and journal.length(db, connection, run_id) != command.position
        ):
            pass
        elif holds.of(db, connection, run):
            then = "wait"
        elif (has_batch or run.started_at is None) and run.is_early(now):
            then, until = "wait", run.scheduled_at
        elif command.kind != "stall" and (wait := deploys.obstacle(activity.registry, run)):
            then, until = "wait", deploys.leave(activity, connection, run, wait)
        elif not has_batch:
            then, until = _answer(activity, connection, run, command, now)
        elif lacking := [a for a in command.actions if not activity.registry.find(a, "action")]:
            wait = Wait(kind=WaitKind.CODE, detail=f"this worker has no action {lacking[0]}")
            then, until = "wait", deploys.leave(activity, connection, run, wait)
        else:
            claim = claims.of_run(db, connection, run, activity.owner, now)
    if claim and not activity.stopping.is_set():
        commit_batch(activity, activity.holds(claim), command)
    elif claim:
        activity.holds(claim)
    with db.read() as connection:
        run = runs.get(db, connection, run_id)
        reply = journal.since(db, connection, run_id, command.position)
    if command.kind == "open" and run.started_at:
        reply.task, reply.args, reply.began = run.task, run.args, run.started_at.timestamp()
    result = activity.result(run_id, then, until)
    result.reply = reply
    return result


def _answer(
    activity: Activity, connection: Connection, run: RunRow, command: Command, now: datetime
) -> _Next:
    if command.kind == "open" and run.stage != "head":
        runs.change(
            activity.db,
            connection,
            run,
            stage="head",
            joins_at=None,
            started_at=run.started_at or now,
        )
    elif command.kind == "stall":
        wait = Wait(kind=WaitKind.CODE, detail=command.error or "")
        return "wait", deploys.leave(activity, connection, run, wait, command.worker)
    elif command.kind == "outcome":
        return _outcome(activity, connection, run, command, now)
    elif command.kind == "fail":
        failure = {"error": command.error, "traceback": command.traceback}
        if command.forget:
            journal.forget(activity.db, connection, run.id, command.position - 1)
            failure["traceback"] = f"{run.traceback or ''}\nThen, in the flow:\n{command.traceback}"
        endings.end(activity.db, connection, run, Transition.FAIL, now, **failure)
        activity.worker.log(logging.ERROR, run, f"failed. {command.error}")
    return _AGAIN


def _outcome(
    activity: Activity, connection: Connection, run: RunRow, command: Command, now: datetime
) -> _Next:
    """Ends a sleep or a wait, if its message or its deadline, the run's time, has come."""
    db, value = activity.db, None
    deadline = None if command.seconds is None else run.scheduled_at
    if command.message:
        if command.value and command.error:
            messages.keep_refused(db, connection, run.id, command, now)
        value = messages.take(db, connection, run.id, command.message, deadline)
    if value is not None or (deadline and deadline <= now):
        entry = Entry.answering(command, now.timestamp(), value=value)
        journal.add(db, connection, run.id, command.position, entry)
        idle = dict.fromkeys(("wait", "awaits", "endless"))
        due = min(now, run.scheduled_at)
        runs.change(db, connection, run, Transition.BEGIN, scheduled_at=due, **idle)
        return _AGAIN
    waits: dict[str, Any] = {"wait": None}
    if command.message:
        waits["awaits"] = json.dumps(
            {"name": command.message, "schema": json.loads(command.schema or "{}")}
        )
        waits["endless"] = deadline is None
    runs.change(db, connection, run, Transition.WAIT, **waits)
    return "wait", deadline
