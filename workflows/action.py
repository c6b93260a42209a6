"""An action that was started alone: one call, when it is due."""

from __future__ import annotations

from temporalio import workflow

from corral.activities.work_jobs import work_jobs
from corral.model.contract import WORKFLOW_TYPES, Progress, WorkflowInput
from corral.workflows.base import Steered


@workflow.defn(name=WORKFLOW_TYPES["action"])
class Action(Steered):
    @workflow.run
    async def run(self, given: WorkflowInput) -> Progress:
        while not await self.should_continue_as_new():
            result = await self.execute(work_jobs, "Call the action")
            self.show(result.progress)
            if await self.may_end(result):
                return self.ending()
            await self.rest(result)
        await self.continue_as_new()
