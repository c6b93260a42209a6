"""A queue's line: one workflow for each queue and key, started by signal-with-start.

The signal is only a doorbell. The jobs are rows, and the workflow ends when none is left.
"""

from __future__ import annotations

from dataclasses import replace

from temporalio import workflow

from corral.model.contract import WORK_LINE, WORKFLOWS, Line, Progress
from corral.workflows.base import Steered


@workflow.defn(name=WORKFLOWS["job"])
class QueueLine(Steered):
    @workflow.run
    async def run(self, line: Line) -> Progress:
        brief = True  # most lines have a job or two, and a local activity halves Temporal's work
        while not self.history_is_long():
            outlook = await self.turn(WORK_LINE, "Jobs that are due, in order", brief=brief)
            brief = outlook.then == "over"
            done = self.report.done + outlook.progress.done
            failed = self.report.failed + outlook.progress.failed
            self.show(replace(outlook.progress, done=done, failed=failed))
            if await self.may_end(outlook):
                return self.ending()
            await self.rest(outlook)
        await self.continue_as_new()
