"""One worker: Temporal's workflows and activities, the relay and the repairs."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Awaitable, Callable
from datetime import timedelta

from sqlalchemy import Pool, event
from temporalio import worker as sdk
from temporalio.client import Client

from corral.activities.catalog import activities
from corral.api.app import App
from corral.api.binding import USE_AN_ACTION
from corral.engine.activity import Station
from corral.engine.threads import in_thread
from corral.engine.watchdog import HEARTBEAT_SECONDS
from corral.model import contract
from corral.model.context import in_flow
from corral.model.errors import InvalidInput
from corral.model.limits import SLOTS
from corral.runtime.relay import Relay
from corral.runtime.repair import Repair
from corral.store import schema, workers
from corral.workflows.action import Action
from corral.workflows.bulk import BulkRun
from corral.workflows.chain import Chain
from corral.workflows.flow import APPS, FlowRun
from corral.workflows.lane import Lane
from corral.workflows.queue_line import QueueLine

WORKFLOWS = [Action, BulkRun, Chain, FlowRun, Lane, QueueLine]
_BRIEF_SLOTS = 4
_FAREWELL_SECONDS = 5


@event.listens_for(Pool, "checkout")
def _refuse_in_flow(*_: object) -> None:
    if in_flow.get():
        raise InvalidInput(USE_AN_ACTION)


class Worker:
    def __init__(self, app: App, ui: str | None = None, slots: int = SLOTS) -> None:
        self.station = Station(app)
        self._app, self._ui, self._slots = app, ui, slots
        self._db = app.binding.db
        self.identity = schema.identity(self._db)
        self._stopping = threading.Event()

    async def run(self, client: Client, ready: Callable[[], None], stop: asyncio.Event) -> None:
        """Works until `stop` is set, and then lets the calls under way commit."""
        temporal = self._temporal(client)
        relay = Relay(self._db, client, self.identity, self._stopping)
        repair = Repair(self._app, client, self.identity, self.station.id)
        await in_thread(self._sign_in)
        polling = asyncio.ensure_future(temporal.run())
        chores = [
            asyncio.ensure_future(self._keep(what, chore))
            for what, chore in (
                ("The relay", lambda: in_thread(lambda: self._relay(relay))),
                ("The repair of lost workflows", repair.round),
                ("The worker's sign of life", self._beat),
            )
        ]
        ready()
        stopped = asyncio.ensure_future(stop.wait())
        try:
            await asyncio.wait([polling, stopped], return_when=asyncio.FIRST_COMPLETED)
            if polling.done():
                polling.result()
        finally:
            self._stopping.set()
            await self._drain(temporal)
            for task in (*chores, stopped):
                task.cancel()
            with contextlib.suppress(Exception):
                leaving = in_thread(lambda: workers.sign_out(self._db, self.station.id))
                await asyncio.wait_for(leaving, _FAREWELL_SECONDS)

    def _temporal(self, client: Client) -> sdk.Worker:
        queue = contract.task_queue(self.identity)
        APPS[queue] = self._app
        return sdk.Worker(
            client,
            task_queue=queue,
            workflows=WORKFLOWS,
            activities=activities(self.station),
            # The sandbox would import the app anew for every run.
            workflow_runner=sdk.UnsandboxedWorkflowRunner(),
            max_concurrent_activities=self._slots,
            max_concurrent_local_activities=_BRIEF_SLOTS,
            # With more, one process would take all the lanes that start together.
            activity_task_poller_behavior=sdk.PollerBehaviorSimpleMaximum(1),
            max_cached_workflows=500,
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS),
            graceful_shutdown_timeout=timedelta(days=7),
            # It would keep each lane in the process that began it, and let it pass those waiting.
            disable_eager_activity_execution=True,
        )

    async def _drain(self, temporal: sdk.Worker) -> None:
        station = self.station
        station.draining = True
        closing = asyncio.ensure_future(temporal.shutdown())
        while station.shifts:
            for shift in station.shifts:
                shift.stopping.set()
            await asyncio.sleep(0.02)
        await asyncio.wait([closing], timeout=_FAREWELL_SECONDS)  # Temporal may be down

    async def _keep(self, what: str, chore: Callable[[], Awaitable[None]]) -> None:
        """Repeats `chore` through any outage, and reports each outage once."""
        last = ""
        while True:
            try:
                await chore()
                last = ""
            except Exception as error:
                if (said := self._db.scrub(str(error))) != last:
                    self._app.log.warning("%s waits: %s", what, said)
                last = said
                await asyncio.sleep(1)
            if self._stopping.is_set() and chore != self._beat:
                return

    def _relay(self, relay: Relay) -> None:
        try:
            while not self._stopping.is_set():
                relay.round()
        finally:
            relay.close()

    async def _beat(self) -> None:
        await asyncio.sleep(workers.BEAT_SECONDS)
        await in_thread(self._sign_in)

    def _sign_in(self) -> None:
        workers.sign_in(self._db, self.station.id, self._app.registry.by_name, self._ui)
