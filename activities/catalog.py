"""The activities that a worker offers to Temporal."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from temporalio import activity

from corral.activities import flow, lane, line, plan, steer
from corral.activities.shift import Shift, Station
from corral.activities.watchdog import attend
from corral.workflows import contract
from corral.workflows.contract import Outlook, Turn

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
