"""Looks for lines whose workflow is gone, or stuck. One worker does it at a time."""

from __future__ import annotations

import asyncio
import time
from datetime import timedelta

from temporalio.api.workflowservice.v1 import DescribeWorkflowExecutionResponse
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from corral.api.app import App
from corral.engine.threads import in_thread
from corral.model import contract
from corral.store import rebuilds, workers

_DUE_LINES = 25
_OTHER_LINES = 2  # one that sleeps needs no workflow until it is due, so these can go slowly
_PAUSE_SECONDS = 3
_RING_SECONDS = 60
_STUCK_ATTEMPTS = 3
_RPC_TIMEOUT = timedelta(seconds=5)


class Repair:
    def __init__(self, app: App, client: Client, identity: str, worker: str) -> None:
        self._app, self._client, self._identity, self._worker = app, client, identity, worker
        self._db = app.binding.db
        self._after = {True: "", False: ""}  # the last line seen of the due ones, and of all
        self._rung: dict[str, float] = {}

    async def round(self) -> None:
        began = time.monotonic()
        lines = await in_thread(self._next_lines)
        took = time.monotonic() - began
        lost = [await self._check(line, due) for line, due in lines.items()]
        self._rung = {line: at for line, at in self._rung.items() if began - at < _RING_SECONDS}
        await asyncio.sleep(0.2 if any(lost) else max(_PAUSE_SECONDS, min(20 * took, 20)))

    def _next_lines(self) -> dict[str, bool]:
        """Each with whether it is due."""
        with self._db.read() as connection:
            if workers.crew(self._db, connection).leader != self._worker:
                return {}
        found: dict[str, bool] = {}
        for due, most in ((False, _OTHER_LINES), (True, _DUE_LINES)):
            now = self._app.now() if due else None
            lines = rebuilds.live_lines(self._db, self._after[due], most, now)
            self._after[due] = lines[-1] if len(lines) == most else ""
            found |= dict.fromkeys(lines, due)
        return found

    async def _check(self, line: str, due: bool) -> bool:
        """True if the line's workflow was gone."""
        # The relay may start it just after the first look, and that is no loss.
        if (
            await self._is_running(line, due)
            or await in_thread(lambda: rebuilds.is_on_its_way(self._db, line))
            or await self._is_running(line, due)
        ):
            return False
        outcome = await in_thread(lambda: rebuilds.rebuild(self._db, line, self._app.now()))
        if outcome:
            self._app.log.warning(
                "The workflow of %s was terminated or lost, and %s.", line, outcome
            )
        return outcome is not None

    async def _is_running(self, line: str, due: bool) -> bool:
        """Also reports or nudges one that runs without moving."""
        handle = self._client.get_workflow_handle(contract.workflow_id(line, self._identity))
        try:
            found = await handle.describe(rpc_timeout=_RPC_TIMEOUT)
            if found.status == WorkflowExecutionStatus.RUNNING:
                state = found.raw_description
                busy = state.pending_activities or state.pending_children
                if why := _stuck(state):
                    await in_thread(lambda: rebuilds.report_stuck(self._db, line, why))
                elif due and not busy and line not in self._rung:
                    # After a restore or a failover, it may sleep on facts that SQL has lost.
                    self._rung[line] = time.monotonic()
                    await handle.signal(contract.DOORBELL, rpc_timeout=_RPC_TIMEOUT)
                return True
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
        return False


def _stuck(state: DescribeWorkflowExecutionResponse) -> str | None:
    if state.pending_workflow_task.attempt > _STUCK_ATTEMPTS:
        return (
            "its workflow, whose code keeps failing or blocks for over 2 seconds. Temporal's UI "
            "and the worker's log show where. Slow work belongs in an action"
        )
    for each in state.pending_activities:
        if each.attempt > _STUCK_ATTEMPTS and each.last_failure.HasField(
            "application_failure_info"
        ):
            return f"an activity that keeps failing with {each.last_failure.message}"
    return None
