"""A chain: recursion as continue-as-new, with a capped count.

It continues as new after a long wait, or every few minutes: seldom enough for a person to steer it.
Steps without a wait share an activity, each in its own transaction. That transaction also raises
the count, and ends the chain at its cap.
"""

from __future__ import annotations

from temporalio import workflow

from corral.activities.work_jobs import work_jobs
from corral.model.contract import WORKFLOW_TYPES, Progress, WorkflowInput
from corral.workflows.base import Steered


@workflow.defn(name=WORKFLOW_TYPES["chain"])
class Chain(Steered):
    @workflow.run
    async def run(self, given: WorkflowInput) -> Progress:
        before = self.report.done
        while not await self.should_continue_as_new(recurs=self.report.done > before):
            result = await self.execute(work_jobs, f"Steps from {self.report.done + 1:,}")
            self.show(result.progress)
            if await self.may_end(result):
                return self.ending()
            await self.rest(result)
        await self.continue_as_new()
