"""A queue's line: one workflow for each queue and key, started by signal-with-start.

The signal only wakes it. The jobs are rows in SQL, and the workflow ends when none is left.
"""

from __future__ import annotations

from typing import Any

from temporalio import workflow

from corral.activities.work_jobs import work_jobs
from corral.model.contract import (
    DROP_JOB,
    RETRY_JOB,
    WORKFLOW_TYPES,
    LineNotes,
    Progress,
    WorkflowInput,
)
from corral.workflows.base import Steered


@workflow.defn(name=WORKFLOW_TYPES["job"])
class QueueLine(Steered):
    @workflow.run
    async def run(self, given: WorkflowInput) -> Progress:
        notes = LineNotes(done=self.report.done)
        while not await self.should_continue_as_new():
            result = await self.execute(work_jobs, "Jobs that are due, in order", line=notes)
            notes = result.line or notes
            self.show(result.progress)
            if await self.may_end(result):
                return self.ending()
            await self.rest(result)
        await self.continue_as_new()

    @workflow.update(name=RETRY_JOB, description="Retries the failed job that holds the line")
    async def retry_failed_job(self, *data: Any) -> str:
        return await self.on_update(RETRY_JOB, data)

    @workflow.update(name=DROP_JOB, description="Cancels that job alone, so that the rest go on")
    async def drop_failed_job(self, *data: Any) -> str:
        return await self.on_update(DROP_JOB, data)
