"""Looks for workflows that are gone or stuck. One worker does it at a time."""

from __future__ import annotations

import asyncio
import math
import time

from temporalio.api.workflowservice.v1 import DescribeWorkflowExecutionResponse
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from corral.engine.threads import in_thread
from corral.engine.worker import WorkerState, log
from corral.model import contract, timing
from corral.model.waits import Wait, WaitKind
from corral.runtime import terminations
from corral.runtime.presence import Presence
from corral.store import rebuilds

_DUE_WORKFLOWS = 25
_OTHER_WORKFLOWS = 2  # a run needs no workflow until it is due, so these are checked slowly
_STUCK_ATTEMPTS = 3


class Repair:
    def __init__(
        self, worker: WorkerState, client: Client, identity: str, presence: Presence
    ) -> None:
        self._worker, self._registry, self._db = worker, worker.registry, worker.db
        self._client, self._identity, self._presence = client, identity, presence
        self._after_any = self._after_due = ""  # the names after which the two scans go on
        self._nudged: dict[str, tuple[float, float]] = {}
        """When each workflow was last nudged, and for how many seconds it is left alone then."""

    async def round(self) -> None:
        self._worker.note_round("The repair of lost workflows")
        began = time.monotonic()
        names = await in_thread(self._next_names)
        took = time.monotonic() - began
        lost = await asyncio.gather(*(self._check(name, due) for name, due in names.items()))
        self._nudged = {
            name: (at, gap) for name, (at, gap) in self._nudged.items() if began - at < 2 * gap
        }
        await asyncio.sleep(0.2 if any(lost) else max(timing.REPAIR_PAUSE, min(20 * took, 20)))

    def _next_names(self) -> dict[str, bool]:
        """The next workflows to check, each with whether it is due."""
        if not self._presence.is_leader:
            return {}
        db, registry = self._db, self._registry
        live = rebuilds.live_workflows(db, self._after_any, _OTHER_WORKFLOWS)
        self._after_any = live[-1] if len(live) == _OTHER_WORKFLOWS else ""
        due, self._after_due = rebuilds.due_workflows(
            db, self._after_due, _DUE_WORKFLOWS, registry.clock.now(), registry.queues
        )
        coming = self._in_outbox(*live, *due)
        return {name: name in due for name in (*live, *due) if name not in coming}

    def _in_outbox(self, *names: str) -> set[str]:
        with self._db.read() as connection:
            return rebuilds.in_outbox(self._db, connection, names)

    async def _check(self, name: str, due: bool) -> bool:
        """True if the workflow was gone."""
        # The relay may start it just after the first check, so it is checked twice.
        if (
            await self._is_running(name, due)
            or await in_thread(lambda: name in self._in_outbox(name))
            or await self._is_running(name, due)
        ):
            return False
        now, queues = self._registry.clock.now(), self._registry.queues
        outcome = await in_thread(lambda: rebuilds.rebuild(self._db, name, now, queues))
        if outcome:
            log.warning("The workflow of %s was lost, and %s.", name, outcome)
        return outcome is not None

    async def _is_running(self, name: str, due: bool) -> bool:
        """Also reports or nudges one that runs without moving, and pauses a terminated one."""
        handle = self._client.get_workflow_handle(contract.workflow_id(name, self._identity))
        try:
            found = await handle.describe(rpc_timeout=timing.RPC_TIMEOUT)
            if found.status == WorkflowExecutionStatus.RUNNING:
                state = found.raw_description
                busy = state.pending_activities or state.pending_children
                if why := _stuck(state):
                    await in_thread(lambda: rebuilds.report_stuck(self._db, name, why))
                elif due and not busy and self._may_nudge(name):
                    # After a restore or a failover, its timer may rest on rows that were lost.
                    await handle.signal(contract.DOORBELL, rpc_timeout=timing.RPC_TIMEOUT)
                return True
            if found.status == WorkflowExecutionStatus.TERMINATED:
                await in_thread(lambda: terminations.pause(self._db, [found]))
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
        return False

    def _may_nudge(self, name: str) -> bool:
        now = time.monotonic()
        at, gap = self._nudged.get(name, (-math.inf, timing.FIRST_NUDGE / 2))
        if now - at >= gap:
            self._nudged[name] = now, min(2 * gap, timing.LONGEST_NUDGE)
        return now - at >= gap


def _stuck(state: DescribeWorkflowExecutionResponse) -> Wait | None:
    if state.pending_workflow_task.attempt > _STUCK_ATTEMPTS:
        return Wait(
            kind=WaitKind.WORKFLOW,
            subject="whose code keeps failing or blocks for over 2 seconds",
            detail="Temporal's UI and the worker's log show where. Slow work belongs in an action",
        )
    for each in state.pending_activities:
        if each.attempt > _STUCK_ATTEMPTS and each.last_failure.HasField(
            "application_failure_info"
        ):
            return Wait(
                kind=WaitKind.WORKFLOW,
                subject="whose activity keeps failing",
                detail=each.last_failure.message,
            )
    return None
