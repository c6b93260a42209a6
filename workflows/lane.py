"""A bulk run's child: it takes ranges of the list and works through them, until none is left."""

from __future__ import annotations

from temporalio import workflow

from corral.model.contract import WORK_LANE, Line, Progress
from corral.workflows.base import Steered


@workflow.defn(name="BulkLane")
class Lane(Steered):
    _leaving = False

    @workflow.signal(description="Ends this lane after its turn. The run goes on")
    def leave(self) -> None:
        self._leaving = True

    @workflow.run
    async def run(self, line: Line) -> Progress:
        while not self._leaving:
            if self.history_is_long():
                await self.continue_as_new()
            outlook = await self.turn(WORK_LANE, "Ranges of items")
            self.show(outlook.progress)
            if await self.may_end(outlook):
                break
            await self.rest(outlook, also=lambda: self._leaving)
        await self.until(workflow.all_handlers_finished)
        return self.ending()
