"""A bulk run's child: it takes ranges of the list and works through them, until none is left."""

from __future__ import annotations

from dataclasses import replace

from temporalio import workflow

from corral.activities.work_lane import work_lane
from corral.model.contract import LaneInput, Progress
from corral.workflows.base import Steered


@workflow.defn(name="BulkLane")
class Lane(Steered):
    @workflow.init
    def __init__(self, given: LaneInput) -> None:
        super().__init__(given)
        self.lane, self.group = given.lane, given.group
        self._leaving = self._run_is_cancelled = False

    @workflow.signal(description="Ends this lane after its activity. The run starts it again")
    def leave(self, status_of_run: object = None, *_: object) -> None:
        self._leaving, self._run_is_cancelled = True, status_of_run == "cancelled"

    @workflow.run
    async def run(self, given: LaneInput) -> Progress:
        while not (self._leaving or self.cancelled):
            if await self.should_continue_as_new() and not (self._leaving or self.cancelled):
                await self.continue_as_new()
            result = await self.execute(work_lane, "Ranges of items")
            self.show(result.progress)
            if await self.may_end(result):
                return self.ending()
            if not self.cancelled:
                await self.rest(result, also=lambda: self._leaving)
        is_cancelled = self.cancelled or self._run_is_cancelled
        self.show(replace(self.report, status="cancelled" if is_cancelled else "ended", due=None))
        await self.prepare_to_end()
        return self.ending()
