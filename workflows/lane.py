"""A bulk run's child: it takes ranges of the list and works through them, until none is left."""

from __future__ import annotations

from temporalio import workflow

from corral.activities.work_lane import work_lane
from corral.model.contract import Progress, WorkflowInput
from corral.workflows.base import Steered, history_is_long


@workflow.defn(name="BulkLane")
class Lane(Steered):
    _leaving = False

    @workflow.signal(description="Ends this lane after its activity. The run goes on")
    def leave(self) -> None:
        self._leaving = True

    @workflow.run
    async def run(self, given: WorkflowInput) -> Progress:
        while not self._leaving:
            if history_is_long():
                await self.continue_as_new()
            result = await self.execute(work_lane, "Ranges of items")
            self.show(result.progress)
            if await self.may_end(result):
                break
            await self.rest(result, also=lambda: self._leaving)
        await self.until(workflow.all_handlers_finished)
        return self.ending()
