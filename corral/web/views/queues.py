"""Queues, their lines, and the jobs in one line."""

from dataclasses import dataclass
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from corral.model import naming
from corral.model.errors import WrongState
from corral.model.info import RunInfo
from corral.model.queues import QueueRules
from corral.ops import steering
from corral.store import backlogs, events, holds, overview, reading
from corral.tasks import tenants
from corral.web.views import common
from corral.web.visit import Action, Visit

_SHOWN = 25
_COUNTED = 10_000


def index(visit: Visit) -> Response:
    now, known = visit.app.now(), visit.app.registry.queues
    queues = [known[name] for name in sorted(known) if common.may_on_queue(visit, "view", name)]
    with visit.app.reading() as (db, connection):
        counted, is_partial = backlogs.of_queues(db, connection, now)
        stalled = overview.stalled(db, connection)
    rows = [
        (
            queue,
            counted.get(queue.name, backlogs.Backlog()),
            _pauses(visit, queue.name, None),
            sum(each.count for each in stalled if each.queue == queue.name),
        )
        for queue in queues
    ]
    return visit.page("queues", queues=rows, is_partial=is_partial, now=now)


def _queue(visit: Visit, action: Action, name: str) -> tuple[QueueRules, str | None]:
    if not (tasks := common.tasks_of(visit, name)):
        raise HTTPException(404, "The app has no such queue, or it has no tasks.")
    visit.require(action, *tasks)
    queue = visit.app.registry.queues[name]
    return queue, visit.query.get("key") or None if queue.key else None


@dataclass(frozen=True)
class Pauses:
    """What holds a line or a queue."""

    own: bool
    """It has a pause of its own, which its Resume lifts."""
    wider: str | None
    """A sentence on a pause of more than it, which its Resume leaves."""


def _pauses(visit: Visit, name: str, key: str | None) -> Pauses:
    queue = visit.app.get_queue(name)
    own = holds.lifted_by_resume(name, key, queue.tenant())
    wider = {queue.target(None): "The whole queue is paused."}
    if visit.app.tenant():
        whose = "all of your lines" if visit.tenant else "all of this tenant's lines"
        who = " Only whoever runs the app can resume it." * bool(visit.tenant)
        wider = {
            holds.in_queue(name, None, None): f"The whole queue is paused, for all tenants.{who}",
            queue.target(None): f"The queue is paused for {whose}.",
        }
    paused = visit.app.read(holds.paused_among, [*own, *wider])
    return Pauses(bool(paused & own), next((wider[e] for e in wider if e in paused - own), None))


def show(visit: Visit, name: str) -> Response:
    queue, key = _queue(visit, "view", name)
    with tenants.chosen(visit.app.registry, visit.named_tenant):
        return _page(visit, queue, key)


def _page(visit: Visit, queue: QueueRules, key: str | None) -> Response:
    """It shows one line's jobs, or several lines, or for a key of all tenants perhaps both."""
    app, name = visit.app, queue.name
    now, of_all = app.now(), visit.sees_tenants and not visit.named_tenant
    is_line = key is not None or not queue.key
    shows_jobs = is_line and not (of_all and (key is None or _needs_tenant(visit, name)))
    values: dict[str, Any] = {"jobs": None, "length": 0, "lines": None}
    with app.reading() as (db, connection):

        def front(names: list[str], most: int) -> tuple[list[RunInfo], int]:
            rows, length = [], 0
            for line in dict.fromkeys(names):
                rows += backlogs.in_order(db, connection, line, app.registry.queues, now, most)
                length += backlogs.length(db, connection, line, _COUNTED)
            found = reading.infos(db, connection, rows[:most], now)
            return common.shown(visit, found), min(length, _COUNTED)

        if shows_jobs:  # Jobs from before the app had tenants go first.
            line = app.get_queue(name).line(key)
            values["jobs"], values["length"] = front([naming.undivided(line), line], _SHOWN)
        if of_all or not is_line:
            busiest = backlogs.busiest_lines(db, connection, name, key, _SHOWN)
            fronts = (front([each], 1) for each in busiest)
            values["lines"] = [(jobs[0], length) for jobs, length in fronts if jobs]
        history = events.latest(db, connection, app.get_queue(name).target(key), 10)
    pauses = _pauses(visit, name, key)
    verb: Action = "resume" if pauses.own else "pause"
    can_steer = key is None or shows_jobs or pauses.own
    return visit.page(
        "queue",
        queue=queue,
        key=key,
        tenant=visit.named_tenant,
        of_all=of_all,
        about=queue.words(),
        pauses=pauses,
        verb=verb if can_steer and common.may_on_queue(visit, verb, name) else None,
        events=history,
        most=_COUNTED,
        **values,
    )


def _needs_tenant(visit: Visit, queue: str) -> bool:
    registry = visit.app.registry
    return all(registry[task].settings().needs_tenant for task in common.tasks_of(visit, queue))


def steer(visit: Visit, name: str, verb: str) -> Response:
    if verb not in ("pause", "resume"):
        raise HTTPException(404, "There is no such action on a queue.")
    chosen = steering.VERBS[verb]
    _, key = _queue(visit, chosen.name, name)
    actor = visit.require(chosen.name, *common.tasks_of(visit, name))
    with tenants.chosen(visit.app.registry, visit.named_tenant):
        pauses = _pauses(visit, name, key)
        if verb == "resume" and pauses.wider and not pauses.own:
            raise WrongState(f"This has no pause of its own to lift. {pauses.wider}")
        steering.steer_queue(visit.app, actor, chosen, visit.app.get_queue(name), key)
    return visit.redirect("queues", name, key=key, tenant=visit.named_tenant)
