"""A chain: recursion as continue-as-new, with a capped count.

Temporal allows one continue-as-new a second, so steps without a wait share an activity, each in
its own transaction. That transaction also raises the count, and ends the chain at its cap.
"""

from __future__ import annotations

from temporalio import workflow

from corral.model.contract import WORK_LINE, WORKFLOWS, Line, Progress
from corral.workflows.base import Steered


@workflow.defn(name=WORKFLOWS["chain"])
class Chain(Steered):
    @workflow.run
    async def run(self, line: Line) -> Progress:
        while not self.history_is_long():
            outlook = await self.turn(WORK_LINE, f"Steps from {self.report.done + 1:,}")
            self.show(outlook.progress)
            if await self.may_end(outlook):
                return self.ending()
            await self.rest(outlook)
            if self.report.done > line.done and not self.cancelled:
                break
        await self.continue_as_new()
