"""Sends the doorbell signal to workflows, from the relay's thread."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from temporalio.client import Client
from temporalio.common import Priority
from temporalio.service import RPCError, RPCStatusCode

from corral.model import contract, naming, timing
from corral.model.text import digest
from corral.model.turns import HIGH, LOW, Turn
from corral.workflows.ui_text import plain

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
    def __init__(self, client: Client, identity: str) -> None:
        self._client, self._identity = client, identity
        self._loop = asyncio.get_running_loop()

    def ring(self, rings: Sequence[Ring]) -> int:
        """Gives the number of workflows that have heard it."""
        left = iter(rings)

        async def ring_each() -> int:
            return sum([await self._ring(each) for each in left])

        async def ring_all() -> int:
            ringers = (ring_each() for _ in range(min(len(rings), _AT_ONCE)))
            return sum(await asyncio.gather(*ringers))

        return asyncio.run_coroutine_threadsafe(ring_all(), self._loop).result() if rings else 0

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
        group, kind = plain(naming.group_of(ring.workflow)), ring.kind
        await self._client.start_workflow(
            contract.WORKFLOW_TYPES[kind],
            contract.WorkflowInput(ring.workflow),
            id=workflow_id,
            task_queue=contract.task_queue(self._identity, overflow=kind == "overflow"),
            start_signal=contract.DOORBELL,
            start_signal_args=[ring.workers] if kind == "overflow" else [],
            static_summary=f"A line of the queue {group}" if kind == "job" else f"{group} ({kind})",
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
