"""How things stand: what needs a person, what is running, the last hours, and the workers."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from starlette.exceptions import HTTPException
from starlette.responses import Response

from corral.model.info import Status
from corral.model.schedules import CHAIN_PREFIX
from corral.ops import health, overdue
from corral.ops.words import counted
from corral.store import events, overview, pending, reading
from corral.store.searches import Search
from corral.store.workers import listed
from corral.web.views import common, schedules
from corral.web.visit import Visit

_PERIODS = {"hour": (60, 1), "day": (48, 30)}  # how many bars, and the minutes in each
_LATELY = timedelta(days=7)


@dataclass(frozen=True)
class Need:
    label: str
    tone: str
    title: str
    detail: str
    button: str
    address: str


@dataclass
class Bar:
    at: datetime
    done: int = 0
    failed: int = 0


def show(visit: Visit) -> Response:
    period = "day" if visit.query.get("period") == "day" else "hour"
    bars = _bars(visit, *_PERIODS[period])
    running, _ = common.search(visit, Search([Status.CALCULATING]), 8)
    paused, _ = common.search(visit, Search([Status.PAUSED], held_alone=True), 4)
    latest = visit.app.read(events.latest, None, 100)
    return visit.page(
        "overview",
        needs=[*_faults(visit), *_overdue(visit), *_stalled(visit), *_troubles(visit)],
        running=running + paused,
        periods=_PERIODS,
        period=period,
        bars=bars,
        top=_round_up(max(bar.done + bar.failed for bar in bars)),
        events=[each for each in latest if common.may_see(visit, each)][:4],
    )


def workers(visit: Visit) -> Response:
    if visit.tenant:
        raise HTTPException(403, "Workers serve all tenants, so they are not shown to one.")
    return visit.page(
        "workers",
        workers=visit.app.read(listed),
        tasks=visit.visible(task.name for task in visit.app.registry),
        findings=common.findings(visit),
    )


def _faults(visit: Visit) -> Iterator[Need]:
    titles = {
        "workers": "Workers are missing",
        "relay": "Changes are not reaching Temporal",
        "retries": "Workers keep trying again",
        "long transactions": "A transaction has been open for long",
    }
    for name, ok, says in common.findings(visit):
        if not ok and name in titles:
            yield Need(name, "bad", titles[name], says, "See workers", visit.url("workers"))
    for each in schedules.visible(visit):
        if fault := health.schedule_fault(each):
            error = each.last_run.error or "" if each.last_run else ""
            yield Need(
                "schedule", "bad", f"{each.name} {fault}", error, "Look", visit.url("schedules")
            )


def _overdue(visit: Visit) -> Iterator[Need]:
    """A schedule's late tick is among the faults."""
    app = visit.app
    counts = pending.recent_counts(app.visible, app.now(), app.registry.queues)
    late = [each for each in counts if each.overdue and not each.task.startswith(CHAIN_PREFIX)]
    for each in overdue.among(app, late):
        if not common.shown(visit, [each.example]):
            continue
        detail = each.advice if common.shown(visit, [each.front]) else "Tell whoever runs the app."
        every = visit.url("runs", task=each.task, status="pending", due_before="now")
        address = visit.url("runs", each.example.id) if each.runs == 1 else every
        yield Need("overdue", "bad", each.title, detail, "Look", address)


def _stalled(visit: Visit) -> Iterator[Need]:
    with visit.app.reading() as (db, connection):
        found = [
            (each, reading.info(db, connection, each.example, visit.app.now()))
            for each in overview.stalled(db, connection)
            if visit.may("view", each.task)
        ]
    for each, run in found:
        one, address = each.count == 1, visit.url("runs", run.id)
        if each.queue:
            if each.queue in visit.app.registry.queues:
                address = visit.line_url(run) if one else visit.url("queues", each.queue)
            title = f"A failed {each.task} holds {counted(each.count, 'line')} of {each.queue}"
            yield Need("held", "bad", title, run.error or "", "Mend", address)
        else:
            address = address if one else visit.url("runs", task=each.task, status="pending")
            title = f"{counted(each.count, 'run')} of {each.task} wait{'s' * one} for an answer"
            yield Need(
                "waiting", "warn", title, f"Waiting for {run.waiting_for}.", "Answer", address
            )


def _troubles(visit: Visit) -> Iterator[Need]:
    now = visit.app.now()
    with visit.app.reading() as (db, connection):
        found = [
            (each, reading.info(db, connection, each.latest, now))
            for status in ("failed", "capped")
            for each in overview.troubles(db, connection, status, now - _LATELY)
        ]
    for each, run in found:
        if not common.shown(visit, [run]):
            continue
        every = visit.url("runs", task=each.task, status=each.status)
        address = visit.url("runs", run.id) if each.count == 1 else every
        title = f"{counted(each.count, 'run')} of {each.task} in the last week"
        yield Need(each.status, each.status, title, run.error or "", "Look", address)


def _bars(visit: Visit, count: int, minutes: int) -> list[Bar]:
    first = (int(visit.app.now().timestamp()) // 60 // minutes - count + 1) * minutes
    bars = [Bar(datetime.fromtimestamp((first + n * minutes) * 60, UTC)) for n in range(count)]
    found = visit.app.read(overview.tallies, first, minutes)
    for number, task, done, failed in found:
        # A worker's clock may be ahead, and a schedule's ticks are no work of the app's.
        if number < count and not task.startswith(CHAIN_PREFIX) and visit.may("view", task):
            bars[number].done += done
            bars[number].failed += failed
    return bars


def _round_up(most: int) -> int:
    """The top of the chart: a round number whose half is whole."""
    size: int = 10 ** (len(str(most)) - 1)
    return next(size * step for step in (1, 2, 4, 6, 8, 10) if size * step >= max(most, 2))
