"""What every workflow does: it runs an activity, shows the progress, and waits or ends."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, NoReturn

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError

from corral.activities.check_page import check_page
from corral.engine.watchdog import Defined
from corral.model import timing
from corral.model.contract import ANY_GROUP, ActivityResult, Progress, WorkflowInput
from corral.workflows import routing, ui_text
from corral.workflows.receiver import Receiver

_MOST_EVENTS = 4000
_MOST_BYTES = 20 * 2**20
_BEFORE = "Progress before this execution"


class Steered(Receiver):
    @workflow.init
    def __init__(self, given: WorkflowInput) -> None:
        super().__init__(given)
        self.report: Progress = workflow.memo_value(_BEFORE, Progress(), type_hint=Progress)
        self._seen: float | None = None
        self._page_closes = 0.0
        self.group = ANY_GROUP
        """The group of workers that gets its activities. Any worker gets those that steer."""
        self._patience = timing.GROUP_PATIENCE

    @workflow.query(description="The status and counts, as last seen")
    def progress(self) -> Progress:
        return self.report

    async def execute(self, activity: Defined, summary: str, **more: Any) -> ActivityResult:
        self.rung = False  # before the activity reads, so that no change is missed
        if self.report.status in ("pending", "paused"):  # If it still waits, the activity says so.
            self.report = replace(self.report, status="calculating", waiting_for=None, due=None)
        self._write_details()
        result = await self.despite_cancel(self._in_its_group(activity, summary, **more))
        if result.group is not None:
            self.group = result.group
        if result.group and result.then == "wait":  # That group's workers can go on at once.
            result.then, result.until = "again", None
        if result.then == "wait" and result.until and result.progress.status != "paused":
            due = datetime.fromtimestamp(result.until, UTC)
            result.progress.due = due.isoformat(timespec="seconds")
        return result

    async def _in_its_group(self, activity: Defined, summary: str, **more: Any) -> ActivityResult:
        """If none of the group takes it, any worker does, and sees whether the group is down."""
        if self.group:
            route = routing.to_group(self.group, self._patience)
            try:
                result = await self.activity(activity, summary, route, **more)
            except ActivityError as error:
                if not routing.was_not_taken(error):
                    raise
                self.group = ANY_GROUP
                self._patience = min(2 * self._patience, timing.LONGEST_GROUP_PATIENCE)
            else:
                self._patience = timing.GROUP_PATIENCE
                return result
        return await self.activity(activity, summary, **more)

    def show(self, progress: Progress) -> None:
        if progress.done == 0 < self.report.done:  # The activity did not get to read the counts.
            counts = ("done", "failed", "skipped", "total", "jobs_waiting")
            progress = replace(progress, due=None, **{c: getattr(self.report, c) for c in counts})
        self.report, self._seen = progress, workflow.time()
        self._write_details()

    def _write_details(self) -> None:
        info = workflow.info()
        text = ui_text.page(
            info.workflow_id, info.workflow_type, self.report, self._seen, self.answer
        )
        workflow.set_current_details(text)

    async def rest(self, result: ActivityResult, also: Callable[[], bool] = bool) -> None:
        """Waits as `result` says, or until the doorbell signal comes or `also` is true."""
        if self.cancelled and not self.rung:  # There is work again, so Cancel must work again.
            await self.continue_as_new()
        seconds = None if result.until is None else result.until - workflow.time()
        if result.then != "wait" or self.rung or (seconds is not None and seconds <= 0):
            return
        label = ui_text.summary(f"{self.report.status}: {ui_text.counts(self.report)}")
        if result.until is None or seconds is None:
            await self.until(lambda: self.rung or also())
            return
        # Temporal rounds down.
        timer = asyncio.ensure_future(workflow.sleep(seconds + 0.001, summary=label))
        await self.until(lambda: self.rung or also() or timer.done())
        # The time-skipping server stalls a workflow that cancels a timer just as that fires.
        if result.until - workflow.time() > 2:
            timer.cancel()

    async def may_end(self, result: ActivityResult) -> bool:
        """Temporal won't end a workflow with an unhandled signal, so no doorbell can be lost."""
        if result.then != "over" or self.rung:
            return False
        await self.prepare_to_end()
        return not self.rung

    async def prepare_to_end(self) -> None:
        if self.report.status == "cancelled" and not self.cancelled:
            await self.request_own_cancel()
        await self.until(workflow.all_handlers_finished)

    def ending(self) -> Progress:
        """The workflow ends as its run did, though a Cancel may have come too late."""
        status = self.report.status
        if status in ("failed", "capped"):
            run_id = self.given.name.rpartition("/")[2]
            message = f"The run ended {status}. `corral show {run_id}` says why."
            if status == "failed" and self.report.may_retry:
                message += f" Once that is mended, `corral retry {run_id}` goes on."
            raise ApplicationError(message, type="RunFailed", non_retryable=True)
        if self.cancelled and status != "complete":
            raise asyncio.CancelledError
        return self.report

    async def should_continue_as_new(self, *, recurs: bool = False) -> bool:
        """True once the history is long, or with `recurs`, once the execution is minutes old.

        The buttons of a page in Temporal's UI act on one execution, so it waits while one is open.
        """
        age = workflow.time() - workflow.info().start_time.timestamp()
        is_time = history_is_long() or (recurs and age > timing.CONTINUE_AS_NEW)
        if not is_time or self.rung or workflow.time() < self._page_closes:
            return history_is_long(times=2)
        with contextlib.suppress(ActivityError):
            check = workflow.execute_local_activity(
                check_page, workflow.info().run_id, schedule_to_close_timeout=timedelta(seconds=5)
            )
            seconds = await self.despite_cancel(check)
            self._page_closes = workflow.time() + seconds
        return history_is_long(times=2) or not (self.rung or workflow.time() < self._page_closes)

    async def continue_as_new(self) -> NoReturn:
        """The new execution begins by reading SQL, so a pending doorbell need not be passed on."""
        await self.until(workflow.all_handlers_finished)
        workflow.continue_as_new(self.given, memo={_BEFORE: self.report})


def history_is_long(times: int = 1) -> bool:
    """Temporal's own limits are more than twice as high."""
    info = workflow.info()
    return (
        info.get_current_history_length() > times * _MOST_EVENTS
        or info.get_current_history_size() > times * _MOST_BYTES
    )
