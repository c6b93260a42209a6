"""Steers a run or a queue for a person, and records it."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from corral.api.app import App
from corral.api.queues import Queue, Whole
from corral.api.run import Run
from corral.model.info import RunInfo, Status
from corral.model.rows import RunRow
from corral.model.times import moment
from corral.model.transitions import Transition
from corral.ops import shown, undoing
from corral.ops.audit import Actor, recording
from corral.ops.subjects import OfWait, awaited, ended
from corral.ops.words import brief, when
from corral.store import holds, moot, runs, stop_requests, undo
from corral.store.steering import Steering

_WORKING = (Status.PENDING, Status.CALCULATING)
_LIVE = (*_WORKING, Status.PAUSED)


@dataclass(frozen=True)
class Verb:
    name: Any
    """The name of both the command and the method of `Run`."""
    done: str
    usual: tuple[Status, ...]
    """The statuses that a filter means if it names none."""
    about: str

    @property
    def possible(self) -> tuple[Status, ...]:
        """The statuses that it can act on."""
        return {"retry": Transition.RETRY.sources}.get(self.name, self.usual)

    @property
    def grips(self) -> bool:
        """Whether it must keep all the runs of a filter from beginning until it has got to them."""
        return self.name in ("pause", "reschedule", "cancel")


VERBS = {
    verb.name: verb
    for verb in (
        Verb("resume", "resumed", (Status.PAUSED,), "Lifts a pause."),
        Verb("pause", "paused", _WORKING, "The calls under way commit, and no other begins."),
        Verb("retry", "retried", (Status.FAILED,), "Does what has not committed, and no more."),
        Verb("adjust", "adjusted", _LIVE, "Changes the priority, or a bulk run's pace."),
        Verb("reschedule", "rescheduled", (Status.PENDING,), "Moves the time that it waits for."),
        Verb("send", "sent the message", _LIVE, "Gives a flow the message that it waits for."),
        Verb(
            "cancel",
            "cancelled",
            (*_LIVE, Status.FAILED),  # A failed job can be dropped while it holds its line.
            "The calls under way are rolled back. What has committed stays.",
        ),
    )
}


def offered(app: App, run: RunRow, info: RunInfo) -> list[Verb]:
    """The actions that a page offers for the run. Send has a form of its own."""
    verbs = (verb for verb in VERBS.values() if verb.name != "send")
    return [verb for verb in verbs if not obstacle(app, verb, run, info)]


def obstacle(app: App, verb: Verb, run: RunRow, info: RunInfo) -> str | None:
    """Why the action could only fail or change nothing, as a sentence. None if it fits."""
    is_preview = info.changes is not None
    if verb.name == "retry" and info.status in verb.possible:
        return "It is a preview. Make a new one." if is_preview else _retry_obstacle(app, run)
    if verb.name == "cancel" and _can_stop(run):
        return None
    if info.status.final:
        return ended(run)
    fits = run.stage is not None and {
        "resume": info.status is Status.PAUSED and not (info.wait and info.wait.subject),
        "pause": info.status in _WORKING,
        "adjust": True,
        "reschedule": run.has_a_time_to_move and not (run.endless or is_preview),
    }.get(verb.name)
    waits = f", and waits for {info.waiting_for.rstrip('.')}" if info.waiting_for else ""
    return None if fits else f"The run is {info.status}{waits}. It can't be {verb.done} now."


def may_be_retried(app: App, run: RunRow) -> bool:
    """False where a retry would be refused, or do nothing."""
    if _retry_obstacle(app, run):
        return False
    if run.request and run.status == Status.CAPPED:  # Its cap was a part of what was approved.
        return False
    original = undo.original_of(run)
    return not original or (
        bool(app.read(undoing.left_by, run)) and not app.read(undo.obstacle, original)
    )


def _retry_obstacle(app: App, run: RunRow) -> str | None:
    with app.reading() as (db, connection):
        return Steering(db, connection, app.now()).retry_obstacle(run, app.registry.max_depth)


def _can_stop(run: RunRow) -> bool:
    """A failed job that holds its line can still be dropped. A flow that is compensating can't."""
    return (run.stage is not None or not Status(run.status).final) and not run.ending


def steer(app: App, actor: Actor, verb: Verb, run_id: str, /, **given: Any) -> bool:
    """Calls the method `verb` of the run with `given`.

    False if that changed nothing. It then records no event.
    """
    if verb.name == "cancel":
        return _cancel(app, actor, run_id)
    if verb.name == "reschedule":
        given["at"] = moment(given["at"], "at")
    with recording(app, actor) as session:
        is_moot = moot.among(app.binding.db, session.locking(run_id), verb.name, [run_id], given)
        getattr(Run(app, run_id), verb.name)(session=session, **given)
        if not is_moot:
            session.record(run_id, verb.done, detail_of(given))
    return not is_moot


def answering(app: App, actor: Actor, run_id: str, name: str) -> Actor:
    """`actor`, whose message must answer the flow's present wait if that is for `name`.

    A second message would otherwise be kept, and answer the flow's next question unseen.
    """
    wait = OfWait(run_id, app.now())
    with app.reading() as (db, connection):
        if awaited(runs.get(db, connection, run_id)) != name:
            return actor
        return replace(actor, saw=(wait, shown.token(db, connection, wait)))


def _cancel(app: App, actor: Actor, run_id: str) -> bool:
    """On SQLite, asking ends the call under way, so a cancel that would be refused must not ask."""
    if actor.saw and (refusal := app.read(shown.gone, *actor.saw)):
        raise refusal
    if not _can_stop(app.read(runs.get, run_id)):
        return False
    db = app.binding.db
    with stop_requests.asking(db, run_id, app.tenant()), recording(app, actor) as session:
        before = runs.get(db, session.locking(run_id), run_id)
        Run(app, run_id).cancel(session=session)
        after = runs.get(db, session.connection(), run_id)  # It may have ended by itself meanwhile.
        is_done = _can_stop(before) and (after.status == Status.CANCELLED or bool(after.ending))
        if is_done:
            session.record(run_id, VERBS["cancel"].done)
    return is_done


def detail_of(given: Mapping[str, Any]) -> str:
    if "value" in given:
        return f"{given['name']}: {brief(given['value'])}"
    parts = (
        when(value) if isinstance(value, datetime) else f"{name}={value}"
        for name, value in given.items()
    )
    return f"to {', '.join(parts)}" if given else ""


def steer_queue(app: App, actor: Actor, verb: Verb, queue: Queue, key: str | None) -> bool:
    """Pauses or resumes the line of `key`, or the whole queue. It answers as `steer` does."""
    method = functools.partial(getattr(queue, verb.name), Whole.QUEUE if key is None else key)
    return _hold(app, actor, verb, queue.target(key), method)


def steer_schedule(app: App, actor: Actor, verb: Verb, name: str) -> bool:
    """Pauses or resumes it. It answers as `steer` does."""
    schedule = app.get_schedule(name)
    return _hold(app, actor, verb, holds.SCHEDULE + schedule.name, getattr(schedule, verb.name))


def _hold(app: App, actor: Actor, verb: Verb, target: str, method: Callable[..., bool]) -> bool:
    with recording(app, actor) as session:
        session.locking(target)
        if has_changed := method(session=session):
            session.record(target, verb.done)
    return has_changed
