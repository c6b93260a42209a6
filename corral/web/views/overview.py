"""How things stand: what needs a person, what is running, the last hours, and the workers."""

from dataclasses import dataclass
from datetime import UTC, datetime

from starlette.exceptions import HTTPException
from starlette.responses import Response

from corral.model.info import Status
from corral.model.schedules import CHAIN_PREFIX
from corral.store import events, overview
from corral.store.searches import Search
from corral.store.workers import listed
from corral.web.views import common
from corral.web.visit import Visit

_PERIODS = {"hour": (60, 1), "day": (48, 30)}  # how many bars, and the minutes in each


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
    needs = [finding for check in common.checks(visit) for finding in check.findings]
    return visit.page(
        "overview",
        needs=sorted(needs, key=lambda each: not each.is_fault),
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
        checks=common.checks(visit),
    )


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
