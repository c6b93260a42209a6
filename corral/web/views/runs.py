"""Lists of runs, by a filter that is kept in the address."""

from typing import Any

from starlette.responses import RedirectResponse, Response

from corral.model.errors import InvalidInput
from corral.model.info import Status
from corral.model.schedules import ScheduleInfo
from corral.ops import selection
from corral.store.searches import Search
from corral.web.views import common, schedules
from corral.web.visit import Action, Visit

PAGE = 40
ON_MANY: tuple[Action, ...] = ("pause", "resume", "retry", "reschedule", "cancel")


def given_in(visit: Visit) -> dict[str, Any]:
    names = (
        "task",
        "queue",
        "key",
        "tenant",
        "parent",
        "schedule",
        "due_after",
        "due_before",
        "zone",
    )
    given: dict[str, Any] = {name: visit.query.get(name) or None for name in names}
    return given | {"status": visit.query.getlist("status")}


def filter_of(visit: Visit, given: dict[str, Any]) -> Search:
    return selection.filter_of(visit.app, given, ("Due from", "Due before"), given["zone"] or "UTC")


def index(visit: Visit) -> Response:
    given = given_in(visit)
    return _page(visit, "runs", given, given)


def due(visit: Visit) -> Response:
    given: dict[str, Any] = given_in(visit) | {"status": []}
    return _page(visit, "due", given, given | {"due_after": given["due_after"] or "now"})


def _page(visit: Visit, page: str, given: dict[str, Any], scope: dict[str, Any]) -> Response:
    """`given` is what the form shows. `scope` is the filter for the list and for its actions."""
    found, older, error = None, None, ""
    try:
        which, before = filter_of(visit, scope), visit.number("before")
    except InvalidInput as refusal:
        error = str(refusal)
    else:
        found, older = common.search(visit, which, PAGE, before, soonest=page == "due")
    registry, tasks = visit.app.registry, {run.task for run in found or []}
    is_filtered = any(value for name, value in given.items() if name != "zone")
    verbs = [
        verb
        for verb in ON_MANY
        if (is_filtered or page == "due")
        and (verb != "retry" or page == "runs")
        and any(visit.may(verb, task) for task in tasks)
    ]
    return visit.page(
        "runs",
        422 if error else 200,
        title=page.capitalize(),
        page=page,
        given=given,
        scope=scope,
        is_filtered=is_filtered,
        error=error,
        found=found,
        older=older,
        verbs=verbs,
        ticks=_next_ticks(visit) if page == "due" and not is_filtered else [],
        tasks=sorted(visit.visible(task.name for task in registry)),
        queues=sorted(name for name in registry.queues if common.may_on_queue(visit, "view", name)),
        statuses=[status.value for status in Status],
    )


def _next_ticks(visit: Visit) -> list[ScheduleInfo]:
    ticking = (each for each in schedules.visible(visit) if each.next_ticks)
    return sorted(ticking, key=lambda each: each.next_ticks[0])[:5]


def find(visit: Visit) -> Response:
    found = selection.named(visit.app, visit.query.get("id", "").strip())
    _, run = common.run_for(visit, "view", found.run.id)
    if found.is_line and run.queue:
        return RedirectResponse(visit.line_url(run), 303)
    return visit.redirect("runs", run.id)
