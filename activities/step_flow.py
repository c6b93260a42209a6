"""Answers one ask of a flow. An ask whose position is in the journal is answered from there."""

from __future__ import annotations

import json
import logging
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from corral.engine.activity import POLL_SECONDS, Shift
from corral.flows.batch import commit_batch
from corral.model.commands import Ask, Entry
from corral.model.contract import Outlook
from corral.model.info import Status
from corral.store import claims, endings, journal, lines, messages, reading

_Next = tuple[str, datetime | None]  # "again" or "wait", and until when
_AGAIN: _Next = "again", None


def work(shift: Shift) -> Outlook:
    db, ask, run_id = shift.db, shift.turn.ask, shift.turn.run_id
    assert ask is not None
    claim, (then, until) = None, _AGAIN
    with db.note() as connection:
        now, has_batch = shift.clock.now(), ask.kind in ("commit", "finish")
        # A batch's former owner may hang with the row locked, and only a claim ends that.
        run = reading.row(db, connection, run_id, lock=not has_batch and ask.kind != "open")
        if run.stage is None or (
            ask.kind != "open" and journal.length(db, connection, run_id) != ask.position
        ):
            pass
        elif lines.holds(db, connection, run):
            then = "wait"
        elif (has_batch or run.started_at is None) and _is_early(run, now):
            then, until = "wait", run.scheduled_at
        elif not has_batch:
            then, until = _answer(shift, connection, run, ask, now)
        elif all(shift.app.registry.find(name, "action") for name in set(ask.actions)):
            claim = claims.of_run(db, connection, run, shift.owner, now)
        else:
            then, until = _stall(shift, connection, run, "a worker that knows its actions", now)
    if claim and not shift.stopping.is_set():
        commit_batch(shift, shift.holds(claim), ask)
    elif claim:
        shift.holds(claim)
    with db.read() as connection:
        run = reading.row(db, connection, run_id)
        reply = journal.since(db, connection, run_id, ask.position)
    if ask.kind == "open" and run.started_at:
        reply.task, reply.args, reply.began = run.task, run.args, run.started_at.timestamp()
    outlook = shift.outlook(run_id, then, until)
    outlook.reply = reply
    return outlook


def _is_early(run: Any, now: datetime) -> bool:
    return bool(run.scheduled_at > now and run.status == "pending" and run.stage != "ready")


def _answer(shift: Shift, connection: Connection, run: Any, ask: Ask, now: datetime) -> _Next:
    if ask.kind == "open" and run.stage != "head":
        _set(shift, connection, run, stage="head", joins_at=None, started_at=run.started_at or now)
    elif ask.kind == "stall":
        return _stall(shift, connection, run, ask.error, now)
    elif ask.kind == "outcome":
        return _outcome(shift, connection, run, ask, now)
    elif ask.kind == "fail":
        failure = {"error": ask.error, "traceback": ask.traceback}
        if ask.forget:
            journal.forget(shift.db, connection, run.id, ask.position - 1)
            failure["traceback"] = f"{run.traceback or ''}\nThen, in the flow:\n{ask.traceback}"
        endings.end(shift.db, connection, run, Status.FAILED, now, **failure)
        shift.log(logging.ERROR, run, f"failed. {ask.error}")
    return _AGAIN


def _stall(shift: Shift, connection: Connection, run: Any, why: str | None, now: datetime) -> _Next:
    if run.waiting_for != why and run.owner is None:
        _set(shift, connection, run, status="pending", waiting_for=why)
        shift.log(logging.WARNING, run, f"waiting for {why}")
    return "wait", now + timedelta(seconds=POLL_SECONDS)


def _outcome(shift: Shift, connection: Connection, run: Any, ask: Ask, now: datetime) -> _Next:
    """Ends a sleep or a wait, if its message or its deadline, the run's time, has come."""
    db, value = shift.db, None
    deadline = None if ask.seconds is None else run.scheduled_at
    if ask.message:
        if ask.value and ask.error:
            messages.keep_refused(db, connection, run.id, ask, now)
        value = messages.take(db, connection, run.id, ask.message, deadline)
    if value is not None or (deadline and deadline <= now):
        entry = Entry.answering(ask, now.timestamp(), value=value)
        journal.add(db, connection, run.id, ask.position, entry)
        idle = dict.fromkeys(("waiting_for", "awaits", "endless"))
        due = min(now, run.scheduled_at)
        _set(shift, connection, run, status="calculating", scheduled_at=due, **idle)
        return _AGAIN
    waits: dict[str, Any] = {"status": "pending", "waiting_for": None}
    if ask.message:
        waits["waiting_for"] = f"the message {ask.message}"
        waits["awaits"] = json.dumps(
            {"name": ask.message, "schema": json.loads(ask.schema or "{}")}
        )
        waits["endless"] = deadline is None
    _set(shift, connection, run, **waits)
    return "wait", deadline


def _set(shift: Shift, connection: Connection, run: Any, **columns: Any) -> None:
    runs = shift.db.tables.runs
    update = runs.update().filter_by(seq=run.seq, epoch=run.epoch)
    if not connection.execute(update.values(epoch=run.epoch + 1, **columns)).rowcount:
        raise claims.Fenced
