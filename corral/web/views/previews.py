"""The way from a dry run to the real one, for a start and for an undo."""

from starlette.exceptions import HTTPException
from starlette.responses import Response

from corral.model.errors import InvalidInput, WrongState
from corral.model.rows import RunRow
from corral.ops import starting
from corral.ops.steering import Verb
from corral.store import undo as undos
from corral.web import forms
from corral.web.forms import Field
from corral.web.task_forms import later
from corral.web.views import common
from corral.web.visit import Action, Visit

UNDO = Verb(
    "undo",
    "undone",
    (),
    "Takes back what this run changed in the database. You see a preview first. "
    "Mail that was sent, and other effects outside, stay.",
)


def action_of(visit: Visit, preview: RunRow) -> Action | None:
    """The permission that confirming needs. None for a built-in task, whose arguments are SQL."""
    if undos.original_of(preview):
        return "undo"
    task = visit.app.registry.by_name.get(preview.task)
    return "start" if task in list(visit.app.registry) else None


def confirm(visit: Visit, id: str) -> Response:
    run, _ = common.run_for(visit, "view", id)
    if not (action := action_of(visit, run)):
        raise HTTPException(403, "This run's task can't be started from the dashboard.")
    actor, field = visit.require(action, common.subject(visit, run)), later()
    if (given := forms.read([field], visit.read_form())) is None:
        raise InvalidInput(field.error)
    return visit.redirect("runs", starting.confirm(visit.app, actor, run.id, given.get("at")).id)


def undo(visit: Visit, id: str) -> Response:
    run, info = common.run_for(visit, "undo", id)
    if why := visit.app.read(undos.obstacle, run.id):
        raise WrongState(f"This run can't be undone. {why}")
    hint = "Otherwise an item whose values have changed since the run is left as it is, and listed."
    force = Field("force", "Overwrite later changes", "checkbox", hint=hint)
    if not visit.is_post:
        return visit.page(
            "action",
            run=info,
            verb=UNDO,
            asked=[force],
            error="",
            awaited=None,
            address=visit.url("runs", run.id, "undo"),
        )
    actor = visit.require("undo", common.subject(visit, run))
    forces = bool(forms.read([force], visit.read_form()))
    preview = starting.undo(visit.app, actor, run.id, force=forces, dry_run=True)
    return visit.redirect("runs", preview.id)
