"""Whether a worker process works, and whether it is ready. Asking reads only what is in memory.

A process that does not work should be restarted. So nothing counts against that which a restart
would not mend: an outage, a wait for the database, or handlers that take all the slots.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client

from corral.engine.threads import in_thread
from corral.engine.worker import WorkerState
from corral.model import timing
from corral.model.errors import Unavailable
from corral.processes.port import STARTING
from corral.store import workers

_STOPPING = "It is stopping, once the calls under way have committed."


class Vitals:
    """The event loops write it, and the threads of the metrics port only read."""

    def __init__(self) -> None:
        self.has_started = False
        self._stop: asyncio.Event | None = None
        self._loops: dict[str, tuple[float, float]] = {}
        """When each event loop last ran, and for how many seconds it may stand still."""
        self._outages: dict[str, str] = {}
        self._stalls: dict[str, tuple[int, float]] = {}
        """Each chore's number of rounds, and for how long it has stood at that with no excuse."""

    def faults(self) -> list[str]:
        """Why the process does not work."""
        for loop, (ran_at, patience) in self._loops.copy().items():
            if (still := time.monotonic() - ran_at) > patience:
                return [f"{loop} has not run for {still:.0f} s."]
        return [
            f"{chore} has been stuck for {seconds:.0f} s."
            for chore, (_, seconds) in self._stalls.items()
            if seconds > timing.STUCK_CHORE
        ]

    def obstacles(self) -> list[str]:
        """Why the process is not ready."""
        if self._stop and self._stop.is_set():
            return [_STOPPING]
        if not self.has_started:
            return [STARTING]
        return [*self.faults(), *filter(None, self._outages.values())]

    async def watch(self, worker: WorkerState, client: Client, stop: asyncio.Event) -> None:
        """It runs on the worker's event loop, until it is cancelled."""
        self._stop = stop
        # An async handler may block its loop until it times out. After that, nothing can free it.
        timeout = max(each.settings().timeout for each in worker.registry.by_name.values())

        async def database() -> None:
            await in_thread(lambda: _ask_database(worker, self.has_started))

        async def temporal() -> None:
            request = DescribeNamespaceRequest(namespace=client.namespace)
            await client.workflow_service.describe_namespace(request, timeout=timing.RPC_TIMEOUT)

        async with asyncio.TaskGroup() as probes:
            probes.create_task(self._probe(worker, "The database", database))
            probes.create_task(self._probe(worker, "Temporal", temporal))
            while True:
                self._note_run("Its event loop", timing.STUCK_LOOP)
                worker.loop.call_soon_threadsafe(
                    self._note_run, "The event loop of async handlers", timeout + timing.STUCK_LOOP
                )
                self._time_chores(worker, is_stopping=stop.is_set())
                await asyncio.sleep(timing.VITALS_TICK)

    def _note_run(self, loop: str, patience: float) -> None:
        self._loops[loop] = time.monotonic(), patience

    async def _probe(
        self, worker: WorkerState, name: str, ask: Callable[[], Awaitable[None]]
    ) -> None:
        """A question that hangs is waited out, so that an outage piles up no threads."""
        while True:
            asking, said = asyncio.ensure_future(ask()), ""
            await asyncio.wait([asking], timeout=timing.PROMPT_ANSWER)
            if not asking.done():
                self._outages = self._outages | {name: f"{name} does not answer."}
            try:
                await asking
            except Unavailable as error:
                said = str(error)
            except Exception as error:
                cause = str(error).partition("\n")[0] or type(error).__name__
                said = f"{name} can't be used: {cause}"
            self._outages = self._outages | {name: worker.db.scrub(said)}
            await asyncio.sleep(timing.WORKER_BEAT)

    def _time_chores(self, worker: WorkerState, *, is_stopping: bool) -> None:
        """A chore that waits for a lock has a connection, or on SQLite waits behind a writer."""
        db, stalls = worker.db, {}
        is_excused = any(self._outages.values()) or db.bookkeeping.in_use or db.has_writer()
        for chore, rounds in dict(worker.rounds).items():
            before, seconds = self._stalls.get(chore, (None, 0))
            seconds += 0 if is_excused else timing.VITALS_TICK
            stalls[chore] = rounds, seconds if rounds == before else 0
        self._stalls = stalls if self.has_started and not is_stopping else {}


def _ask_database(worker: WorkerState, has_signed_in: bool) -> None:
    """It only reads, so that it never waits for SQLite's writer, as the sign of life may."""
    db = worker.db
    with db.read() as connection:
        alive = workers.live(db, connection).tasks
    if has_signed_in and worker.id not in alive and not db.one_writer:
        raise Unavailable("The database answers, but has not stored this worker's sign of life.")
