"""Makes the stored schedules those of the code, while old and new workers run side by side.

A definition that is newer than the stored one applies at once. An older one, or the lack of one,
applies only when no live worker has the stored one any more, as after a rollback.
"""

from __future__ import annotations

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from corral.engine.worker import WorkerState, log
from corral.model import limits
from corral.model.schedules import CHAIN_PREFIX, Declaration
from corral.store import schedules, workers
from corral.store.schedules import ScheduleRow
from corral.store.steering import Steering

_DEPLOY = timedelta(seconds=limits.DEPLOY_SECONDS)
_ABANDONED = timedelta(days=7)


class Reconciler:
    def __init__(self, worker: WorkerState) -> None:
        self._registry, self._db, self._id = worker.registry, worker.db, worker.id
        self._worker, self._started_at = worker, datetime.now(UTC)

    def round(self) -> None:
        self._worker.note_round("The upkeep of schedules")
        db = self._db
        mine = {name: each.declaration for name, each in self._registry.schedules.items()}
        with db.read() as connection:
            rows = {each.name: each for each in schedules.every(db, connection)}
            if not (rows or mine):
                return
            others = workers.live(db, connection).tasks
        others.pop(self._id, None)
        for name in sorted(rows.keys() | mine.keys()):
            row = rows.get(name)
            if row is None or self._overrules(mine.get(name), row, others.values()):
                self._apply(name, mine.get(name), row)
            elif not schedules.has_its_chain(row):
                with db.write() as connection:
                    schedules.repair_chain(
                        Steering(db, connection, self._registry.clock.now()), name
                    )
        if same := [name for name, row in rows.items() if row.definition == mine.get(name)]:
            with db.write(durable=False) as connection:
                schedules.still_declared(db, connection, same)

    def _overrules(
        self, mine: Declaration | None, row: ScheduleRow, others: Collection[frozenset[str]]
    ) -> bool:
        """Whether this worker's definition replaces the stored one. `others` has peers' tasks."""
        stored, beside = row.definition, set(row.beside)
        if mine and mine.version not in row.versions:
            return True
        if row.removed_at:
            chain = f"{CHAIN_PREFIX}{row.name}:"
            of_its_app = [tasks for tasks in others if tasks & beside]
            return mine is not None and all(
                any(task.startswith(chain) for task in tasks) for tasks in of_its_app
            )
        if mine and mine.version == stored.version:
            return False
        if mine and mine.version in row.versions[row.versions.index(stored.version) :]:
            return True
        if any(stored.chain_task in tasks for tasks in others):
            return False
        undeclared = datetime.now(UTC) - row.declared_at
        if mine is None and beside.isdisjoint(self._tasks):  # It may be another app's.
            return undeclared > _ABANDONED
        # A worker from before the change waits, since the newer ones may only be restarting.
        return self._started_at > row.changed_at or undeclared > _DEPLOY

    @property
    def _tasks(self) -> list[str]:
        return [name for name in self._registry.by_name if not name.startswith("corral.")]

    def _apply(self, name: str, mine: Declaration | None, seen: ScheduleRow | None) -> None:
        db = self._db
        with db.write() as connection:
            steering = Steering(db, connection, self._registry.clock.now())
            row = schedules.get(db, connection, name, lock=True)
            if (row and row.changed_at) != (seen and seen.changed_at):
                return  # Another worker has just changed it, so the next round looks again.
            if mine:
                schedules.define(steering, row, mine, self._tasks)
            else:
                now = datetime.now(UTC)
                schedules.update(db, connection, name, removed_at=now, changed_at=now)
            schedules.repair_chain(steering, name)
        change = "has changed" if seen else "is new"
        log.info("The schedule %s %s.", name, change if mine else "has left the code, and stops")
