"""Lists of runs, by a filter that is kept in the address."""

from typing import Any

from starlette.responses import Response

from corral.model.errors import InvalidInput
from corral.model.info import RunInfo, Status
from corral.model.schedules import ScheduleInfo
from corral.ops import selection
from corral.store import reading, searches
from corral.store.searches import Search
from corral.web.views import common, schedules
from corral.web.visit import Action, Visit

PAGE = 40
ON_MANY: tuple[Action, ...] = ("pause", "resume", "retry", "reschedule", "cancel")


def given_in(visit: Visit) -> dict[str, Any]:
    names = ("task", "queue", "key", "parent", "schedule", "due_after", "due_before", "zone")
    given: dict[str, Any] = {name: visit.query.get(name) or None for name in names}
    return given | {"status": visit.query.getlist("status")}


def filter_of(visit: Visit, given: dict[str, Any]) -> Search:
    return selection.filter_of(visit.app, given, ("Due from", "Due before"), given["zone"] or "UTC")


def index(visit: Visit) -> Response:
    given = given_in(visit)
    try:
        which = filter_of(visit, given)
    except InvalidInput as error:
        return _page(visit, "runs", given, given, error=str(error))
    return _page(
        visit, "runs", given, given, *common.search(visit, which, PAGE, visit.number("before"))
    )


def due(visit: Visit) -> Response:
    given: dict[str, Any] = given_in(visit) | {"status": []}
    scope = given | {"due_after": given["due_after"] or "now"}
    try:
        which = common.narrowed(visit, filter_of(visit, scope))
    except InvalidInput as error:
        return _page(visit, "due", given, scope, error=str(error))
    with visit.app.reading() as (db, connection):
        rows, later = searches.soonest(db, connection, which, PAGE, visit.number("before"))
        found = reading.infos(db, connection, rows, visit.app.now())
    return _page(visit, "due", given, scope, common.shown(visit, found), later)


def _page(
    visit: Visit,
    page: str,
    given: dict[str, Any],
    scope: dict[str, Any],
    found: list[RunInfo] | None = None,
    older: int | None = None,
    error: str = "",
) -> Response:
    """`scope` is the filter for which actions on all that match are offered."""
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
    run, _ = common.run_for(visit, "view", found.run.id)
    if found.is_line and run.queue:
        return visit.redirect("queues", run.queue, key=run.key)
    return visit.redirect("runs", run.id)
