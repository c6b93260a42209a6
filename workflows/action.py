"""An action that was started alone: one call, when it is due."""

from __future__ import annotations

from temporalio import workflow

from corral.workflows.base import Steered
from corral.workflows.contract import WORK_LINE, WORKFLOWS, Line, Progress


@workflow.defn(name=WORKFLOWS["action"])
class Action(Steered):
    @workflow.run
    async def run(self, line: Line) -> Progress:
        while not self.history_is_long():
            outlook = await self.turn(WORK_LINE, "Call the action")
            self.show(outlook.progress)
            if await self.may_end(outlook):
                return self.ending()
            await self.rest(outlook)
        await self.continue_as_new()
