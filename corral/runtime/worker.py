"""One worker: Temporal's workflows and activities, the relay and the repairs."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from datetime import timedelta
from typing import Any

from temporalio import worker as sdk
from temporalio.client import Client

from corral.activities.check_page import check_page
from corral.activities.plan_bulk import plan_bulk
from corral.activities.steer import steer
from corral.activities.step_flow import step_flow
from corral.activities.work_jobs import work_jobs
from corral.activities.work_lane import work_lane
from corral.activities.work_overflow import work_overflow
from corral.db.database import Database
from corral.engine import adopting, confinement, expiry, permits
from corral.engine.threads import in_thread
from corral.engine.worker import WorkerState, current, log
from corral.model import contract, limits, timing
from corral.runtime.exclusion import until_excluded
from corral.runtime.presence import Presence
from corral.runtime.pruner import Pruner
from corral.runtime.reconciling import Reconciler
from corral.runtime.relay import Relay
from corral.runtime.repair import Repair
from corral.runtime.terminations import Terminations
from corral.runtime.ui_visits import UiVisits
from corral.runtime.upgrade import retire_former_workflows
from corral.store import identities, schema
from corral.tasks.registry import Registry
from corral.workflows.action import Action
from corral.workflows.bulk import BulkRun
from corral.workflows.chain import Chain
from corral.workflows.flow import WORKERS, FlowRun
from corral.workflows.lane import Lane
from corral.workflows.overflow import Overflow
from corral.workflows.queue_line import QueueLine

WORKFLOWS = [Action, BulkRun, Chain, FlowRun, Lane, QueueLine]
_ACTIVITIES = [check_page, plan_bulk, steer, step_flow, work_jobs, work_lane]
_WAITING_ACTIVITIES = 200  # An activity that sleeps or waits for a slot costs only a thread.
_MOST_POLLERS = 8


class Worker:
    def __init__(
        self,
        registry: Registry,
        db: Database,
        ui: str | None = None,
        slots: int = limits.SLOTS,
        groups: Collection[str] | None = None,
    ) -> None:
        """Without `groups`, it runs the tasks of every group."""
        db.handlers.size = slots
        self.state = WorkerState(registry, db, groups)
        self.identity = identities.current(db)
        self._db, self._ui = db, ui
        self._stopping = threading.Event()
        self._relaying: asyncio.Future[None] | None = None
        self._schedules = Reconciler(self.state)

    async def run(
        self,
        client: Client,
        ready: Callable[[], None],
        stop: asyncio.Event,
    ) -> None:
        """Works until `stop` is set, and then lets the calls under way commit."""
        current.set(self.state)
        confinement.guard_pools()
        temporal = [
            *self._pollers(client, WORKFLOWS, _ACTIVITIES, overflow=False),
            *self._pollers(client, [Overflow], [work_overflow], overflow=True),
        ]
        presence = Presence(self.state, self._ui)
        await in_thread(lambda: schema.finish(self._db))
        await in_thread(lambda: identities.adopt(self._db, self.identity))
        await in_thread(presence.sign_in)
        await in_thread(self._schedules.round)
        WORKERS.append(entry := (contract.task_queue(self.identity), self.state))
        polling = [asyncio.ensure_future(each.run()) for each in temporal]
        chores = self._start_chores(client, presence)
        ready()
        stopped = asyncio.ensure_future(stop.wait())
        excluded = asyncio.ensure_future(until_excluded(self._db))
        try:
            ends = [*polling, stopped, excluded]
            ended, _ = await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            ended.pop().result()
        finally:
            self._stopping.set()
            excluded.cancel()
            await self._drain(temporal)
            stopped.cancel()
            for chore in chores:
                chore.cancel()
            if self._relaying:  # Its thread needs this loop to hand on the rows that it has leased.
                await asyncio.wait([self._relaying], timeout=timing.SHUTDOWN)
                self._relaying.cancel()
            with contextlib.suppress(Exception):
                await asyncio.wait_for(in_thread(presence.sign_out), timing.SHUTDOWN)
            WORKERS.remove(entry)

    def _pollers(
        self, client: Client, workflows: Sequence[type], activities: Any, *, overflow: bool
    ) -> Iterator[sdk.Worker]:
        """One for a common task queue, and one for that of each of the worker's groups."""
        common = contract.task_queue(self.identity, overflow=overflow)
        yield self._temporal(client, common, workflows, activities)
        for group in self.state.groups.served:
            yield self._temporal(client, contract.group_queue(common, group), [], activities)

    def _temporal(
        self, client: Client, task_queue: str, workflows: Sequence[type], activities: Any
    ) -> sdk.Worker:
        return sdk.Worker(
            client,
            task_queue=task_queue,
            workflows=workflows,
            activities=activities,
            interceptors=[UiVisits()],
            # The sandbox would import the app anew for every run.
            workflow_runner=sdk.UnsandboxedWorkflowRunner(),
            max_concurrent_activities=self._db.handlers.size + _WAITING_ACTIVITIES,
            # It has more than one poller only for a backlog. Otherwise one process would take all
            # the lanes that start together.
            activity_task_poller_behavior=sdk.PollerBehaviorAutoscaling(1, _MOST_POLLERS, 1),
            max_cached_workflows=500,
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            max_heartbeat_throttle_interval=timedelta(seconds=timing.HEARTBEAT),
            graceful_shutdown_timeout=timedelta(days=7),
            # It would keep each lane in the process that began it, and let it pass those waiting.
            disable_eager_activity_execution=True,
        )

    def _start_chores(self, client: Client, presence: Presence) -> list[asyncio.Future[None]]:
        relay = Relay(self.state, client, self.identity)
        repair = Repair(self.state, client, self.identity, presence)
        terminations = Terminations(self.state, client, self.identity, presence)

        async def hand_on() -> None:
            await terminations.catch_up()
            self._relaying = asyncio.ensure_future(in_thread(lambda: relay.run(self._stopping)))
            await asyncio.shield(self._relaying)

        async def beat() -> None:
            await asyncio.sleep(timing.WORKER_BEAT)
            await in_thread(presence.sign_in)

        async def reconcile() -> None:
            await asyncio.sleep(timing.WORKER_BEAT)
            await in_thread(self._schedules.round)

        async def tend() -> None:
            await asyncio.sleep(timing.PERMIT_UPKEEP)
            if self.state.registry.limits:
                await in_thread(lambda: permits.tend(self.state))

        async def adopt() -> None:
            has_tenants = self.state.registry.tenant is not None
            if not (has_tenants and await in_thread(lambda: adopting.adopt_some(self.state))):
                await asyncio.sleep(timing.WORKER_BEAT)

        async def expire() -> None:
            if not (presence.is_leader and await in_thread(lambda: expiry.sweep(self.state))):
                await asyncio.sleep(timing.EXPIRY_SWEEP)

        async def upgrade() -> None:
            await retire_former_workflows(self._db, client, self.identity)
            await asyncio.Event().wait()

        chores: dict[str, Callable[[], Awaitable[None]]] = {
            "The relay": hand_on,
            "The watch for terminated workflows": terminations.round,
            "The repair of lost workflows": repair.round,
            "The end of an earlier version's workflows": upgrade,
            "The adoption of runs from before tenants": adopt,
            "The upkeep of schedules": reconcile,
            "The upkeep of limits": tend,
            "The expiry of runs": expire,
            "The pruning of old runs": Pruner(self.state, self._stopping).round,
            "The worker's sign of life": beat,
        }
        return [
            asyncio.ensure_future(self._keep(what, chore, while_draining=chore is beat))
            for what, chore in chores.items()
        ]

    async def _keep(
        self, what: str, chore: Callable[[], Awaitable[None]], *, while_draining: bool
    ) -> None:
        """Repeats `chore` through any outage, and reports each outage once."""
        last = ""
        while while_draining or not self._stopping.is_set():
            try:
                await chore()
                last = ""
            except Exception as error:
                if (said := self._db.scrub(str(error))) != last:
                    log.warning("%s waits: %s", what, said)
                last = said
                await asyncio.sleep(1)

    async def _drain(self, temporal: Sequence[sdk.Worker]) -> None:
        self.state.draining = True
        closing = [asyncio.ensure_future(each.shutdown()) for each in temporal]
        while self.state.activities:
            for activity in self.state.activities:
                activity.stopping.set()
            await asyncio.sleep(0.02)
        await asyncio.wait(closing, timeout=timing.SHUTDOWN)  # Temporal may be down.
