"""Starts runs for a person: directly, or as a dry run that is then confirmed."""

import collections
import contextvars
import json
import threading
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from corral.api.app import App
from corral.api.run import Run
from corral.api.tasks import Task
from corral.model import options
from corral.model.errors import InvalidInput, WrongState
from corral.model.info import Status
from corral.model.rows import RunRow
from corral.model.turns import PRIORITIES
from corral.ops.audit import Actor, recording
from corral.sources.iterables import Paged
from corral.store import pages, runs, searches
from corral.store import undo as undos

_REMEMBERED = 1000


def start(
    app: App, actor: Actor, task: Task[..., Any], arguments: Mapping[str, Any], detail: str = ""
) -> Run[Any]:
    with recording(app, actor) as session:
        run = task.using(session=session).start(**arguments)
        session.record_start(run.id, detail)
    return run


def start_now(app: App, actor: Actor, name: str) -> Run[Any]:
    """Starts one more run of a schedule."""
    schedule = app.get_schedule(name)
    with recording(app, actor) as session:
        run = schedule.start_now(session=session)
        session.record_start(run.id, f"from the schedule {name}")
    return run


def can_preview(task: Task[..., Any]) -> bool:
    try:
        task._using({"dry_run": True})
    except InvalidInput:
        return False
    return True


def undo(app: App, actor: Actor, run_id: str, *, force: bool, dry_run: bool) -> Run[Any]:
    detail = "with force" * force
    with recording(app, actor) as session:
        started = Run(app, run_id).undo(force, dry_run, session=session)
        session.record_start(started.id, detail)
        if not dry_run:
            session.record(run_id, "started its undo", detail)
    return started


def confirmation_of(app: App, preview: RunRow) -> str | None:
    """The id of the real run that followed a dry run."""
    with app.reading() as (db, connection):
        if original := undos.original_of(preview):
            later = undos.undos_of(db, connection, original)
            return next((each.id for each in later if each.seq > preview.seq), None)
        real, _ = searches.newest(db, connection, searches.Search(parent=preview.id), 1, None)
    return real[0].id if real else None


def confirm(app: App, actor: Actor, preview_id: str, at: datetime | None) -> Run[Any]:
    """Starts for real what a dry run tried: its arguments, options, carried values and list.

    However often one dry run is confirmed, there is one real run.
    """
    db, tried = app.binding.db, app.read(runs.get, preview_id)
    if not tried.option("dry_run") or not Status(tried.status).final:
        raise WrongState(f"Run {tried.id} is no finished dry run, so there is nothing to confirm.")
    if original := undos.original_of(tried):
        return _confirm_undo(app, actor, tried, original)
    task = app.get_task(tried.task)
    allowed = options.fields(task.definition.option_kind)
    given = {name: value for name, value in json.loads(tried.options).items() if name in allowed}
    key = task.definition.options.get("dedupe_key") or f"confirms {tried.id}"
    given |= {"dry_run": False, "at": at, "dedupe_key": key}
    given["priority"] = PRIORITIES[tried.priority]
    if tried.context:
        given["context"] = json.loads(tried.context)
    if tried.option("list"):
        given["over"] = Paged(pages.whole_list(db, tried.id))
    with recording(app, actor) as session:
        arguments = task.definition.signature.read(tried.args)
        # It carries the dry run's values, and none of this request's.
        run = contextvars.Context().run(task.using(session=session, **given).start, **arguments)
        if runs.get(db, session.connection(), run.id).seq < tried.seq:
            raise WrongState(f"{task.name} has a dedupe_key, and has already been run as {run.id}.")
        if runs.set_parent(db, session.connection(), run.id, tried.id):
            session.record(run.id, "started", "after a preview")
    return run


def _confirm_undo(app: App, actor: Actor, tried: RunRow, original: str) -> Run[Any]:
    if not (real := confirmation_of(app, tried)):
        try:
            return undo(app, actor, original, force=json.loads(tried.args)["force"], dry_run=False)
        except WrongState:  # Another click may have started it just now.
            if not (real := confirmation_of(app, tried)):
                raise
    return Run(app, real)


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
