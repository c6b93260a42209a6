"""Carries out what a person has asked of a workflow, or refuses it in words for that person."""

from __future__ import annotations

import json
import shlex
from dataclasses import dataclass

from sqlalchemy import Connection

from corral.engine.activity import Activity
from corral.model import limits, naming
from corral.model.checks import label
from corral.model.contract import DROP_JOB, RETRY_JOB, Request
from corral.model.errors import InvalidInput, WrongState
from corral.model.rows import RunRow
from corral.model.schedules import schedule_of
from corral.model.text import printable, shorten
from corral.store import holds, lines, messages, requests, runs, schedules
from corral.store.requests import Done
from corral.store.steering import Steering
from corral.values.codec import message


@dataclass
class _OwnSteering(Steering):
    """Doesn't wake the asking workflow. It rereads SQL anyway, and may end before the signal."""

    asker: str | None = None

    def wake(self, run: RunRow) -> None:
        if run.workflow != self.asker:
            super().wake(run)


def carry_out(activity: Activity, connection: Connection, request: Request) -> str:
    """Returns the reply. To refuse, it raises `InvalidInput` or `WrongState`."""
    db, workflow, now = activity.db, activity.input.workflow, activity.clock.now()
    if request.kind == "terminate":
        requests.pause_terminated(db, connection, workflow, request.id, now)
        return "A lane was terminated, so the run is paused."
    if requests.is_recorded(db, connection, workflow, request.id):
        return "It is done."
    steering = _OwnSteering(db, connection, now, asker=None if request.via_lane else workflow)
    if naming.is_line(workflow):
        done = _of_line(activity, steering, request)
    else:
        run = runs.get(db, connection, activity.input.run_id)
        done = (_of_schedule if schedule_of(run.task) else _of_run)(steering, run, request)
    requests.record(db, connection, workflow, request.id, done, now)
    return done.answer


def _of_schedule(steering: Steering, chain: RunRow, request: Request) -> Done:
    """A cancel of the chain alone would stop nothing, since a worker would start another."""
    name = schedule_of(chain.task)
    if request.kind == "cancel" or request.name == "pause":
        if not schedules.pause(steering, name):
            raise WrongState("The schedule is paused already.")
        return Done("paused", "The schedule is paused. The runs that it has started go on.")
    if request.name != "resume":
        raise InvalidInput(f"A schedule takes pause and resume, and no {_shown(request.name)}.")
    if not schedules.resume(steering, name):
        raise WrongState("The schedule is not paused.")
    return Done("resumed", "The schedule goes on, with a new workflow.")


def _of_run(steering: Steering, run: RunRow, request: Request) -> Done:
    if request.kind == "cancel":
        if steering.live(run.id, "cancelled").ending:
            raise WrongState("The flow is ending already, once its compensations are done.")
        steering.cancel(run.id)
        return Done("cancelled", "The run is cancelled.")
    if run.traits.takes_messages and (request.data or request.name not in ("pause", "resume")):
        return _send(steering, run, request)
    pause = holds.of(steering.db, steering.connection, run).get(holds.PAUSED)
    if request.name == "pause":
        steering.pause(run.id)
        if pause and not pause.detail:  # A pause with a detail may be one that passes by itself.
            raise WrongState("The run is paused already.")
        return Done("paused", "The run is paused. The calls under way may still commit.")
    if request.name == "resume":
        steering.resume(run.id)
        if not pause:
            raise WrongState("The run is not paused.")
        return Done("resumed", "The run goes on.")
    raise InvalidInput(f"This run takes pause and resume, and no {_shown(request.name)}.")


def _send(steering: Steering, run: RunRow, request: Request) -> Done:
    what = f"The message {label(request.name, 'The name of a message')!r}"
    value = message(_value(request), what, limits.FLOW_VALUE_BYTES)
    messages.send(steering, run.id, request.name, value)
    awaited = json.loads(run.awaits or "{}").get("name")
    now = f" It now waits for {awaited!r}." if awaited else ""
    fate = "delivered." if awaited == request.name else f"kept until the flow waits for it.{now}"
    return Done("sent the message", f"{what} is {fate}", f"{request.name}: {shorten(value, 120)}")


def _of_line(activity: Activity, steering: Steering, request: Request) -> Done:
    db, connection, line = steering.db, steering.connection, activity.input.workflow
    found = lines.fronts(db, connection, [line], steering.now, activity.registry.queues)
    front, target = found[line].run if found else None, requests.target_of(line)
    if request.kind == "cancel":
        steering.cancel_line(line)
        holds.lift(db, connection, target)
        return Done("cancelled", "The line's jobs are cancelled.")
    if request.name == "pause":
        if holds.paused_among(db, connection, [target]):
            raise WrongState("The line is paused already.")
        holds.add(db, connection, target)
        return Done("paused", "The line is paused. The job under way may still commit.")
    if request.name == "resume":
        paused = holds.paused_among(db, connection, [target, front.id] if front else [target])
        for each in sorted(paused):
            holds.lift(db, connection, each)
        if front and (hold := holds.of(db, connection, front).get(holds.PAUSED)):
            flags = shlex.join(holds.resume_flags(hold, front))
            raise WrongState(f"The whole queue is paused. Use `corral resume {flags}`.")
        if not paused:
            raise WrongState("The line is not paused.")
        return Done("resumed", "The line is no longer paused.")
    if request.name not in (RETRY_JOB, DROP_JOB):
        known = f"pause, resume, {RETRY_JOB} and {DROP_JOB}"
        raise InvalidInput(f"A line takes {known}, and no {_shown(request.name)}.")
    if front is None or front.status != "failed":
        raise WrongState("No failed job holds this line.")
    if _value(request) not in (None, front.id):
        raise WrongState(f"The failed job that holds this line is {front.id}, and no other.")
    if request.name == DROP_JOB:
        steering.cancel(front.id)
        return Done(
            "dropped the failed job of", f"Job {front.id} is cancelled, and the rest go on."
        )
    steering.retry(front.id, activity.registry.for_retry(front), None, activity.registry.max_depth)
    return Done("retried the failed job of", f"Job {front.id} is tried again.")


def _value(request: Request) -> object:
    if len(request.data or "") > limits.FLOW_VALUE_BYTES:
        raise InvalidInput(f"The data is over the limit of {limits.FLOW_VALUE_BYTES // 1024} KB.")
    try:
        return json.loads(request.data or "null")
    except (ValueError, RecursionError):
        raise InvalidInput("The data must be one JSON value. Put text in double quotes.") from None


def _shown(name: str) -> str:
    return repr(shorten(printable(name), 60))
