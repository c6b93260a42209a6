"""Schedules and limits."""

from starlette.exceptions import HTTPException
from starlette.responses import Response

from corral.model.schedules import ScheduleInfo
from corral.ops import needs, starting, steering
from corral.ops.shown import Gone
from corral.ops.subjects import OfPause, OfStarts
from corral.store import events, holds
from corral.tasks import tenants
from corral.web import shown
from corral.web.visit import Visit


def visible(visit: Visit) -> list[ScheduleInfo]:
    return [each for each in visit.app.list_schedules() if visit.may("view", each.task)]


def index(visit: Visit) -> Response:
    found = visible(visit)
    states = {e.name: [shown.form(visit, each) for each in _subjects(e.name)] for e in found}
    with visit.app.reading() as (db, connection):
        histories = [events.latest(db, connection, holds.SCHEDULE + e.name, 1) for e in found]
    return visit.page(
        "schedules",
        schedules=[
            (each, _named_tenant(visit, each.name), needs.schedule_fault(each), history)
            for each, history in zip(found, histories, strict=True)
        ],
        states=states,
        limits=[
            (limit, tasks)
            for limit in visit.app.list_limits()
            if (tasks := visit.visible(limit.tasks)) or not limit.tasks
        ],
    )


def _named_tenant(visit: Visit, name: str) -> str | None:
    declared = visit.app.registry.schedules.get(name)
    return declared.tenant if declared and visit.sees_tenants else None


def _subjects(name: str) -> tuple[OfPause, OfStarts]:
    return OfPause(holds.SCHEDULE + name), OfStarts((), schedule=name)


def steer(visit: Visit, name: str, verb: str) -> Response:
    app, back = visit.app, visit.url("schedules")
    task = app.get_schedule(name).info().task
    pause, starts = _subjects(name)
    if verb in ("pause", "resume"):
        chosen = steering.VERBS[verb]
        actor = visit.require(chosen.name, task)
        visit.read_form()
        with tenants.chosen(app.registry, _named_tenant(visit, name)):  # Its tenant sees who did.
            try:
                steering.steer_schedule(app, shown.by(visit, actor, pause), chosen, name)
            except Gone as gone:
                return shown.refused(visit, gone, back)
        return visit.redirect("schedules")
    if verb != "start":
        raise HTTPException(404, "There is no such action on a schedule.")
    # The start goes by this process's code, which may name another task than the stored one.
    declared = app.registry.schedules.get(name)
    actor = visit.require("start", task, declared.declaration.task if declared else task)
    visit.read_form()
    try:
        run = starting.start_now(app, shown.by(visit, actor, starts), name)
    except Gone as gone:
        return shown.refused(visit, gone, back, "Start it once more")
    return visit.redirect("runs", run.id)
