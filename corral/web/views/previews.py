"""The way from a dry run to the real one, for a start and for an undo."""

from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.responses import Response

from corral.model.errors import InvalidInput, WrongState
from corral.model.info import RunInfo
from corral.model.rows import RunRow
from corral.ops import approvals, confirming, starting, undoing
from corral.ops.shown import Gone, Subject
from corral.ops.subjects import OfRun, OfStarts
from corral.ops.words import counted
from corral.store import undo as undos
from corral.web import forms, repeats, shown
from corral.web.forms import Field
from corral.web.task_forms import later
from corral.web.views import common
from corral.web.visit import Action, Visit


@dataclass(frozen=True)
class Confirmation:
    """What the page of a finished dry run offers."""

    confirmed: str | None = None
    """The id of the run or request that has followed it."""
    may_start: bool = False
    obstacle: str | None = None
    label: str = ""
    is_request: bool = False
    state: shown.Shown | None = None
    warning: Gone | None = None


def action_of(visit: Visit, run: RunRow) -> Action | None:
    """The permission that starting it needs. None for a built-in task, whose arguments are SQL."""
    if undos.original_of(run):
        return "undo"
    task = visit.app.registry.by_name.get(run.task)
    return "start" if task in list(visit.app.registry) else None


def _subject(visit: Visit, preview: RunRow) -> Subject:
    if original := undos.original_of(preview):
        return OfRun(original)
    names = visit.app.registry.names_of(preview.task)
    return OfStarts(names, tenant=preview.tenant or None, after=preview.seq)


def offer(visit: Visit, run: RunRow, info: RunInfo) -> Confirmation | None:
    if info.changes is None or not info.status.final:
        return None
    app, action = visit.app, action_of(visit, run)
    if confirmed := app.read(confirming.confirmation_of, run):
        return Confirmation(confirmed)
    if not action or not visit.may(action, common.subject(visit, run)):
        return Confirmation()
    if why := starting.obstacle(app, run):
        return Confirmation(may_start=True, obstacle=why)
    subject, is_request = _subject(visit, run), approvals.is_needed(app, run)
    label = "Request approval" if is_request else _label(visit, run, info)
    state, warning = shown.form(visit, subject), shown.warning(visit, subject)
    return Confirmation(None, True, None, label, is_request, state, warning)


def _label(visit: Visit, run: RunRow, info: RunInfo) -> str:
    if original := undos.original_of(run):
        items = counted((info.total or 0) - info.failed - info.skipped, "item")
        is_again = visit.app.read(undoing.reapplies, original)
        return f"Apply {items} again" if is_again else f"Undo {items}"
    return "Run it" + (f" on {counted(info.total, 'item')}" if info.total else "")


def confirm(visit: Visit, id: str) -> Response:
    run, _ = common.run_for(visit, "view", id)
    if not (action := action_of(visit, run)):
        raise HTTPException(403, "This run's task can't be started from the dashboard.")
    actor, field = visit.require(action, common.subject(visit, run)), later()
    if (given := forms.read([field], visit.read_form())) is None:
        raise InvalidInput(field.error)
    repeats.check_confirmation(visit, run)
    actor = shown.by(visit, actor, _subject(visit, run))
    try:
        real = starting.confirm(visit.app, actor, run.id, given.get("at"))
    except Gone as gone:
        verb = "Request" if approvals.is_needed(visit.app, run) else "Run"
        anyway = f"{verb} it anyway" if action == "start" else None
        return shown.refused(visit, gone, visit.url("runs", run.id), anyway)
    return visit.redirect("runs", real.id)


def undo(visit: Visit, id: str) -> Response:
    app = visit.app
    run, info = common.run_for(visit, "undo", id)
    if why := app.read(undoing.obstacle, run.id):
        raise WrongState(f"This run can't be undone. {why}")
    hint = "Otherwise an item whose values have changed since the run is left as it is, and listed."
    force = Field("force", "Overwrite later changes", "checkbox", hint=hint)
    subject = common.subject(visit, run)
    if not visit.is_post:
        force.default = ["on"] * ("force" in visit.query)
        return visit.page(
            "undo",
            run=info,
            subject=subject,
            force=force,
            is_again=app.read(undoing.reapplies, run.id),
            items=app.read(undos.remaining, run.id),
            standing=app.read(undoing.standing, run.id),
            is_request=approvals.is_needed(app, run),
        )
    actor = visit.require("undo", subject)
    forces = bool((forms.read([force], visit.read_form()) or {}).get("force"))
    return visit.redirect("runs", starting.undo(app, actor, run.id, force=forces, dry_run=True).id)
