"""Carries out what a person has asked of a workflow. A refusal shows as a failed activity."""

from __future__ import annotations

from temporalio import activity as temporal
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from corral.engine import requests
from corral.engine.activity import Activity
from corral.engine.watchdog import attend, heartbeats
from corral.model.contract import ActivityInput, ActivityResult
from corral.model.errors import InvalidInput, RunNotFound, WrongState


@temporal.defn
async def steer(given: ActivityInput) -> ActivityResult:
    if given.request and given.request.kind == "confirm cancel":
        return await _request_cancellation()
    async with heartbeats() as worker:
        result = await attend(Activity(worker, given), _carry_out)
    if result.is_refused:
        raise ApplicationError(
            result.answer or "",
            type="Refused",
            non_retryable=True,
            category=ApplicationErrorCategory.BENIGN,
        )
    return result


def _carry_out(activity: Activity) -> ActivityResult:
    request = activity.input.request
    assert request is not None
    try:
        with activity.db.write() as connection:
            return ActivityResult(answer=requests.carry_out(activity, connection, request))
    except (InvalidInput, RunNotFound, WrongState) as refusal:
        return ActivityResult(answer=str(refusal), is_refused=True)


async def _request_cancellation() -> ActivityResult:
    """A workflow can end Canceled only after a request, which it may not send to itself."""
    info = temporal.info()
    assert info.workflow_id is not None
    handle = temporal.client().get_workflow_handle(info.workflow_id, run_id=info.workflow_run_id)
    await handle.cancel()
    return ActivityResult(answer="The run is cancelled.")
