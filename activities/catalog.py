"""The activities that a worker offers to Temporal."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from temporalio import activity

from corral.activities import plan_bulk as plan
from corral.activities import steer
from corral.activities import step_flow as flow
from corral.activities import work_jobs as line
from corral.activities import work_lane as lane
from corral.engine.activity import Shift, Station
from corral.engine.watchdog import attend
from corral.model import contract
from corral.model.contract import Outlook, Turn

_WORK = {
    contract.WORK_LINE: line.work,
    contract.PLAN_BULK: plan.work,
    contract.WORK_LANE: lane.work,
    contract.STEP_FLOW: flow.work,
    contract.STEER: steer.work,
}


def activities(station: Station) -> list[Callable[..., Any]]:
    def offer(name: str, work: Callable[[Shift], Outlook]) -> Callable[..., Any]:
        @activity.defn(name=name)
        async def run(turn: Turn) -> Outlook:
            return await attend(station, turn, work)

        return run

    return [offer(name, work) for name, work in _WORK.items()]
