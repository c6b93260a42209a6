"""Ends the workflows that an earlier version of Corral left open. New ones are built from SQL."""

from __future__ import annotations

import contextlib
import functools

from temporalio.client import Client
from temporalio.service import RPCError

from corral.db.database import Database
from corral.engine.threads import in_thread
from corral.model import contract
from corral.store import identities


def open_workflows(identity: str) -> str:
    """Temporal's query for the workflows that are open under an identity."""
    return f"TaskQueue = '{contract.task_queue(identity)}' AND ExecutionStatus = 'Running'"


async def retire_former_workflows(db: Database, client: Client, identity: str) -> None:
    former = await in_thread(functools.partial(identities.former, db, identity))
    for old in (each for each, was_here in former.items() if was_here):
        async for found in client.list_workflows(open_workflows(old)):
            with contextlib.suppress(RPCError):  # It has ended, or another worker has ended it.
                handle = client.get_workflow_handle(found.id)
                await handle.terminate(reason="Corral was upgraded. A new workflow goes on.")
        await in_thread(functools.partial(identities.forget, db, old))
