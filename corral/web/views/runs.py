"""Lists of runs, by a filter that is kept in the address."""

import itertools
from datetime import datetime, timedelta
from typing import Any

from starlette.responses import RedirectResponse, Response

from corral.model.errors import InvalidInput
from corral.model.info import Status
from corral.model.schedules import ScheduleInfo
from corral.ops import selection
from corral.ops.steering import VERBS
from corral.store.searches import Search
from corral.tasks.definition import key_text
from corral.web.views import common, schedules
from corral.web.visit import Action, Visit

PAGE = 40
_TICKS = 100  # So many of a schedule's ticks are counted.
ON_MANY: tuple[Action, ...] = ("pause", "resume", "retry", "reschedule", "cancel")


def given_in(visit: Visit) -> dict[str, Any]:
    names = (
        "task",
        "queue",
        "key",
        "tenant",
        "parent",
        "schedule",
        "only",
        *selection.TIMES,
        "zone",
    )
    given: dict[str, Any] = {name: visit.query.get(name) or None for name in names}
    return given | {"status": visit.query.getlist("status")}


def filter_of(visit: Visit, given: dict[str, Any]) -> Search:
    return selection.filter_of(visit.app, given, given["zone"] or "UTC")


def index(visit: Visit) -> Response:
    given = given_in(visit)
    return _page(visit, "runs", given, given)


def due(visit: Visit) -> Response:
    ended: dict[str, Any] = {"status": [], "finished_after": None, "finished_before": None}
    given = given_in(visit) | ended
    return _page(visit, "due", given, given | {"due_after": given["due_after"] or "now"})


def _page(visit: Visit, page: str, given: dict[str, Any], scope: dict[str, Any]) -> Response:
    """`given` is what the form shows. `scope` is the filter for the list and for its actions."""
    found, older, error, ticks = None, None, "", []
    try:
        which, before = filter_of(visit, scope), visit.number("before")
    except InvalidInput as refusal:
        error = str(refusal)
    else:
        found, older = common.search(visit, which, PAGE, before, soonest=page == "due")
        ticks = _ticks(visit, which) if page == "due" and not before else []
    registry, tasks = visit.app.registry, {run.task for run in found or []}
    is_filtered = any(value for name, value in given.items() if name != "zone")
    statuses = set(scope["status"])
    verbs = [
        verb
        for verb in ON_MANY
        if (is_filtered or page == "due")
        and (verb != "retry" or page == "runs")
        and (not statuses or not statuses.isdisjoint(VERBS[verb].possible))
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
        ticks=ticks,
        only=selection.ONLY.get(given["only"]),
        times=[pair for pair in selection.TIMES.items() if page == "runs" or "due" in pair[0]],
        tasks=sorted(visit.visible(task.name for task in registry)),
        queues=sorted(name for name in registry.queues if common.may_on_queue(visit, "view", name)),
        statuses=[status.value for status in Status],
    )


def _ticks(visit: Visit, which: Search) -> list[tuple[ScheduleInfo, datetime, str]]:
    """The schedules whose runs the filter will match, soonest first.

    Each has its first tick in the filter's time, and if that time has an end, how many follow.
    """
    found, now, end = [], visit.app.now(), which.due_before
    start = max(now, (which.due_after or now) - timedelta(microseconds=1))
    for each in schedules.visible(visit):
        if each.next_ticks and _will_match(visit, each, which):
            coming = itertools.islice(each.timing.ticks(start), _TICKS + 1 if end else 1)
            if ticks := [*itertools.takewhile(lambda at: end is None or at < end, coming)]:
                more = len(ticks) - 1
                words = f"and {more}{'+' * (more == _TICKS)} more" * bool(more)
                found.append((each, ticks[0], words))
    return sorted(found, key=lambda row: row[1])


def _will_match(visit: Visit, schedule: ScheduleInfo, which: Search) -> bool:
    registry = visit.app.registry
    task, declared = registry.by_name.get(schedule.task), registry.schedules.get(schedule.name)
    queue = task.queue if task else None
    key = key_text(schedule.args.get(queue.key)) if queue and queue.key else None
    return (
        not (which.parent or which.only)
        and (not which.tasks or schedule.task in which.tasks)
        and which.schedule in (None, schedule.name)
        and which.queue in (None, queue.name if queue else None)
        and which.key in (None, key)
        and which.tenant in (None, declared.tenant if declared else None)
    )


def find(visit: Visit) -> Response:
    found = selection.named(visit.app, visit.query.get("id", "").strip())
    _, run = common.run_for(visit, "view", found.run.id)
    if found.is_line and run.queue:
        return RedirectResponse(visit.line_url(run), 303)
    return visit.redirect("runs", run.id)
