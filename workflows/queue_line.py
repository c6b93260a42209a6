"""A queue's line: one workflow for each queue and key, started by signal-with-start.

The signal is only a doorbell. The jobs are rows, and the workflow ends when none is left.
"""

from __future__ import annotations

from dataclasses import replace

from temporalio import workflow

from corral.activities.work_jobs import work_jobs
from corral.model.contract import WORKFLOW_TYPES, Progress, WorkflowInput
from corral.workflows.base import Steered, history_is_long


@workflow.defn(name=WORKFLOW_TYPES["job"])
class QueueLine(Steered):
    @workflow.run
    async def run(self, given: WorkflowInput) -> Progress:
        while not history_is_long():
            result = await self.execute(work_jobs, "Jobs that are due, in order")
            done = self.report.done + result.progress.done
            failed = self.report.failed + result.progress.failed
            self.show(replace(result.progress, done=done, failed=failed))
            if await self.may_end(result):
                return self.ending()
            await self.rest(result)
        await self.continue_as_new()
