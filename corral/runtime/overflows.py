"""Chooses the overflow for each row of a burst, and wakes the overflows. It is part of the relay.

In an app with groups of workers, a share has an overflow for each group, whose activities only that
group's workers get. Rows whose group has no live worker take the share's common overflow, in which
any worker records that their runs wait.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence

from corral.engine.worker import WorkerState
from corral.model import contract, naming, timing
from corral.model.kinds import KINDS
from corral.model.turns import Turn
from corral.runtime.doorbell import Doorbell, Ring
from corral.store import lines, outbox, workers
from corral.store.outbox import Wake
from corral.tasks import groups


class Overflows:
    def __init__(self, worker: WorkerState, doorbell: Doorbell) -> None:
        self._worker, self._db, self._doorbell = worker, worker.db, doorbell
        self._rung: dict[str, float] = {}

    def divide(self, wakes: Sequence[Wake]) -> dict[str, list[Wake]]:
        """The rows by the name of their overflow."""
        by_name: dict[str, list[Wake]] = {}
        whose = self._groups(wakes) if wakes and self._worker.groups.served else {}
        for each in wakes:
            name = contract.overflow_name(each.share, whose.get(each.workflow))
            by_name.setdefault(name, []).append(each)
        return by_name

    def _groups(self, wakes: Sequence[Wake]) -> dict[str, str]:
        """The group of each workflow's next call, where a live worker of it can make that."""
        registry = self._worker.registry
        tasks = {
            each.workflow: naming.group_of(each.workflow)  # A lone run is named after its task.
            for each in wakes
            if each.reason == "start" and not KINDS[each.kind].shares_a_line
        }
        others = [each.workflow for each in wakes if each.workflow not in tasks]
        with self._db.read() as connection:
            live, now = workers.live(self._db, connection), registry.clock.now()
            fronts = lines.fronts(self._db, connection, others, now, registry.queues)
        tasks |= {workflow: front.run.current.task for workflow, front in fronts.items()}
        served = {
            task: group
            for task in set(tasks.values())
            if (group := groups.of_task(registry, task)) and live.serves(group, task)
        }
        return {workflow: served[task] for workflow, task in tasks.items() if task in served}

    def ring(self, names: Collection[str]) -> None:
        """Their activities look for more by themselves, for a second or so."""
        now = time.monotonic()
        due = [each for each in names if now - self._rung.get(each, -1) > timing.RELAY_CHORES]
        self._rung |= dict.fromkeys(due, now)
        rings = []
        for name in due:
            if count := self._count_workers(name):
                rings.append(Ring(f"{name}/overflow", "overflow", Turn(), workers=count))
            else:  # Its group has gone. A cancel or a deploy may have given the work to another.
                outbox.take_back(self._db, name)
        self._doorbell.ring(rings)

    def _count_workers(self, name: str) -> int:
        if (group := contract.group_of_overflow(name)) is None:
            return self._worker.peers + 1
        with self._db.read() as connection:
            return len(workers.live(self._db, connection).in_group(group))
