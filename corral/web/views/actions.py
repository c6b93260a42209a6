"""Steering one run. An action that needs values or a confirmation has a page with its form."""

import json
from dataclasses import dataclass
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from corral.model.errors import InvalidInput, WrongState
from corral.model.info import RunInfo
from corral.model.rows import RunRow
from corral.ops import details, steering
from corral.ops.rescheduling import Move
from corral.ops.shown import Gone
from corral.ops.steering import VERBS, Verb
from corral.ops.subjects import OfRun, OfWait, awaited
from corral.store import reading, runs
from corral.web import forms, shown, task_forms
from corral.web.forms import Field
from corral.web.views import common
from corral.web.visit import Visit


@dataclass
class Question:
    """What an action's form asks, and the state that it is for."""

    fields: list[Field]
    state: shown.Shown
    obstacle: str | None
    """Why the form can't be sent."""


def steer(visit: Visit, id: str, verb: str) -> Response:
    if verb not in VERBS:
        raise HTTPException(404, "There is no such action on a run.")
    chosen = VERBS[verb]
    run, info = common.run_for(visit, chosen.name, id)
    asked, move = asks(visit, run, info, verb), Move.of_run(run)
    status, error, gone, warned = 200, "", None, None
    if visit.is_post:
        values, status = forms.read(asked, visit.read_form()), 422
        if values and verb == "reschedule":
            warned = warning(visit, move, values)
        try:
            if gone := shown.outdated(
                visit, _subject(visit, run.id, verb), required=verb == "send"
            ):
                status = 409
            elif values is not None and not warned:
                if _act(visit, chosen, run, values):
                    return _back(visit, info)
                status, error = 409, "Nothing was done, since that would change nothing."
        except Gone as refusal:
            status, gone = 409, refusal
        except (InvalidInput, WrongState) as refusal:
            status, error = 409 if isinstance(refusal, WrongState) else 422, str(refusal)
    now = question(visit, run.id, verb, gone)
    if visit.is_post and (not gone or _names(now.fields) == _names(asked)):
        now.fields = asked  # They have what was typed.
    return visit.page(
        "action",
        status,
        run=common.run_for(visit, chosen.name, id)[1] if gone else info,
        verb=chosen,
        asked=now.fields,
        state=now.state,
        obstacle=now.obstacle,
        error=error,
        notes=move.notes() * (verb == "reschedule"),
        warned=warned,
        address=visit.url("runs", run.id, verb, back="line" * ("back" in visit.query)),
        back=visit.line_url(info) if "back" in visit.query and info.queue else None,
    )


def question(visit: Visit, run_id: str, verb: str, gone: Gone | None = None) -> Question:
    """It reads the run after the token, so that no token is newer than the form that has it."""
    app, subject = visit.app, _subject(visit, run_id, verb)
    state = shown.form(visit, subject, gone)
    with app.reading() as (db, connection):
        run = runs.get(db, connection, run_id)
        info = reading.info(db, connection, run_id, app.now())
        why = subject.obstacle(db, connection, run) if isinstance(subject, OfWait) else None
    if verb != "send":
        why = steering.obstacle(app, VERBS[verb], run, info)
    return Question(asks(visit, run, info, verb), state, why)


def _subject(visit: Visit, run_id: str, verb: str) -> OfRun | OfWait:
    if verb == "send":
        return OfWait(run_id, visit.app.now())
    return OfRun(run_id, is_timed=verb == "reschedule")


def _act(visit: Visit, verb: Verb, run: RunRow, values: dict[str, Any]) -> bool:
    actor = visit.require(verb.name, common.subject(visit, run))
    actor = shown.by(visit, actor, _subject(visit, run.id, verb.name))
    name = {"name": awaited(run)} if verb.name == "send" else {}
    return steering.steer(visit.app, actor, verb, run.id, **values, **name)


def _names(fields: list[Field]) -> list[object]:
    return [(each.label, each.control, _names(each.parts)) for each in fields]


def warning(visit: Visit, move: Move, values: dict[str, Any]) -> tuple[str, list[str]] | None:
    """A new time and the warnings on it, unless the form has shown those for this very time."""
    time, warnings = values["at"].isoformat(), move.warnings(values["at"], visit.app.now())
    return (time, warnings) if warnings and visit.form.get("warned") != time else None


def _back(visit: Visit, run: RunInfo) -> Response:
    if "back" in visit.query and run.queue:
        return RedirectResponse(visit.line_url(run), 303)
    return visit.redirect("runs", run.id)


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
