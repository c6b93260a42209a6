"""Schedules and limits."""

from starlette.exceptions import HTTPException
from starlette.responses import Response

from corral.model.schedules import ScheduleInfo
from corral.ops import health, starting, steering
from corral.store import events, holds
from corral.tasks import tenants
from corral.web.visit import Visit


def visible(visit: Visit) -> list[ScheduleInfo]:
    return [each for each in visit.app.list_schedules() if visit.may("view", each.task)]


def index(visit: Visit) -> Response:
    found = visible(visit)
    with visit.app.reading() as (db, connection):
        histories = [events.latest(db, connection, holds.SCHEDULE + e.name, 1) for e in found]
    return visit.page(
        "schedules",
        schedules=[
            (each, _named_tenant(visit, each.name), health.schedule_fault(each), history)
            for each, history in zip(found, histories, strict=True)
        ],
        limits=[
            (limit, tasks)
            for limit in visit.app.list_limits()
            if (tasks := visit.visible(limit.tasks)) or not limit.tasks
        ],
    )


def _named_tenant(visit: Visit, name: str) -> str | None:
    declared = visit.app.registry.schedules.get(name)
    return declared.tenant if declared and visit.sees_tenants else None


def steer(visit: Visit, name: str, verb: str) -> Response:
    app = visit.app
    task = app.get_schedule(name).info().task
    if verb in ("pause", "resume"):
        chosen = steering.VERBS[verb]
        actor = visit.require(chosen.name, task)
        with tenants.chosen(app.registry, _named_tenant(visit, name)):  # Its tenant sees who did.
            steering.steer_schedule(app, actor, chosen, name)
        return visit.redirect("schedules")
    if verb != "start":
        raise HTTPException(404, "There is no such action on a schedule.")
    # The start goes by this process's code, which may name another task than the stored one.
    declared = app.registry.schedules.get(name)
    actor = visit.require("start", task, declared.declaration.task if declared else task)
    return visit.redirect("runs", starting.start_now(app, actor, name).id)
