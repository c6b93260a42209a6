"""A flow: the user's code runs here, and each of its commits is one activity.

Every step is the same activity, and every timer follows from an activity's result. So no edit of
the user's code can break Temporal's replay: the code is checked against the journal instead.
"""

from __future__ import annotations

import contextlib

from temporalio import workflow

from corral.activities.step_flow import step_flow
from corral.engine.worker import WorkerState
from corral.flows.script import Script
from corral.model.commands import Command
from corral.model.contract import WORKFLOW_TYPES, Progress, WorkflowInput
from corral.workflows.base import Steered

WORKERS: list[tuple[str, WorkerState]] = []
"""The running workers of this process with their task queues, from which a flow gets its code."""


@workflow.defn(name=WORKFLOW_TYPES["flow"])
class FlowRun(Steered):
    @workflow.run
    async def run(self, given: WorkflowInput) -> Progress:
        with contextlib.closing(Script()) as script:
            while not await self.should_continue_as_new():
                command = Command()
                if not workflow.unsafe.is_replaying():
                    command = script.command(dict(WORKERS)[workflow.info().task_queue])
                result = await self.execute(step_flow, _summary(command), command=command)
                self.show(result.progress)
                if await self.may_end(result):
                    return self.ending()
                if result.then == "over" or not script.take_reply(result.reply):
                    script.forget()  # it may have been retried, which can cut its journal
                await self.rest(result)
                if result.reply and result.reply.move:
                    break  # Temporal keeps a workflow on one worker, but not its next execution.
        await self.continue_as_new()


def _summary(command: Command) -> str:
    actions = ", ".join(
        name if count == 1 else f"{name} ({count})" for name, count in command.shape()
    )
    return f"{command.point or command.kind}: {actions}".removesuffix(": ")[:150]
