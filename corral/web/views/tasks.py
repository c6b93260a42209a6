"""The app's tasks, the form that starts one, and the confirmation of its dry run."""

import contextlib
import inspect
import json
import secrets
from dataclasses import dataclass
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from corral.api.run import Run
from corral.api.tasks import Task
from corral.model.errors import InvalidInput, WrongState
from corral.model.rows import RunRow
from corral.model.text import digest
from corral.ops import details, selection, starting
from corral.ops.audit import Actor
from corral.ops.repeats import Repeat, is_deduplicated, of_start, tenant_of
from corral.ops.shown import Gone
from corral.ops.subjects import OfStarts
from corral.sources.files import File, advice
from corral.store import files
from corral.store.uploads import Sender
from corral.web import attachments, repeats, shown
from corral.web.task_forms import TaskForm
from corral.web.views import common
from corral.web.visit import Visit


@dataclass
class _Answer:
    """Why a form that was sent is shown again."""

    status: int = 200
    error: str = ""
    gone: Gone | None = None
    repeat: Repeat | None = None


def index(visit: Visit) -> Response:
    tasks = [task for task in _offered(visit).values() if visit.may("view", task.name)]
    return visit.page("tasks", tasks=[(task, "".join(_about(task)[:1])) for task in tasks])


def _offered(visit: Visit) -> dict[str, Task[..., Any]]:
    names = sorted(task.name for task in visit.app.registry)
    return {name: visit.app.get_task(name) for name in names}


def _about(task: Task[..., Any]) -> list[str]:
    paragraphs = (inspect.getdoc(task.fn) or "").split("\n\n")
    return [" ".join(each.split()) for each in paragraphs if each]


def start(visit: Visit, name: str) -> Response:
    actor = visit.require("start" if visit.is_post else "view", name)
    if not (task := _offered(visit).get(name)):
        raise HTTPException(404, "The app has no such task that can be started from here.")
    # In a host application, the request sets the carried values, and no visitor may choose others.
    # Only a visitor who sees all tenants says which one the run is for.
    registry = visit.app.registry
    carried = [v.name for v in registry.carry if visit.site.alone and v is not registry.tenant]
    tenant = registry.tenant.name if registry.tenant and visit.sees_tenants else None
    form, answer, like = TaskForm(task, carried, tenant), _Answer(), None
    # A preview changes nothing, so it is its confirmation that is shown for a state.
    starts = OfStarts(registry.names_of(task.name))
    if visit.is_post:
        if run := _submit(visit, actor, form, starts, answer):
            return visit.redirect("runs", run.id)
    elif run_id := visit.query.get("like"):
        like = _fill(visit, form, task, run_id)
    which = selection.filter_of(visit.app, {"task": name})
    return visit.page(
        "task",
        answer.status,
        task=task,
        about=_about(task),
        options=details.options_of_task(task.definition),
        form=form,
        error=answer.error,
        repeat=answer.repeat,
        state=None if form.previews else shown.form(visit, starts, answer.gone),
        like=like,
        once=secrets.token_hex(16),
        latest=common.search(visit, which, 8)[0],
    )


def _fill(visit: Visit, form: TaskForm, task: Task[..., Any], run_id: str) -> RunRow:
    run, _ = common.run_for(visit, "view", run_id)
    if run.task not in visit.app.registry.names_of(task.name):
        raise HTTPException(404, f"Run {run.id} is not one of {task.name}.")
    file = visit.app.read(files.of_run, run.id)
    form.fill(run, file.options if file else {})
    form.attach(attachments.of_run(visit, run))
    return run


def _submit(
    visit: Visit, actor: Actor, form: TaskForm, starts: OfStarts, answer: _Answer
) -> Run[Any] | None:
    """Starts the run, or else keeps the form's file and says in `answer` what is in the way."""
    visit.read_form(upload=form.file is not None)
    sender, error = Sender(actor.who, visit.tenant, starts.tasks[0]), ""
    with contextlib.ExitStack() as stack:
        form.attach(attachments.sent(visit, sender, form.has_own_list, stack))
        try:
            with advice.worded(form.advice):
                if filled := form.read(visit.form):
                    return _start(visit, actor, form, *filled, starts, answer)
        except (Gone, repeats.Repeated) as refusal:
            answer.gone, answer.status = refusal if isinstance(refusal, Gone) else None, 409
        except (InvalidInput, WrongState) as refusal:
            error = str(refusal)
        if answer.status != 409:
            answer.error, answer.status = form.explain(error), 422
        if form.attached and not form.attached.kept:
            attachments.keep(visit, sender, form.attached)
            form.attach(form.attached)
    return None


def _start(
    visit: Visit,
    actor: Actor,
    form: TaskForm,
    task: Task[..., Any],
    arguments: dict[str, Any],
    starts: OfStarts,
    answer: _Answer,
) -> Run[Any]:
    app, file = visit.app, form.attached
    if visit.tenant and tenant_of(app, task) != visit.tenant:
        raise HTTPException(403, "This task's code starts it for another tenant than yours.")
    # An idempotency key: only the same page, with its random `once`, and the same values repeat it.
    parts = [pair for pair in visit.form.multi_items() if isinstance(pair[1], str)]
    page = visit.form.get("once") or secrets.token_hex()
    once = digest(
        json.dumps([task.name, visit.tenant, actor.who, page, parts, file and file.digest])
    )
    detail = f"with {file.name}" if file else ""
    if form.previews:
        dry = task._using({"dry_run": True})
        return visit.site.previews.once(
            once, lambda: starting.start(app, actor, dry, arguments, detail)
        )
    if not task.definition.options.get("dedupe_key"):
        task = task.using(dedupe_key=f"form {once}")
    if file and isinstance(over := task.options["over"], File):
        answer.repeat = of_start(app, task, file.digest, over.sheet)
    try:
        repeats.check(visit, answer.repeat)
        return starting.start(app, shown.by(visit, actor, starts), task, arguments, detail)
    except (Gone, repeats.Repeated):
        if not is_deduplicated(app, task):
            raise
    # What was in the way is this very form's run, as after a double click. This start gives that.
    return starting.start(app, actor, task, arguments, detail)
