"""What every workflow has: a doorbell, steering from Temporal's UI, and a report of progress."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any, NoReturn, TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError

from corral.activities.steer import steer
from corral.engine.watchdog import Defined
from corral.model.contract import (
    DOORBELL,
    ActivityInput,
    ActivityResult,
    Order,
    Progress,
    WorkflowInput,
)

R = TypeVar("R")

ACTIVITY_OPTIONS: dict[str, Any] = {
    "heartbeat_timeout": timedelta(seconds=10),
    # An activity times its handlers itself. It fails only if its worker dies, or at a bug.
    "start_to_close_timeout": timedelta(days=365),
    "retry_policy": RetryPolicy(timedelta(seconds=0.2), maximum_interval=timedelta(seconds=1)),
}
_MOST_EVENTS = 4000
_MOST_BYTES = 20 * 2**20


class Steered:
    @workflow.init
    def __init__(self, given: WorkflowInput) -> None:
        self.given = given
        self.rung = False
        self.report = Progress(done=given.done)
        self.cancelled = False

    @workflow.signal(name=DOORBELL, description="Says that the run's rows have changed")
    def doorbell(self) -> None:
        self.rung = True

    @workflow.signal(description="Lets the calls under way commit, and no other begin")
    async def pause(self) -> None:
        await self._steer("pause")

    @workflow.signal(description="Lifts a pause")
    async def resume(self) -> None:
        await self._steer("resume")

    @workflow.query(description="The status and counts, as last seen")
    def progress(self) -> Progress:
        return self.report

    async def execute(self, activity: Defined, summary: str, **details: Any) -> ActivityResult:
        self.rung = False  # before the activity reads, so that no change is missed
        return await self._despite_cancel(self._activity(activity, summary, **details))

    def show(self, progress: Progress) -> None:
        self.report = progress
        name = self.given.name.partition("/")[0]
        workflow.set_current_details(
            f"{plain(name)} is **{progress.status}**: {plain(self._counts())}"
        )

    def _counts(self) -> str:
        report = self.report
        total = "" if report.total is None else f" of {report.total:,}"
        parts = [f"{report.done:,}{total} done"]
        parts += [f"{report.failed:,} failed"] * bool(report.failed)
        parts += [f"{report.skipped:,} skipped"] * bool(report.skipped)
        parts += [f"waiting for {report.waiting_for}"] * bool(report.waiting_for)
        return ", ".join(parts)[:180]

    async def rest(self, result: ActivityResult, also: Callable[[], bool] = bool) -> None:
        """Waits as `result` says, or until the doorbell rings or `also` holds."""
        seconds = None if result.until is None else result.until - workflow.time()
        if result.then != "wait" or self.rung or (seconds is not None and seconds <= 0):
            return
        with contextlib.suppress(TimeoutError):
            await self._despite_cancel(
                workflow.wait_condition(
                    lambda: self.rung or also(),
                    timeout=seconds and seconds + 0.001,  # Temporal rounds down
                    timeout_summary=self._counts(),
                )
            )

    async def until(self, condition: Callable[[], bool]) -> None:
        await self._despite_cancel(workflow.wait_condition(condition))

    async def may_end(self, result: ActivityResult) -> bool:
        """Temporal refuses to end a workflow past a signal, so this last look leaves no gap."""
        if result.then == "over":
            await self.until(workflow.all_handlers_finished)
        return result.then == "over" and not self.rung

    def ending(self) -> Progress:
        if self.cancelled:
            raise asyncio.CancelledError
        if self.report.status in ("failed", "capped"):
            run_id = self.given.name.rpartition("/")[2]
            message = f"The run ended {self.report.status}. `corral show {run_id}` says why."
            raise ApplicationError(message, type="RunFailed", non_retryable=True)
        return self.report

    async def continue_as_new(self) -> NoReturn:
        """The new run begins by reading SQL, so it needs to know of no doorbell."""
        await self.until(workflow.all_handlers_finished)
        workflow.continue_as_new(WorkflowInput(self.given.name, self.given.lane, self.report.done))

    async def _activity(self, activity: Defined, summary: str, **details: Any) -> ActivityResult:
        given = ActivityInput(self.given.name, workflow.time(), self.given.lane, **details)
        return await workflow.execute_activity(activity, given, summary=summary, **ACTIVITY_OPTIONS)

    async def _steer(self, order: Order) -> None:
        await self._activity(steer, order.capitalize(), order=order)
        self.rung = True

    async def _despite_cancel(self, work: Awaitable[R]) -> R:
        """Turns Temporal's cancel into Corral's, which the next activity then finds in SQL."""
        task = asyncio.ensure_future(work)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            self.cancelled = True
            await self._steer("cancel")
            return await task


def history_is_long() -> bool:
    info = workflow.info()
    return (
        info.get_current_history_length() > _MOST_EVENTS
        or info.get_current_history_size() > _MOST_BYTES
    )


def plain(text: str) -> str:
    """`text`, shown as it is by Temporal's UI, which reads Markdown."""
    return re.sub(r"[\\`*\[\]<>&~|#!]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
