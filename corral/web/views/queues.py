"""Queues, their lines, and the jobs in one line."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from corral.model.queues import QueueRules
from corral.ops import steering
from corral.store import backlogs, events, holds, overview, reading
from corral.web.views import common
from corral.web.visit import Action, Visit

_SHOWN = 25
_COUNTED = 10_000


def index(visit: Visit) -> Response:
    now, known = visit.app.now(), visit.app.registry.queues
    queues = [known[name] for name in sorted(known) if common.may_on_queue(visit, "view", name)]
    targets = [visit.app.get_queue(each.name).target(None) for each in queues]
    with visit.app.reading() as (db, connection):
        counted, is_partial = backlogs.of_queues(db, connection, now)
        paused = holds.paused_among(db, connection, targets)
        stalled = overview.stalled(db, connection)
    rows = [
        (
            queue,
            counted.get(queue.name, backlogs.Backlog()),
            target in paused,
            sum(each.count for each in stalled if each.queue == queue.name),
        )
        for queue, target in zip(queues, targets, strict=True)
    ]
    return visit.page("queues", queues=rows, is_partial=is_partial, now=now)


def _queue(visit: Visit, action: Action, name: str) -> tuple[QueueRules, str | None]:
    if not (tasks := common.tasks_of(visit, name)):
        raise HTTPException(404, "The app has no such queue, or it has no tasks.")
    visit.require(action, *tasks)
    queue = visit.app.registry.queues[name]
    return queue, visit.query.get("key") or None if queue.key else None


def show(visit: Visit, name: str) -> Response:
    queue, key = _queue(visit, "view", name)
    now, target = visit.app.now(), visit.app.get_queue(name).target(key)
    values: dict[str, Any] = {"jobs": None, "length": 0, "lines": []}
    with visit.app.reading() as (db, connection):

        def front(line: str, most: int) -> tuple[list[Any], int]:
            rows = backlogs.in_order(db, connection, line, visit.app.registry.queues, now, most)
            length = backlogs.length(db, connection, line, _COUNTED)
            return common.shown(visit, reading.infos(db, connection, rows, now)), length

        if key is not None or not queue.key:
            values["jobs"], values["length"] = front(visit.app.get_queue(name).line(key), _SHOWN)
        else:
            fronts = (
                front(each, 1) for each in backlogs.busiest_lines(db, connection, name, _SHOWN)
            )
            values["lines"] = [(jobs[0], length) for jobs, length in fronts if jobs]
        paused = bool(holds.paused_among(db, connection, [target]))
        history = events.latest(db, connection, target, 10)
    verb: Action = "resume" if paused else "pause"
    return visit.page(
        "queue",
        queue=queue,
        key=key,
        about=queue.words(),
        paused=paused,
        verb=verb if common.may_on_queue(visit, verb, name) else None,
        events=history,
        most=_COUNTED,
        **values,
    )


def steer(visit: Visit, name: str, verb: str) -> Response:
    if verb not in ("pause", "resume"):
        raise HTTPException(404, "There is no such action on a queue.")
    chosen = steering.VERBS[verb]
    _, key = _queue(visit, chosen.name, name)
    actor = visit.require(chosen.name, *common.tasks_of(visit, name))
    steering.steer_queue(visit.app, actor, chosen, visit.app.get_queue(name), key)
    return visit.redirect("queues", name, key=key)
