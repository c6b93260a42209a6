"""One run's page."""

import json
from collections.abc import Iterator
from typing import Any

from starlette.responses import Response

from corral.model import options
from corral.model.info import RunInfo
from corral.model.rows import RunRow
from corral.model.text import printable, shorten
from corral.ops import details, repeats, steering, undoing
from corral.ops.progress import Pace
from corral.ops.subjects import OfRun, awaited
from corral.ops.words import without_changes
from corral.store import events, outcomes, undo
from corral.web import guards, shown, task_forms
from corral.web.views import actions, approvals, common, diff, previews
from corral.web.visit import Visit

_RELATED = 10


def show(visit: Visit, id: str) -> Response:
    app = visit.app
    state = shown.form(visit, OfRun(printable(id)))
    run, info = common.run_for(visit, "view", id)
    subject = common.subject(visit, run)
    # Temporal's UI shows the workflows of all tenants, and a request has none.
    temporal = None if visit.tenant or run.lacks_approval else details.temporal_address(app, run)
    is_preview = info.changes is not None
    obstacle = app.read(undoing.obstacle, run.id) if run.traits.has_items else "It is no bulk run."
    original, retries = undo.original_of(run), steering.may_be_retried(app, run)
    verbs = [
        (verb.name, verb.name == "cancel" or bool(actions.asks(visit, run, info, verb.name)))
        for verb in steering.offered(app, run, info)
        if not run.lacks_approval and (verb.name != "retry" or (retries and not original))
    ]
    request = approvals.of(visit, run)
    if request and run.awaits_approval and not (request.may_decide or request.may_withdraw):
        verbs.append(("cancel", True))
    compensations = details.compensations_of(app, run, 50)
    shows_step = run.step and visit.may("view", run.current.task)
    everyday = details.options_of(app, run)
    return visit.page(
        "run",
        run=info,
        now=app.now(),
        subject=subject,
        is_known=any(task.name == run.task for task in app.registry),
        original=original,
        is_again=bool(original) and app.read(undoing.reapplies, original or ""),
        undoing_reapplies=app.read(undoing.reapplies, run.id),
        standing=app.read(undoing.standing, run.id),
        left=app.read(undoing.left_by, run),
        may_force=bool(original) and not app.read(undoing.obstacle, original or ""),
        may_retry=retries,
        request=request,
        glance=diff.glance(visit, request.preview.id if request and request.preview else run.id),
        state=state,
        obstacle=obstacle,
        left_by_undo=details.left_by_undo(app, run),
        schedule=run.schedule,
        verbs=[(verb, asks) for verb, asks in verbs if visit.may(verb, subject)],
        pace=Pace.of(app, run, info, visit.site.meters.rate(info)),
        awaited=awaited(run),
        message=actions.question(visit, run.id, "send") if awaited(run) else None,
        groups=outcomes.failure_groups(app.visible, info, 10),
        result=json.loads(run.result or "null"),
        has_results=info.done and not is_preview and details.settings(app, run).keep_results,
        items=_next_items(visit, run, info),
        related=[] if run.lacks_approval else list(_related(visit, run, is_preview)),
        repeat=repeats.of_run(app, run) if is_preview else None,
        without_changes=without_changes(info),
        confirmation=previews.offer(visit, run, info),
        compensations=[pair for pair in compensations if visit.may("view", pair[0].action)],
        later=[task_forms.later()],
        step=shows_step and f"{run.current.task} {shorten(run.current.args, 300)}",
        options=everyday,
        settings=_settings(visit, run, everyday),
        temporal=temporal if temporal and guards.is_web_address(temporal) else None,
        events=app.read(events.latest, run.id, 20),
    )


def _related(
    visit: Visit, run: RunRow, is_preview: bool
) -> Iterator[tuple[str, list[RunInfo], str]]:
    """Each heading with its runs, and the address of the rest if there are more."""
    for parent in common.shown(visit, details.existing(visit.app, [run.parent or ""])):
        heading = "Its preview" if parent.changes is not None else "Started by"
        yield "The run that it takes back" if undo.original_of(run) else heading, [parent], ""
    if not is_preview:
        started, has_more = details.started_by(visit.app, run, _RELATED)
        started = common.shown(visit, started)
        again = visit.app.read(undoing.reapplies, run.id)
        heading = "Runs that apply the changes again" if again else "Its undo"
        yield heading, [r for r in started if r.task == undo.UNDO and r.changes is None], ""
        rest = visit.url("runs", parent=run.id) * has_more
        yield "Runs that it started", [each for each in started if each.task != undo.UNDO], rest


def _next_items(visit: Visit, run: RunRow, info: RunInfo) -> list[Any]:
    """The items that are due next, unless the run moves too fast for a person to read them."""
    if not run.traits.has_items or run.stage is None or not run.total:
        return []
    interval = details.settings(visit.app, run).interval
    if interval < 1 and not info.waiting_for:
        return []
    return outcomes.scheduled(visit.app.visible, run.id, interval, 5)


def _settings(visit: Visit, run: RunRow, everyday: dict[str, Any]) -> dict[str, Any]:
    """What the start gave, apart from what the page shows elsewhere."""
    listed = options.IN_USING.keys() - {"dry_run", "undoable", *everyday}
    given = {name: v for name, v in json.loads(run.options).items() if name in listed and v}
    forced = {"force": True} if undo.original_of(run) and json.loads(run.args)["force"] else {}
    carried = json.loads(run.context or "{}")
    if run.tenant and (variable := visit.app.registry.tenant):
        carried.pop(variable.name, None)
    return {**given, **forced, **carried}
