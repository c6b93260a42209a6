"""A bulk run: it takes its list, then fans out over child workflows, called lanes.

A list that must go in order has no children. It runs as a chain does.
"""

from __future__ import annotations

import asyncio
import contextlib
from dataclasses import replace
from typing import NoReturn

from temporalio import workflow
from temporalio.exceptions import CancelledError, FailureError, TerminatedError

from corral.activities.plan_bulk import plan_bulk
from corral.activities.work_lane import work_lane
from corral.model.contract import (
    ANY_GROUP,
    DOORBELL,
    WORKFLOW_TYPES,
    ActivityResult,
    LaneInput,
    Progress,
    Request,
    WorkflowInput,
)
from corral.workflows.base import Steered
from corral.workflows.lane import Lane

_TRIES_IN_A_ROW = 20


@workflow.defn(name=WORKFLOW_TYPES["bulk"])
class BulkRun(Steered):
    @workflow.init
    def __init__(self, given: WorkflowInput) -> None:
        super().__init__(given)
        self._running: set[int] = set()
        self._children: dict[int, workflow.ChildWorkflowHandle[Lane, Progress]] = {}

    @workflow.run
    async def run(self, given: WorkflowInput) -> Progress:
        recurs = False
        while not await self.should_continue_as_new(recurs=recurs):
            running = len(self._running)
            plan = await self.execute(plan_bulk, "Plan the lanes", lanes_running=running)
            self.show(plan.progress)
            recurs = plan.in_order and bool(plan.lanes)
            if plan.then == "over":
                await self._drain()
                if await self.may_end(plan):
                    return self.ending()
            elif recurs:
                await self._in_order()
            elif len(self._running) == running:  # or else the plan is out of date
                await self._fan_out(plan)
        await self.continue_as_new()

    async def continue_as_new(self) -> NoReturn:
        await self._drain()  # It would terminate the children.
        await super().continue_as_new()

    def ring(self) -> None:
        """Passes the doorbell on, since a sleeping lane must notice a new interval or the end."""
        super().ring()
        self._tell_lanes(DOORBELL)

    async def _in_order(self) -> None:
        """If a worker leaves the items to another, it tries again with no plan in between.

        Temporal gives activities to its workers in turn. Otherwise a worker with old code could
        get the items each time, and the one with new code only the plans.
        """
        for _ in range(_TRIES_IN_A_ROW):
            was_rung = self.rung  # `execute` clears it, but only a new plan deals with it
            result = await self.execute(work_lane, "Items, in order")
            self.rung |= was_rung
            if result.then == "over":
                return
            planned, progress = self.report, result.progress
            waiting_for = planned.waiting_for if progress.done == planned.done else None
            self.show(replace(progress, total=planned.total, waiting_for=waiting_for))
            await self.rest(result)
            if self.rung or result.group != ANY_GROUP:
                return

    async def _fan_out(self, plan: ActivityResult) -> None:
        for lane in plan.lanes:
            if lane not in self._running:
                self._running.add(lane)
                asyncio.ensure_future(self._lane(lane))  # noqa: RUF006 (the workflow holds it)
        running = len(self._running)
        if running:  # look again to refresh the progress: less often as the run grows old
            age = workflow.time() - workflow.info().workflow_start_time.timestamp()
            plan = replace(plan, then="wait", until=workflow.time() + min(3 + age / 20, 30))
        # Lanes end together when the list does, so the last one's end is enough.
        await self.rest(plan, also=lambda: running > 0 and not self._running)

    async def _lane(self, lane: int) -> None:
        name, _, identity = workflow.info().workflow_id.rpartition("@")
        try:
            self._children[lane] = await workflow.start_child_workflow(
                Lane.run,
                LaneInput(self.given.name, lane, self.group),
                id=f"{name}/lane-{lane + 1}@{identity}",
                static_summary=f"Lane {lane + 1}",
            )
            await self._children[lane]
        except FailureError as error:
            if isinstance(error.cause, TerminatedError):
                execution = self._children.pop(lane).first_execution_run_id or ""
                with contextlib.suppress(FailureError):
                    await self.ask(Request("terminate", execution), "Pause: a lane was terminated")
            elif not isinstance(
                error.cause, CancelledError
            ):  # The last one with its id is closing.
                await workflow.sleep(1, summary="Before the lane starts again")
        finally:
            self._children.pop(lane, None)
            self._running.discard(lane)

    async def _drain(self) -> None:
        await self.until(lambda: self._running == self._children.keys())
        self._tell_lanes("leave", self.report.status)
        await self.until(lambda: not self._running)

    def _tell_lanes(self, signal: str, *args: str) -> None:
        async def tell(child: workflow.ChildWorkflowHandle[Lane, Progress]) -> None:
            with contextlib.suppress(FailureError):  # It has ended meanwhile.
                await child.signal(signal, args=args)

        for child in self._children.values():
            asyncio.ensure_future(tell(child))  # noqa: RUF006 (the workflow holds it)
