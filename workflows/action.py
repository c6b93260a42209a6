"""An action that was started alone: one call, when it is due."""

from __future__ import annotations

from temporalio import workflow

from corral.model.contract import WORK_LINE, WORKFLOWS, Line, Progress
from corral.workflows.base import Steered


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
