"""One workflow for a whole queue or task, for runs that come too fast to get a workflow each.

It runs an activity for each live worker, and ends when they all have found nothing more to do.
If its name holds a group of workers, only those get its activities.
"""

from __future__ import annotations

import asyncio

from temporalio import workflow
from temporalio.exceptions import ActivityError

from corral.activities.work_overflow import work_overflow
from corral.model.contract import (
    DOORBELL,
    WORKFLOW_TYPES,
    ActivityInput,
    Progress,
    WorkflowInput,
    group_of_overflow,
)
from corral.workflows import routing
from corral.workflows.base import history_is_long
from corral.workflows.receiver import ACTIVITY_OPTIONS

_MOST_ACTIVITIES = 64


@workflow.defn(name=WORKFLOW_TYPES["overflow"])
class Overflow:
    def __init__(self) -> None:
        self._wanted = self._running = self._calls = 0

    @workflow.signal(
        name=DOORBELL, description="Says that there is more, and how many workers live"
    )
    def doorbell(self, workers: int = 1) -> None:
        self._wanted = min(workers, _MOST_ACTIVITIES)

    @workflow.run
    async def run(self, given: WorkflowInput) -> Progress:
        workflow.set_current_details(
            "This works on a burst of runs. After Request Cancellation or Terminate, a new "
            "workflow goes on with them. To stop them, pause their queue or task in Corral."
        )
        self._wanted = self._wanted or 1
        while self._wanted or self._running:
            if history_is_long():
                await workflow.wait_condition(lambda: not self._running)
                workflow.continue_as_new(given)
            while self._running < self._wanted:
                self._running += 1
                asyncio.ensure_future(self._work(given.name))  # noqa: RUF006 (the workflow holds it)
            self._wanted = 0
            await workflow.wait_condition(lambda: self._wanted > 0 or not self._running)
        return Progress("idle", done=self._calls)

    async def _work(self, name: str) -> None:
        given, group = ActivityInput(name, workflow.time()), group_of_overflow(name)
        options = ACTIVITY_OPTIONS | (routing.to_group(group) if group else {})
        try:
            result = await workflow.execute_activity(work_overflow, given, **options)
        except ActivityError as error:  # The relay rings again, or takes the rows back.
            if not routing.was_not_taken(error):
                raise
        else:
            self._calls += result.progress.done
            if result.then == "again":
                self._wanted = max(self._wanted, self._running)
        self._running -= 1
