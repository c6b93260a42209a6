"""The app's tasks, the form that starts one, and the confirmation of its dry run."""

import inspect
import json
import secrets
from typing import Any

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.responses import Response

from corral.api.run import Run
from corral.api.tasks import Task
from corral.model.errors import InvalidInput
from corral.model.text import digest
from corral.ops import details, selection, starting
from corral.ops.audit import Actor
from corral.tasks import carrying, tenants
from corral.web.task_forms import TaskForm
from corral.web.views import common
from corral.web.visit import Visit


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
    form, error = TaskForm(task, carried, tenant), ""
    if visit.is_post:
        try:
            if run := _start(visit, actor, form):
                return visit.redirect("runs", run.id)
        except InvalidInput as refusal:
            error = str(refusal)
        error = form.explain(error)
    which = selection.filter_of(visit.app, {"task": name})
    return visit.page(
        "task",
        422 if visit.is_post else 200,
        task=task,
        about=_about(task),
        options=details.options_of_task(task.definition),
        form=form,
        error=error,
        once=secrets.token_hex(16),
        latest=common.search(visit, which, 8)[0],
    )


def _tenant_of(visit: Visit, task: Task[..., Any]) -> str | None:
    """The tenant that a start would have. The decorator's `context` goes before the request's."""
    registry, declared = visit.app.registry, task.definition.options.get("context")
    return tenants.carried(registry, carrying.capture(registry, declared))


def _start(visit: Visit, actor: Actor, form: TaskForm) -> Run[Any] | None:
    sent = visit.read_form(upload=form.file is not None)
    if not (filled := form.read(sent)):
        return None
    task, arguments = filled
    if visit.tenant and _tenant_of(visit, task) != visit.tenant:
        raise HTTPException(403, "This task's code starts it for another tenant than yours.")
    # An idempotency key: only the same page, with its random `once`, and the same values repeat it.
    parts = [
        (n, (v.filename, v.size) if isinstance(v, UploadFile) else v) for n, v in sent.multi_items()
    ]
    page = sent.get("once") or secrets.token_hex()
    once = digest(json.dumps([task.name, visit.tenant, actor.who, page, parts]))
    detail = f"with {form.file_name}" if form.file_name else ""
    if form.previews:
        dry = task._using({"dry_run": True})
        return visit.site.previews.once(
            once, lambda: starting.start(visit.app, actor, dry, arguments, detail)
        )
    if not task.definition.options.get("dedupe_key"):
        task = task.using(dedupe_key=f"form {once}")
    return starting.start(visit.app, actor, task, arguments, detail)
