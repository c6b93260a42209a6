"""Queues, their lines, and the jobs in one line."""

from dataclasses import dataclass
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from corral.model import naming
from corral.model.errors import InvalidInput, WrongState
from corral.model.info import RunInfo
from corral.model.queues import QueueRules
from corral.ops import steering
from corral.ops.shown import Gone
from corral.ops.subjects import OfPause, OfRun
from corral.store import backlogs, events, holds, overview, reading, searches
from corral.store.searches import Search
from corral.tasks import tenants
from corral.web import shown
from corral.web.views import common, paused_lines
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
    return visit.page(
        "queues", queues=rows, paused=paused_lines.listing(visit), is_partial=is_partial, now=now
    )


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
    if (meant := _meant(visit, name, key)) != (key, visit.named_tenant):
        return visit.redirect("queues", name, key=meant[0], tenant=meant[1])
    with tenants.chosen(visit.app.registry, visit.named_tenant):
        return _page(visit, queue, key)


def _meant(visit: Visit, name: str, key: str | None) -> tuple[str | None, str | None]:
    """The key and the tenant without spaces at their ends, unless a job or a pause has those."""

    def is_known(key: str | None, tenant: str | None) -> bool:
        with tenants.chosen(visit.app.registry, tenant):
            jobs = visit.app.read(searches.newest, Search(queue=name, key=key), 1, None)[0]
            return bool(jobs) or _pauses(visit, name, key).own

    tenant = visit.named_tenant
    if tenant and tenant != tenant.strip() and not is_known(key, tenant):
        tenant = tenant.strip() or None
    if key and key != key.strip() and not is_known(key, tenant):
        key = key.strip() or None
    return key, tenant


def _subject(visit: Visit, name: str, key: str | None) -> OfPause:
    queue = visit.app.get_queue(name)
    return OfPause(queue.target(key), holds.lifted_by_resume(name, key, queue.tenant()))


def _page(visit: Visit, queue: QueueRules, key: str | None) -> Response:
    """It shows one line's jobs, or several lines, or for a key of all tenants perhaps both."""
    app, name = visit.app, queue.name
    state = shown.form(visit, _subject(visit, name, key))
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
        its = Search(queue=name, key=key)
        is_unknown = key is not None and not searches.newest(db, connection, its, 1, None)[0]
    heads = [*(values["jobs"] or [])[:1], *(head for head, _ in values["lines"] or [])]
    held = {job.id: shown.form(visit, OfRun(job.id)) for job in heads if job.status == "failed"}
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
        state=state,
        held=held,
        is_unknown=is_unknown,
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
    visit.read_form()
    if verb == "resume" and "line" in visit.query:
        return paused_lines.resume_by_name(visit, actor, name)
    if _meant(visit, name, key) != (key, visit.named_tenant):
        raise InvalidInput(
            "The key or the tenant has a space at one end, and no job has it like that. "
            "Find the line again."
        )
    back = visit.url("queues", name, key=key, tenant=visit.named_tenant)
    with tenants.chosen(visit.app.registry, visit.named_tenant):
        actor, queue = shown.by(visit, actor, _subject(visit, name, key)), visit.app.get_queue(name)
        pauses = _pauses(visit, name, key)
        if verb == "resume" and pauses.wider and not pauses.own:
            raise WrongState(f"This has no pause of its own to lift. {pauses.wider}")
        try:
            steering.steer_queue(visit.app, actor, chosen, queue, key)
        except Gone as gone:
            return shown.refused(visit, gone, back)
    return RedirectResponse(back, 303)
