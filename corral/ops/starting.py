"""Starts runs for a person: directly, as a dry run that is then confirmed, or as a request."""

import collections
import contextvars
import copy
import json
import threading
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from corral.api.app import App
from corral.api.run import Run
from corral.api.tasks import Task
from corral.bulk.undo.starting import start_undo
from corral.model import options
from corral.model.approvals import Request
from corral.model.errors import InvalidInput, WrongState
from corral.model.info import Status
from corral.model.rows import RunRow
from corral.model.turns import PRIORITIES
from corral.ops import approvals, confirming, undoing
from corral.ops.audit import Actor, Recording, recording
from corral.sources.iterables import Paged
from corral.store import events, pages, runs, schedules
from corral.store import undo as undos

_REMEMBERED = 1000
_OF_THE_REAL_RUN = ("at", "after", "expires", "dedupe_key")


def start(
    app: App, actor: Actor, task: Task[..., Any], arguments: Mapping[str, Any], detail: str = ""
) -> Run[Any]:
    """For a task that needs approval it gives a request, and starts its preview if it has one."""
    every = {**task.definition.options, **task.options}
    if every.get("approval") and not every.get("dry_run"):
        return _request(app, actor, task, arguments, detail)
    with recording(app, actor) as session:
        run = task.using(session=session).start(**arguments)
        session.record_start(run.id, detail)
    return run


def start_now(app: App, actor: Actor, name: str) -> Run[Any]:
    """Starts one more run of a schedule."""
    schedule, detail = app.get_schedule(name), f"from the schedule {name}"
    if (its := app.registry.schedules.get(name)) and its.definition.options.get("approval"):
        task = _with(app.get_task(its.definition.name), {**its.options, "dedupe_key": None})
        arguments = its.definition.signature.read(its.arguments[0])
        # It carries the values that the schedule gives, and none of this person's.
        return contextvars.Context().run(_request, app, actor, task, arguments, detail, name)
    with recording(app, actor) as session:
        run = schedule.start_now(session=session)
        session.record_start(run.id, detail)
    return run


def can_preview(task: Task[..., Any]) -> bool:
    try:
        task._using({"dry_run": True})
    except InvalidInput:
        return False
    return True


def _with(task: Task[..., Any], more: Mapping[str, Any]) -> Task[..., Any]:
    """As `using`, but also for what only Corral may store among a run's options."""
    task = copy.copy(task)
    task.options = {**task.options, **more}
    return task


def _request(
    app: App,
    actor: Actor,
    task: Task[..., Any],
    arguments: Mapping[str, Any],
    detail: str,
    schedule: str | None = None,
) -> Run[Any]:
    db, notes, preview = app.binding.db, Request(by=actor.who).as_option(), None
    if can_preview(task):
        dry = task._using({"dry_run": True, **dict.fromkeys(_OF_THE_REAL_RUN)})
        preview = start(app, actor, dry, arguments, detail).id
        with db.read() as connection:
            notes |= _as_previewed(app, runs.get(db, connection, preview))
    with recording(app, actor) as session:
        run = _with(task, notes).using(session=session).start(**arguments)
        if _record_request(app, session, run.id, detail):
            if preview:
                runs.set_parent(db, session.connection(), run.id, preview)
            if schedule:
                schedules.attach(db, session.connection(), schedule, run.id)
        elif preview and not Status(runs.get(db, session.connection(), preview).status).final:
            Run(app, preview, is_known=True).cancel(session=session)  # Nobody is to confirm it.
    return run


def _as_previewed(app: App, preview: RunRow) -> dict[str, Any]:
    """The options that tie a run to its preview. A file is not read again, as it may change."""
    if preview.option("list"):
        listed = pages.whole_list(app.binding.db, preview.id)
        return {"preview": preview.id, "over": Paged(listed, preview.id)}
    return {"preview": preview.id}


def _record_request(app: App, session: Recording, run_id: str, detail: str) -> bool:
    """False if a dedupe key has given an earlier run."""
    db, connection = app.binding.db, session.connection()
    is_request = runs.get(db, connection, run_id).awaits_approval
    if not is_request or events.has(db, connection, run_id, action="requested"):
        return False
    session.record(run_id, "requested", detail)
    return True


