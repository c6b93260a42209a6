"""The part of every workflow that takes what people send: signals, updates and Cancel."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, ApplicationErrorCategory

from corral.activities.steer import steer
from corral.engine.watchdog import Defined
from corral.model import limits
from corral.model.contract import DOORBELL, ActivityInput, ActivityResult, Request, WorkflowInput
from corral.workflows import ui_text

R = TypeVar("R")

ACTIVITY_OPTIONS: dict[str, Any] = {
    "heartbeat_timeout": timedelta(seconds=10),
    # An activity times its handlers itself. It fails only if its worker dies, or at a bug.
    "start_to_close_timeout": timedelta(days=365),
    "retry_policy": RetryPolicy(timedelta(seconds=0.2), maximum_interval=timedelta(seconds=1)),
}
_PAUSE = "Lets the calls under way commit, and no other begin"
_RESUME = "Lifts a pause"


class Receiver:
    """An update returns its outcome. A signal's shows in the workflow's details and timeline."""

    lane: int | None = None

    def __init__(self, given: WorkflowInput) -> None:
        self.given = given
        self.rung = False
        """Whether something may have changed in SQL since the last activity began."""
        self.answer: str | None = None
        """The outcome of the last request."""
        self.cancelled = False
        """Whether Temporal has asked this execution to cancel, which it does only once."""
        self._is_own_cancel = False
        self._requests = 0
        self._one_at_a_time = asyncio.Lock()

    @workflow.signal(name=DOORBELL, description="Reads the status and the counts anew")
    def doorbell(self, *_: Any) -> None:
        self.ring()

    @workflow.update(name="pause", description=_PAUSE)
    async def pause_update(self, *data: Any) -> str:
        return await self.on_update("pause", data)

    @workflow.update(name="resume", description=_RESUME)
    async def resume_update(self, *data: Any) -> str:
        return await self.on_update("resume", data)

    @workflow.update(dynamic=True)
    async def other_update(self, name: str, data: Sequence[RawValue]) -> str:
        return await self.on_update(name, data)

    @workflow.signal(description=_PAUSE)
    async def pause(self, *data: Any) -> None:
        await self.on_signal("pause", data)

    @workflow.signal(description=_RESUME)
    async def resume(self, *data: Any) -> None:
        await self.on_signal("resume", data)

    @workflow.signal(dynamic=True)
    async def other_signal(self, name: str, data: Sequence[RawValue]) -> None:
        await self.on_signal(name, data)

    async def on_update(self, name: str, data: Sequence[Any]) -> str:
        return await self.ask(Request("send", self._next_id(), name, _json(data)), name)

    async def on_signal(self, name: str, data: Sequence[Any]) -> None:
        with contextlib.suppress(ApplicationError):
            await self.on_update(name, data)

    def ring(self) -> None:
        self.rung = True

    async def ask(self, request: Request, label: str) -> str:
        """Runs an activity for `request`, after those before it. Raises if it is refused."""
        request.via_lane = self.lane is not None
        async with self._one_at_a_time:
            answer = None
            try:
                while answer is None:  # There is none if the worker stopped during an outage.
                    answer = (await self.activity(steer, label, request=request)).answer
            except ActivityError as error:
                why = getattr(error.cause, "message", "Try it again.")
                self.answer = f"{ui_text.summary(label)} was refused. {why}"
                raise ApplicationError(
                    why, type="Refused", category=ApplicationErrorCategory.BENIGN
                ) from None
            else:
                self.answer = answer
                return answer
            finally:
                self.ring()

    async def activity(
        self, activity: Defined, summary: str, route: Mapping[str, Any] | None = None, **more: Any
    ) -> ActivityResult:
        """`route` holds the options that send it to one group's workers."""
        given = ActivityInput(self.given.name, workflow.time(), self.lane or 0, **more)
        label, options = ui_text.summary(summary), {**ACTIVITY_OPTIONS, **(route or {})}
        return await workflow.execute_activity(activity, given, summary=label, **options)

    async def until(self, condition: Callable[[], bool]) -> None:
        if not condition():
            await self.despite_cancel(workflow.wait_condition(condition))

    async def despite_cancel(self, work: Awaitable[R]) -> R:
        """Awaits `work` to its end. A Temporal cancel meanwhile becomes a cancel of the run."""
        task = asyncio.ensure_future(work)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            self.cancelled = True
            if not self._is_own_cancel:
                with contextlib.suppress(ApplicationError):  # The run has ended meanwhile.
                    await self.ask(Request("cancel", self._next_id()), "Cancel")
            return await task

    async def request_own_cancel(self) -> None:
        """Temporal lets a workflow end as Canceled only after such a request."""
        self._is_own_cancel = True
        request = Request("confirm cancel", self._next_id())
        await self.despite_cancel(self.activity(steer, "The run was cancelled", request=request))
        await self.until(lambda: self.cancelled)

    def _next_id(self) -> str:
        self._requests += 1
        return f"request {self._requests} to execution {workflow.info().run_id}"


def _json(data: Sequence[Any]) -> str | None:
    """What was sent, cut just past its limit so that it fits into an activity's input."""
    texts = (
        each.payload.data.decode(errors="surrogateescape")
        if isinstance(each, RawValue)
        else json.dumps(each, default=repr)
        for each in data
        if each is not None
    )
    return ",".join(texts)[: limits.FLOW_VALUE_BYTES + 1] or None
