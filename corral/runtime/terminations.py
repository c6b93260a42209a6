"""Terminate is an emergency stop: this finds the terminated workflows, and pauses their runs.

It queries Temporal's visibility index, so one call covers any number of workflows. That index
lags, so whatever wakes a workflow first asks about that one itself, with `pause_if_terminated`.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus, WorkflowHandle
from temporalio.service import RPCError, RPCStatusCode

from corral.db.database import Database
from corral.engine.threads import in_thread
from corral.engine.worker import WorkerState, log
from corral.model import contract, timing
from corral.model.errors import Unavailable
from corral.runtime.presence import Presence
from corral.store import rebuilds, requests

_AT_ONCE = 200


class Terminations:
    def __init__(
        self, worker: WorkerState, client: Client, identity: str, presence: Presence
    ) -> None:
        self._db, self._clock = worker.db, worker.registry.clock
        self._client, self._identity, self._presence = client, identity, presence
        self._since: datetime | None = None
        self._seen: set[str] = set()
        self._looked = 0.0

    async def catch_up(self) -> None:
        """Finds what was terminated while no worker ran, before the relay starts it again."""
        with contextlib.suppress(RPCError, Unavailable):  # The rounds report an outage.
            await self._look()

    async def round(self) -> None:
        await asyncio.sleep(timing.TERMINATIONS_BUSY)
        if self._presence.is_leader and await in_thread(self._is_time):
            try:
                await self._look()
            except RPCError as error:  # The time-skipping server has no index.
                if error.status != RPCStatusCode.UNIMPLEMENTED:
                    raise

    def _is_time(self) -> bool:
        if time.monotonic() - self._looked > timing.TERMINATIONS_QUIET:
            return bool(rebuilds.live_workflows(self._db, after="", most=1))
        return requests.has_moving_runs(self._db, self._clock.now())

    async def _look(self) -> None:
        began, self._looked = datetime.now(UTC), time.monotonic()
        query = f"TaskQueue = '{contract.task_queue(self._identity)}'"
        query += " AND ExecutionStatus = 'Terminated'"
        if since := self._since or await in_thread(lambda: requests.last_termination(self._db)):
            query += f" AND CloseTime > '{(since - timing.VISIBILITY_LAG).isoformat()}'"
        listed = self._client.list_workflows(query, rpc_timeout=timing.RPC_TIMEOUT)
        found = [each async for each in listed if not each.parent_id]  # A lane's parent handles it.
        new = [each for each in found if each.run_id not in self._seen]
        new.sort(key=lambda each: each.close_time or began)  # A restart goes on from the latest.
        for first in range(0, len(new), _AT_ONCE):
            await in_thread(functools.partial(pause, self._db, new[first : first + _AT_ONCE]))
        self._since, self._seen = began, {each.run_id for each in found}


async def pause_if_terminated(db: Database, handle: WorkflowHandle[Any, Any]) -> bool:
    """True if the workflow's last execution was terminated. Its pause has then been recorded."""
    try:
        found = await handle.describe(rpc_timeout=timing.RPC_TIMEOUT)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return False
    if is_terminated := found.status == WorkflowExecutionStatus.TERMINATED:
        await in_thread(lambda: pause(db, [found]))
    return is_terminated


def pause(db: Database, terminated: Sequence[WorkflowExecution]) -> None:
    """Pauses the run or line of each execution, unless that has been done before."""
    paused = []
    with db.write() as connection:
        for each in terminated:
            name, at = each.id.rpartition("@")[0], each.close_time or datetime.now(UTC)
            if requests.pause_terminated(db, connection, name, each.run_id, at):
                paused.append(name)
    for name in paused:
        log.warning("The workflow of %s was terminated, so it is paused until resumed.", name)
