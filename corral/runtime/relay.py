"""Delivers the outbox's rows to Temporal. Any number of relays may run at once.

Work that is due goes first. Temporal starts only some tens of workflows a second, so a larger burst
goes to the overflow of its queue or task, as does all that can while Temporal is behind. Work that
is not due yet gets its workflow at leisure.
"""

from __future__ import annotations

import asyncio
import itertools
import threading
import time
from collections.abc import Iterable, Sequence

from temporalio.client import Client

from corral.engine.worker import WorkerState
from corral.model import contract, naming, timing
from corral.model.kinds import CALLED_IN_SEQUENCE
from corral.store import outbox
from corral.store.outbox import Wake
from corral.workflows.ui_text import plain

BURST = 16
"""So many workflows are started at once, and after them `_STARTS_A_SECOND`."""
_STARTS_A_SECOND = 8
_ROWS = 1000
_MOST_SIGNALS = 40  # few enough to send before the lease on their rows ends
_AT_ONCE = 8


class Relay:
    def __init__(self, worker: WorkerState, client: Client, identity: str) -> None:
        self._worker, self._db, self._client, self._identity = worker, worker.db, client, identity
        self._loop = asyncio.get_running_loop()
        self._allowance, self._counted = float(BURST), time.monotonic()
        self._next_chores = 0.0
        self._chores = itertools.count()
        self._rung: dict[str, float] = {}

    def run(self, stopping: threading.Event) -> None:
        """It blocks, so it needs a thread of its own."""
        clock = self._worker.registry.clock
        while not stopping.is_set():
            due = outbox.lease(self._db, "due", clock.now(), _ROWS)
            self._deliver(due)
            if time.monotonic() > self._next_chores:
                self._do_chores(is_idle=not due)
            stopping.wait(0 if len(due) == _ROWS else timing.RELAY_POLL / (4 if due else 1))

    def _do_chores(self, *, is_idle: bool) -> None:
        now = self._worker.registry.clock.now()
        timers = outbox.lease(self._db, "timers", now, _ROWS)
        self._deliver(timers)
        if is_idle and not timers and self._may_start() >= BURST:
            self._deliver(outbox.lease(self._db, "early", now, 1))
        if next(self._chores) % 4 == 0:  # Its workflow or its worker may have been lost.
            self._ring([], outbox.unattended_overflows(self._db))
        self._next_chores = time.monotonic() + (0 if len(timers) == _ROWS else timing.RELAY_CHORES)

    def _may_start(self) -> float:
        counted, self._counted = self._counted, time.monotonic()
        self._allowance = min(BURST, self._allowance + (self._counted - counted) * _STARTS_A_SECOND)
        if self._worker.temporal_is_behind:
            self._allowance = 0
        return self._allowance

    def _deliver(self, wakes: Sequence[Wake]) -> None:
        if not wakes:
            return
        db, registry, allowance = self._db, self._worker.registry, self._may_start()
        # A burst of lone runs is not looked up here, since the overflow will look anyway.
        burst = {each for each in wakes if each.reason == "start" and _is_lone(each)}
        burst = burst if len(burst) > allowance else set()
        others = [each for each in wakes if each not in burst]
        needed = [*burst, *outbox.needed(db, others, registry.clock.now(), registry.queues)]
        # One row is kept for each workflow, or two of the overflow's activities could take the same
        # line. That of a change goes first, since the line's own workflow must hear of it later.
        changes = {each.workflow: each for each in needed if each.reason == "change"}
        kept = {each.workflow: each for each in needed} | changes
        groups: dict[str, list[Wake]] = {}
        direct = []
        for each in kept.values():
            if len(kept) > allowance and each.kind in CALLED_IN_SEQUENCE:
                groups.setdefault(naming.group_of(each.workflow), []).append(each)
            else:
                direct.append(each)
        rung, put_off = direct[:_MOST_SIGNALS], direct[_MOST_SIGNALS:]
        self._allowance = max(0, allowance - len(rung))
        self._ring(rung, [])
        with db.write(durable=False) as connection:
            for group, its in groups.items():
                outbox.update(db, connection, its, overflow=group)
            outbox.update(db, connection, put_off)
            outbox.remove(db, connection, set(wakes).difference(put_off, *groups.values()))
        self._ring([], groups)

    def _ring(self, wakes: Iterable[Wake], overflows: Iterable[str]) -> None:
        todo = [(each.workflow, each.kind) for each in wakes]
        for group in overflows:  # Its activities look for more by themselves, for a second or so.
            if time.monotonic() - self._rung.get(group, -1) > timing.RELAY_CHORES:
                self._rung[group] = time.monotonic()
                todo.append((f"{group}/overflow", "overflow"))
        left = iter(todo)

        async def ring_each() -> None:
            for name, kind in left:
                await self._signal_with_start(name, kind)

        async def ring_all() -> None:
            await asyncio.gather(*(ring_each() for _ in range(min(len(todo), _AT_ONCE))))

        if todo:
            asyncio.run_coroutine_threadsafe(ring_all(), self._loop).result()

    async def _signal_with_start(self, name: str, kind: str) -> None:
        group, is_overflow = plain(naming.group_of(name)), kind == "overflow"
        await self._client.start_workflow(
            contract.WORKFLOW_TYPES[kind],
            contract.WorkflowInput(name),
            id=contract.workflow_id(name, self._identity),
            task_queue=contract.task_queue(self._identity, overflow=is_overflow),
            start_signal=contract.DOORBELL,
            start_signal_args=[self._worker.peers + 1] if is_overflow else [],
            static_summary=f"A line of the queue {group}" if kind == "job" else f"{group} ({kind})",
            rpc_timeout=timing.RPC_TIMEOUT,
        )


def _is_lone(wake: Wake) -> bool:
    return wake.kind in CALLED_IN_SEQUENCE and not naming.is_line(wake.workflow)
