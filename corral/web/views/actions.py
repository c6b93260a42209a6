"""Steering one run. An action that needs values or a confirmation has a page with its form."""

import json
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from corral.model.errors import InvalidInput, WrongState
from corral.model.info import RunInfo
from corral.model.rows import RunRow
from corral.ops import details, steering
from corral.ops.steering import VERBS
from corral.web import forms, task_forms
from corral.web.forms import Field
from corral.web.views import common
from corral.web.visit import Visit


def steer(visit: Visit, id: str, verb: str) -> Response:
    if verb not in VERBS:
        raise HTTPException(404, "There is no such action on a run.")
    chosen, error = VERBS[verb], ""
    run, info = common.run_for(visit, chosen.name, id)
    asked, status = asks(visit, run, info, verb), 200
    if visit.is_post:
        values, status = forms.read(asked, visit.read_form()), 422
        try:
            if verb == "send" and visit.form.get("awaited") != awaited(run):
                raise WrongState("The flow no longer waits for that message, so it was not sent.")
            if values is not None:
                actor = visit.require(chosen.name, common.subject(visit, run))
                values |= {"name": awaited(run)} if verb == "send" else {}
                steering.steer(visit.app, actor, chosen, run.id, **values)
                return _back(visit, info)
        except (InvalidInput, WrongState) as refusal:
            error, status = str(refusal), 409 if isinstance(refusal, WrongState) else 422
    return visit.page(
        "action",
        status,
        run=info,
        verb=chosen,
        asked=asked,
        error=error,
        awaited=awaited(run) if verb == "send" else None,
        address=visit.url("runs", run.id, verb, back="line" * ("back" in visit.query)),
    )


def _back(visit: Visit, run: RunInfo) -> Response:
    if "back" in visit.query and run.queue:
        return RedirectResponse(visit.line_url(run), 303)
    return visit.redirect("runs", run.id)


def awaited(run: RunRow) -> str:
    return str(json.loads(run.awaits)["name"]) if run.awaits and run.stage else ""


def asks(visit: Visit, run: RunRow, info: RunInfo, verb: str) -> list[Field]:
    """The fields that `verb` needs for this run."""
    if verb == "reschedule":
        return [new_time()]
    if verb == "send" and (name := awaited(run)):
        schema: Any = json.loads(run.awaits or "")["schema"]
        return [forms.from_schema("value", forms.label_of(name), schema)]
    if verb == "adjust":
        priority = task_forms.priority_field(f"{info.priority}, as it is")
        if run.traits.has_items:
            pace = task_forms.option_fields("adjustment", details.settings(visit.app, run))
            return [*pace, priority]
        priority.required, priority.default = True, [info.priority]
        return [priority]
    if verb == "retry" and run.traits.has_steps and run.status == "capped":
        every = task_forms.option_fields("chain", details.settings(visit.app, run))
        return [each for each in every if each.name == "max_iterations"]
    return []


def new_time() -> Field:
    return forms.when("at", "New time", required=True)
