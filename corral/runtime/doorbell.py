"""Sends the doorbell signal to workflows, from the relay's thread.

Temporal would start a terminated workflow anew like any other. So a signal may start only a
workflow that has never run. If Temporal refuses that, the doorbell asks how the last execution
ended, and records the pause of a terminated one before it starts the next.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeVar

from temporalio.client import Client
from temporalio.common import Priority, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from corral.db.database import Database
from corral.model import contract, timing
from corral.model.text import digest
from corral.model.turns import HIGH, LOW, Turn
from corral.runtime import terminations
from corral.workflows.ui_text import summary_of

T = TypeVar("T")

_AT_ONCE = 8
_LOW_WEIGHT = 1 / 9


class Ring(NamedTuple):
    workflow: str
    kind: str
    turn: Turn
    starts: bool = True
    """Whether the workflow is started if it is not running."""
    workers: int = 1
    """How many workers an overflow can use."""


class Doorbell:
    def __init__(self, db: Database, client: Client, identity: str) -> None:
        self._db, self._client, self._identity = db, client, identity
        self._loop = asyncio.get_running_loop()

    def ring(self, rings: Sequence[Ring]) -> int:
        """Gives the number of workflows that have heard it."""
        return self._for_each(rings, self._ring)

    def pause_terminated(self, workflows: Sequence[str]) -> None:
        """For workflows whose work is about to be done without them.

        That work must not wait for a Temporal that is overloaded, so it soon gives up.
        """
        ends = self._loop.time() + timing.TERMINATE_CHECK

        async def ask(workflow: str) -> bool:
            with contextlib.suppress(RPCError, TimeoutError):
                async with asyncio.timeout_at(ends):
                    await self._pause_if_terminated(contract.workflow_id(workflow, self._identity))
            return False

        self._for_each(workflows, ask)

    def _for_each(self, things: Sequence[T], call: Callable[[T], Awaitable[bool]]) -> int:
        """Makes a few calls at a time, and counts those that give True."""
        left = iter(things)

        async def call_each() -> int:
            return sum([await call(each) for each in left])

        async def call_all() -> int:
            callers = (call_each() for _ in range(min(len(things), _AT_ONCE)))
            return sum(await asyncio.gather(*callers))

        return asyncio.run_coroutine_threadsafe(call_all(), self._loop).result() if things else 0

    async def _pause_if_terminated(self, workflow_id: str) -> bool:
        handle = self._client.get_workflow_handle(workflow_id)
        return await terminations.pause_if_terminated(self._db, handle)

    async def _ring(self, ring: Ring) -> bool:
        workflow_id = contract.workflow_id(ring.workflow, self._identity)
        if ring.starts:
            await self._signal_with_start(workflow_id, ring)
            return True
        try:
            handle = self._client.get_workflow_handle(workflow_id)
            await handle.signal(contract.DOORBELL, rpc_timeout=timing.RPC_TIMEOUT)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return False
        return True

    async def _signal_with_start(self, workflow_id: str, ring: Ring) -> None:
        if ring.kind != "overflow":  # An overflow has no run of its own to pause.
            try:
                return await self._start(workflow_id, ring, WorkflowIDReusePolicy.REJECT_DUPLICATE)
            except WorkflowAlreadyStartedError:
                await self._pause_if_terminated(workflow_id)
        return await self._start(workflow_id, ring, WorkflowIDReusePolicy.ALLOW_DUPLICATE)

    async def _start(self, workflow_id: str, ring: Ring, reuse: WorkflowIDReusePolicy) -> None:
        """A workflow that is running gets the signal, whatever `reuse` says."""
        kind = ring.kind
        await self._client.start_workflow(
            contract.WORKFLOW_TYPES[kind],
            contract.WorkflowInput(ring.workflow),
            id=workflow_id,
            id_reuse_policy=reuse,
            task_queue=contract.task_queue(self._identity, overflow=kind == "overflow"),
            start_signal=contract.DOORBELL,
            start_signal_args=[ring.workers] if kind == "overflow" else [],
            static_summary=summary_of(ring.workflow, kind),
            priority=_in_temporal(ring.turn),
            rpc_timeout=timing.RPC_TIMEOUT,
        )


def _in_temporal(turn: Turn) -> Priority:
    """Orders the workflow's tasks, its activities and its children, where they queue in Temporal.

    Low work gets a weight and no rank of its own, since Temporal lets a lower rank starve.
    """
    return Priority(
        priority_key=1 if turn.level == HIGH else None,
        fairness_key=digest(repr(turn)),
        fairness_weight=_LOW_WEIGHT if turn.level == LOW else None,
    )