def undo(
    app: App, actor: Actor, run_id: str, *, force: bool, dry_run: bool, preview: str | None = None
) -> Run[Any]:
    """`preview` is the dry run that the person has confirmed. A request gets one if it has none."""
    detail = "with force" * force
    is_request = not dry_run and approvals.is_needed(app, app.read(runs.get, run_id))
    if is_request and not preview:
        preview = undo(app, actor, run_id, force=force, dry_run=True).id
    notes: dict[str, Any] = {"preview": preview} if preview else {}
    notes |= Request(by=actor.who).as_option() if is_request else {}
    with recording(app, actor) as session, app.steering(session, run_id) as steering:
        db, connection = steering.db, steering.connection
        runs.get(db, connection, run_id, lock=True)
        if why := undoing.obstacle(db, connection, run_id):
            raise WrongState(f"Run {run_id} can't be undone. {why}")
        started = start_undo(app.registry, db, connection, run_id, app.now(), force, dry_run, notes)
        if is_request:
            session.record(started, "requested", detail)
        else:
            session.record_start(started, detail)
        if not dry_run:
            again = undoing.reapplies(db, connection, run_id)
            what = "applying the changes again" if again else "its undo"
            session.record(run_id, f"{'requested' if is_request else 'started'} {what}", detail)
    return Run(app, started, is_known=True)


def obstacle(app: App, preview: RunRow) -> str | None:
    """Why a finished dry run can't be confirmed, as a sentence."""
    info, is_request = Run(app, preview.id).info(), approvals.is_needed(app, preview)
    if why := confirming.flaw(info, for_approval=is_request):
        return why
    if original := undos.original_of(preview):
        if why := app.read(undoing.obstacle, original):
            return f"The run can't be undone now. {why}"
        return app.read(confirming.outdated_undo, original, info)
    return approvals.changed_code(app, preview) if is_request else None


def confirm(app: App, actor: Actor, preview_id: str, at: datetime | None) -> Run[Any]:
    """Starts or requests what a dry run tried: its arguments, options, carried values and list.

    However often one dry run is confirmed, there is one real run.
    """
    tried = app.read(runs.get, preview_id)
    if not tried.option("dry_run") or not Status(tried.status).final:
        raise WrongState(f"Run {tried.id} is no finished dry run, so there is nothing to confirm.")
    if real := app.read(confirming.confirmation_of, tried):
        return Run(app, real)
    try:
        if why := obstacle(app, tried):
            raise WrongState(f"Nothing was started. {why}")
        if original := undos.original_of(tried):
            force = json.loads(tried.args)["force"]
            return undo(app, actor, original, force=force, dry_run=False, preview=tried.id)
        return _confirm_start(app, actor, tried, at)
    except WrongState:  # Another click may have started it just now.
        if not (real := app.read(confirming.confirmation_of, tried)):
            raise
        return Run(app, real)


def _confirm_start(app: App, actor: Actor, tried: RunRow, at: datetime | None) -> Run[Any]:
    db, task = app.binding.db, app.get_task(tried.task)
    allowed = options.fields(task.definition.option_kind)
    given = {name: value for name, value in json.loads(tried.options).items() if name in allowed}
    key = task.definition.options.get("dedupe_key") or f"confirms {tried.id}"
    given |= {"dry_run": False, "at": at, "dedupe_key": key}
    given["priority"] = PRIORITIES[tried.priority]
    if tried.context:
        given["context"] = json.loads(tried.context)
    notes, action = _as_previewed(app, tried), "started"
    if approvals.is_needed(app, tried):
        notes, action = notes | Request(by=actor.who).as_option(), "requested"
    with recording(app, actor) as session:
        arguments = task.definition.signature.read(tried.args)
        real = _with(task.using(session=session, **given), notes)
        # It carries the dry run's values, and none of this request's.
        run = contextvars.Context().run(real.start, **arguments)
        if runs.get(db, session.connection(), run.id).option("preview") != tried.id:
            raise WrongState(f"{task.name} has a dedupe_key, and has already been run as {run.id}.")
        if runs.set_parent(db, session.connection(), run.id, tried.id):
            session.record(run.id, action, "after a preview")
    return run


class Previews:
    """Keeps a form that is sent twice from starting two dry runs, which take no dedupe key."""

    def __init__(self) -> None:
        self._started: collections.OrderedDict[str, Run[Any]] = collections.OrderedDict()
        self._lock = threading.Lock()

    def once(self, form: str, start: Callable[[], Run[Any]]) -> Run[Any]:
        with self._lock:
            if form not in self._started:
                self._started[form] = start()
                if len(self._started) > _REMEMBERED:
                    self._started.popitem(last=False)
            return self._started[form]
