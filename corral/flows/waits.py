"""Ends a flow's sleep or wait if it is over, and otherwise records what the flow waits for."""

from __future__ import annotations

import json
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from corral.engine.activity import Activity
from corral.model import limits
from corral.model.commands import Command, Entry, Outcome
from corral.model.contract import Then
from corral.model.errors import RunNotFound
from corral.model.info import Status
from corral.model.rows import RunRow
from corral.model.transitions import Transition
from corral.model.waits import Wait, WaitKind
from corral.store import flow_runs, journal, messages, reading, runs

Next = tuple[Then, datetime | None]
AGAIN: Next = "again", None

IDLE: dict[str, Any] = dict.fromkeys(("wait", "awaits", "endless"))
"""The columns of a flow that waits for no message and no run."""

_SMALL = 1000  # the most characters of arguments and result for which a run is prefetched


def for_time_or_message(
    activity: Activity, connection: Connection, flow: RunRow, command: Command, now: datetime
) -> Next:
    """The flow's previous commit has stored the deadline as its `scheduled_at`."""
    db, value = activity.db, None
    deadline = None if command.seconds is None else flow.scheduled_at
    if command.until and flow.endless is None:  # The refused message has ended the stored wait.
        deadline = datetime.fromtimestamp(command.until, UTC)
    if command.message:
        if command.value and command.error:
            messages.keep_refused(db, connection, flow.id, command, now)
        value = messages.take(db, connection, flow.id, command.message, deadline)
    if value is not None or (deadline and deadline <= now):
        until = deadline.timestamp() if deadline and value is not None else None
        return _answer(activity, connection, flow, command, now, value=value, until=until)
    waits = IDLE | {"scheduled_at": deadline or flow.scheduled_at}
    if command.message:
        waits["awaits"] = json.dumps(
            {"name": command.message, "schema": json.loads(command.schema or "{}")}
        )
        waits["endless"] = deadline is None
    runs.change(db, connection, flow, Transition.WAIT, **waits)
    return "wait", deadline


def for_run(
    activity: Activity, connection: Connection, flow: RunRow, command: Command, now: datetime
) -> Next:
    """The timeout counts from the first check, so a retry of the flow waits anew."""
    assert command.run is not None
    db, deadline = activity.db, None
    if command.seconds is not None:
        is_first_look = flow.endless is not False
        deadline = now + timedelta(seconds=command.seconds) if is_first_look else flow.scheduled_at
    try:
        run = runs.get(db, connection, command.run)
    except RunNotFound:
        error = f"Run {command.run} was pruned after its flow had ended. Start a new flow."
        return _answer(activity, connection, flow, command, now, error=error)
    passed = deadline if deadline and deadline <= now else None
    if run.finished_at and not (passed and run.finished_at > passed):
        reader = reading.Reader(db, connection, now)
        ahead = flow_runs.complete(db, connection, command.ahead, _SMALL) if command.ahead else []
        found = {each.id: _outcome(reader, each) for each in ahead if not each.option("dry_run")}
        found[run.id] = _outcome(reader, run, command.point)
        return _answer(activity, connection, flow, command, now, outcomes=found)
    if passed:
        return _answer(activity, connection, flow, command, now)
    return begin_to_wait(activity, connection, flow, run, now, deadline)


def _outcome(reader: reading.Reader, run: RunRow, point: str | None = None) -> Outcome:
    """All that `wait` and `result` need, or only what the method called `point` does."""
    outcome: Outcome = {"task": run.current.task}
    is_complete = run.status == Status.COMPLETE
    if point != "result" or not is_complete:
        outcome["info"] = reader.info(run, None).model_dump_json()
    if point != "wait" and is_complete:
        outcome["result"] = run.result or "null"
    size = max(len(outcome.get("result", "").encode()), len(outcome.get("info", "").encode()) // 2)
    if size > limits.FLOW_VALUE_BYTES:
        error = (
            f"What run {run.id} of {run.task} gives is over a flow's limit of "
            f"{limits.FLOW_VALUE_BYTES // limits.KB} KB. Have it store the data and return a key."
        )
        return {"error": error}
    return outcome


def begin_to_wait(
    activity: Activity,
    connection: Connection,
    flow: RunRow,
    run: RunRow,
    now: datetime,
    deadline: datetime | None = None,
) -> Next:
    """Once this has committed, the caller must ask `has_missed_the_end`."""
    former = flow.stored_wait
    since = former.since if former and former.subject == run.id and former.since else now
    wait = Wait(kind=WaitKind.RUN, subject=run.id, detail=run.task, since=since)
    columns = {"wait": wait.model_dump_json(), "awaits": None, "endless": deadline is None}
    due = deadline or min(now, flow.scheduled_at)
    runs.change(activity.db, connection, flow, Transition.WAIT, scheduled_at=due, **columns)
    if flow_runs.watch(activity.db, connection, flow, run):
        return "wait", deadline
    again = now + min(max((now - since) / 4, timedelta(seconds=0.2)), timedelta(minutes=1))
    return "wait", min(again, deadline or again)


def has_missed_the_end(activity: Activity, connection: Connection, flow: RunRow) -> bool:
    """Whether the awaited run has ended, perhaps before the relay could see that it is awaited."""
    wait = flow.stored_wait
    if wait is None or wait.kind is not WaitKind.RUN:
        return False
    return runs.get(activity.db, connection, wait.subject).finished_at is not None


def stop_waiting(activity: Activity, connection: Connection, flow: RunRow, now: datetime) -> None:
    due = min(now, flow.scheduled_at)
    runs.change(activity.db, connection, flow, Transition.BEGIN, scheduled_at=due, **IDLE)


def _answer(
    activity: Activity,
    connection: Connection,
    flow: RunRow,
    command: Command,
    now: datetime,
    **outcome: Any,
) -> Next:
    entry = Entry.answering(command, now.timestamp(), **outcome)
    journal.add(activity.db, connection, flow.id, command.position, entry)
    stop_waiting(activity, connection, flow, now)
    return AGAIN
