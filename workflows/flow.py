"""A flow: the user's code runs here, and each of its commits is one activity.

Every turn is the same activity, and every timer follows from an activity's result. So no edit of
the user's code can break Temporal's replay: the code is held to the journal instead.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from temporalio import workflow

from corral.flows.script import Script
from corral.model.commands import Ask
from corral.model.contract import STEP_FLOW, WORKFLOWS, Line, Progress
from corral.workflows.base import Steered

if TYPE_CHECKING:
    from corral.api.app import App

APPS: dict[str, App] = {}
"""By task queue. A worker enters its app here."""


@workflow.defn(name=WORKFLOWS["flow"])
class FlowRun(Steered):
    @workflow.run
    async def run(self, line: Line) -> Progress:
        script = Script()
        while not self.history_is_long():
            replaying = workflow.unsafe.is_replaying()
            ask = Ask() if replaying else script.ask(APPS[workflow.info().task_queue])
            outlook = await self.turn(STEP_FLOW, _summary(ask), ask=ask)
            self.show(outlook.progress)
            if await self.may_end(outlook):
                return self.ending()
            if outlook.then == "over" or not script.hear(outlook.reply):
                script = Script()  # it may have been retried, which can cut its journal
            await self.rest(outlook)
        await self.continue_as_new()


def _summary(ask: Ask) -> str:
    actions = ", ".join(name if count == 1 else f"{name} ({count})" for name, count in ask.shape())
    return f"{ask.point or ask.kind}: {actions}".removesuffix(": ")[:150]
