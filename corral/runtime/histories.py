"""Deletes workflows' histories from Temporal. It lists those that exist, and asks for no other."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import Sequence

from temporalio.api.common.v1 import WorkflowExecution as Execution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from corral.engine.threads import in_thread
from corral.model import contract, naming, timing
from corral.store.erasing import Erasure

_PAGE = 500
_AT_ONCE = 8
_RUNNING = WorkflowExecutionStatus.RUNNING


class Histories:
    def __init__(self, client: Client, identity: str, erasure: Erasure) -> None:
        self._client, self._identity, self._erasure = client, identity, erasure
        self._room = asyncio.Semaphore(_AT_ONCE)
        self.deleted = 0

    async def delete(self, prefix: str) -> None:
        """Deletes each execution of the workflows that go and begin so, and of their lanes."""
        query = f"TaskQueue = '{contract.task_queue(self._identity)}'"
        if prefix:
            query += f" AND WorkflowId STARTS_WITH {json.dumps(prefix, ensure_ascii=False)}"
        pages = self._client.list_workflows(query, page_size=_PAGE, rpc_timeout=timing.RPC_TIMEOUT)
        while True:
            await pages.fetch_next_page()
            await self._delete_among(pages.current_page or ())
            if not pages.next_page_token:
                return

    async def _delete_among(self, listed: Sequence[WorkflowExecution]) -> None:
        names = [re.sub(r"/lane-\d+$", "", each.id.rpartition("@")[0]) for each in listed]
        going = await in_thread(lambda: self._erasure.going(names))
        chosen = [(name, each) for name, each in zip(names, listed, strict=True) if name in going]
        await asyncio.gather(*(self._delete_one(*each) for each in chosen))

    async def _delete_one(self, name: str, found: WorkflowExecution) -> None:
        """An ended run's workflow goes even if it is open. An open line may get a job any time."""
        client, execution = self._client, Execution(workflow_id=found.id, run_id=found.run_id)
        request = DeleteWorkflowExecutionRequest(
            namespace=client.namespace, workflow_execution=execution
        )
        try:
            async with self._room:
                if naming.is_line(name) and await self._is_open(found):
                    self._erasure.spared.add(name)
                    return
                await client.workflow_service.delete_workflow_execution(
                    request, retry=True, timeout=timing.RPC_TIMEOUT
                )
            self.deleted += 1
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise

    async def _is_open(self, found: WorkflowExecution) -> bool:
        """The list lags behind, so a workflow that it shows as open is asked."""
        if found.status != _RUNNING:
            return False
        handle = self._client.get_workflow_handle(found.id, run_id=found.run_id)
        return (await handle.describe(rpc_timeout=timing.RPC_TIMEOUT)).status == _RUNNING
