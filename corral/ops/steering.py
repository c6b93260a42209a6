"""Steers a run or a queue for a person, and records it."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from corral.api.app import App
from corral.api.queues import Queue, Whole
from corral.api.run import Run
from corral.model.info import RunInfo, Status
from corral.model.rows import RunRow
from corral.model.transitions import Transition
from corral.ops.audit import Actor, recording
from corral.ops.words import brief, when
from corral.store import holds, runs, stop_requests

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
            _LIVE,
            "The calls under way are rolled back. What has committed stays.",
        ),
    )
}


def offered(run: RunRow, info: RunInfo) -> list[Verb]:
    """The actions that a page offers for the run. The methods of `Run` may still refuse."""
    is_live, is_real = info.status in _LIVE, info.changes is None
    fits = {
        "resume": info.status is Status.PAUSED and not (info.wait and info.wait.subject),
        "pause": info.status in _WORKING,
        "retry": info.status in VERBS["retry"].possible and is_real,
        "adjust": is_live,
        "reschedule": run.has_a_time_to_move and run.endless is None and is_real,
        "cancel": _can_stop(run),
    }
    return [verb for verb in VERBS.values() if fits.get(verb.name)]


def _can_stop(run: RunRow) -> bool:
    """A failed job that holds its line can still be dropped. A flow that is compensating can't."""
    return run.stage is not None and not run.ending


def steer(app: App, actor: Actor, verb: Verb, run_id: str, /, **given: Any) -> bool:
    """Calls the method `verb` of the run with `given`. False if that had nothing to do."""
    asking: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
    if verb.name == "cancel":
        if not _can_stop(app.read(runs.get, run_id)):
            return False
        asking = stop_requests.asking(app.binding.db, run_id, app.tenant())
    with asking, recording(app, actor) as session:
        getattr(Run(app, run_id), verb.name)(session=session, **given)
        session.record(run_id, verb.done, detail_of(given))
    return True


def detail_of(given: Mapping[str, Any]) -> str:
    if "value" in given:
        return f"{given['name']}: {brief(given['value'])}"
    parts = (
        when(value) if isinstance(value, datetime) else f"{name}={value}"
        for name, value in given.items()
    )
    return f"to {', '.join(parts)}" if given else ""


def steer_queue(app: App, actor: Actor, verb: Verb, queue: Queue, key: str | None) -> None:
    """Pauses or resumes the line of `key`, or the whole queue."""
    with recording(app, actor) as session:
        getattr(queue, verb.name)(Whole.QUEUE if key is None else key, session=session)
        session.record(queue.target(key), verb.done)


def steer_schedule(app: App, actor: Actor, verb: Verb, name: str) -> None:
    """Pauses or resumes it."""
    schedule = app.get_schedule(name)
    with recording(app, actor) as session:
        getattr(schedule, verb.name)(session=session)
        session.record(holds.SCHEDULE + schedule.name, verb.done)
