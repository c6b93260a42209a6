"""Hands committed wakes to Temporal. Any number of relays may run at once."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Mapping
from datetime import timedelta

from temporalio.client import Client

from corral.db.database import Database
from corral.db.link import Link
from corral.db.postgres.database import CHANNEL, Postgres, PostgresLink
from corral.model import contract
from corral.store import wakes
from corral.workflows.base import plain

_WAKES = 100  # few enough to ring for before their lease ends
_AT_ONCE = 8
_POLL_SECONDS = 0.05
_NET_SECONDS = 1  # the poll behind NOTIFY
_GAP_SECONDS = 0.01  # lets a burst of wakes gather
_RPC_TIMEOUT = timedelta(seconds=5)


class Relay:
    def __init__(self, db: Database, client: Client, identity: str, stopping: threading.Event):
        self._db, self._client, self._identity, self._stopping = db, client, identity, stopping
        self._loop = asyncio.get_running_loop()
        self._listener: Link | None = None

    def round(self) -> None:
        """Rings for what is waiting, or else waits a little. It blocks, so it has a thread."""
        numbers, needed = wakes.lease(self._db, _WAKES)
        if not numbers:
            return self._await_news()
        if needed:
            asyncio.run_coroutine_threadsafe(self._ring_all(needed), self._loop).result()
        wakes.remove(self._db, numbers)
        self._stopping.wait(_GAP_SECONDS)
        return None

    async def _ring_all(self, kinds: Mapping[str, str]) -> None:
        todo = iter(kinds.items())

        async def ring_each() -> None:
            for line, kind in todo:
                await self._ring(line, kind)

        await asyncio.gather(*(ring_each() for _ in range(min(len(kinds), _AT_ONCE))))

    async def _ring(self, line: str, kind: str) -> None:
        name = plain(line.partition("/")[0])
        await self._client.start_workflow(
            contract.WORKFLOWS[kind],
            contract.Line(line),
            id=contract.workflow_id(line, self._identity),
            task_queue=contract.task_queue(self._identity),
            start_signal=contract.DOORBELL,
            static_summary=f"A line of the queue {name}" if kind == "job" else f"{name} ({kind})",
            rpc_timeout=_RPC_TIMEOUT,
        )

    def _await_news(self) -> None:
        if isinstance(self._db, Postgres) and self._listener is None:
            self._listener = link = self._db.connect()
            if isinstance(link, PostgresLink) and not link.pooled:
                with contextlib.suppress(self._db.engine.dialect.loaded_dbapi.Error):
                    link.control(f"LISTEN {CHANNEL}")
            return  # and look once more, for what came before the LISTEN
        listener = self._listener
        if not isinstance(listener, PostgresLink) or listener.pooled:
            self._stopping.wait(_POLL_SECONDS)
            return
        try:
            list(listener.raw.notifies(timeout=_NET_SECONDS, stop_after=1))
            list(listener.raw.notifies(timeout=0))
        except self._db.engine.dialect.loaded_dbapi.Error:
            self.close()

    def close(self) -> None:
        if self._listener:
            self._listener.close()
            self._listener = None
