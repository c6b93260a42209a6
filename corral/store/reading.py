"""Reads runs, and works out what each one waits for."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, func, or_, select

from corral.db.database import Database
from corral.model.info import RunInfo, Status, Workload
from corral.model.rows import RunRow
from corral.model.schedules import CHAIN_PREFIX
from corral.model.text import digest
from corral.model.waits import Wait, WaitKind
from corral.store import changes, holds, lines, permits, runs, workers

_COUNTERS = ("done", "failed", "skipped", "calls", "transactions", "seconds")
_LIVE = ("pending", "calculating")


def counts(db: Database, connection: Connection, run_id: str) -> dict[str, Any]:
    """The sums over a bulk run's lanes."""
    lanes = db.tables.lanes
    sums = select(*(func.coalesce(func.sum(lanes.c[name]), 0) for name in _COUNTERS))
    values = connection.execute(sums.where(lanes.c.run_id == run_id)).one()
    return {
        name: float(value) if name == "seconds" else int(value)
        for name, value in zip(_COUNTERS, values, strict=True)
    }


def info(db: Database, connection: Connection, run_id: str, now: datetime) -> RunInfo:
    run = runs.get(db, connection, run_id)
    return Reader(db, connection, now).info(run, lines.place(db, connection, run, now))


@dataclass
class Filter:
    statuses: Sequence[Status] = ()
    tasks: Sequence[str] = ()
    queue: str | None = None
    key: str | None = None
    due_after: datetime | None = None
    due_before: datetime | None = None
    ancestor: str | None = None
    schedule: str | None = None

    def conditions(self, db: Database, connection: Connection) -> list[ColumnElement[bool]]:
        table = db.tables.runs
        found: list[ColumnElement[bool]] = []
        if self.statuses:
            any_hold = connection.scalar(select(db.tables.holds.c.target).limit(1))
            paused = None if any_hold is None else holds.is_paused(db)
            found.append(or_(*(_has_status(db, status, paused) for status in self.statuses)))
        if self.tasks:
            found.append(table.c.task.in_(self.tasks))
        else:
            found.append(~table.c.task.startswith(CHAIN_PREFIX))
        if self.schedule is not None:
            found.append(table.c.schedule == self.schedule)
        if self.queue is not None:
            found.append(table.c.queue == self.queue)
        if self.key is not None:
            found.append(table.c.key_digest == digest(self.key))
        if self.due_after:
            found.append(table.c.scheduled_at >= self.due_after)
        if self.due_before:
            found.append(table.c.scheduled_at < self.due_before)
        if self.ancestor:
            family = select(table.c.id).where(table.c.parent == self.ancestor).cte(recursive=True)
            family = family.union_all(select(table.c.id).where(table.c.parent == family.c.id))
            found.append(table.c.id.in_(select(family.c.id)))
        return found


def listed(
    db: Database,
    connection: Connection,
    which: Filter,
    now: datetime,
    limit: int,
    before: int | None,
) -> list[tuple[int, RunInfo]]:
    """The newest runs that match, each with the number from which the next page goes on."""
    table = db.tables.runs
    query = select(table).where(*which.conditions(db, connection))
    if before is not None:
        query = query.where(table.c.seq < before)
    reader = Reader(db, connection, now)
    found = connection.execute(query.order_by(table.c.seq.desc()).limit(limit)).all()
    return [(run.seq, reader.info(RunRow(**run._asdict()), None)) for run in found]


def _has_status(db: Database, status: Status, paused: ColumnElement[bool] | None) -> Any:
    stored = db.tables.runs.c.status
    if status.final or paused is None:
        return stored == status.value
    if status is Status.PAUSED:
        return and_(stored.in_(_LIVE), paused)
    return and_(stored == status.value, ~paused)


@dataclass
class Reader:
    """Turns rows into `RunInfo`s."""

    db: Database
    connection: Connection
    now: datetime

    def info(self, run: RunRow, place: int | None) -> RunInfo:
        status, wait = Status(run.status), None
        if not status.final:
            wait = self._pause(run) or self._wait(run)
            status = Status.PAUSED if wait and wait.kind is WaitKind.RESUME else status
        if run.traits.has_items:
            sums = counts(self.db, self.connection, run.id)
            iterations = sums["done"] + sums["failed"] + sums["skipped"]
        else:
            iterations = run.iterations
            sums = {"done": iterations, "failed": int(status is Status.FAILED), "skipped": 0}
            sums |= {name: getattr(run, name) for name in Workload.model_fields}
        found = caveat = None
        if run.option("dry_run"):
            found = changes.of_run(self.db, self.connection, run.id)
            caveat = changes.caveat(self.db, self.connection, run, bool(found))
        copied = ("id", "task", "kind", "queue", "key", "total", "error")
        times = ("created_at", "scheduled_at", "started_at", "finished_at")
        return RunInfo(
            **{name: getattr(run, name) for name in (*copied, *times)},
            **{name: sums[name] for name in ("done", "failed", "skipped")},
            status=status,
            waiting_for=wait.words() if wait else None,
            wait=wait,
            args=json.loads(run.args),
            place=place,
            iterations=iterations,
            workload=Workload(**{name: sums[name] for name in Workload.model_fields}),
            changes=found,
            caveat=caveat,
        )

    def _pause(self, run: RunRow) -> Wait | None:
        if (hold := holds.of(self.db, self.connection, run).get(holds.PAUSED)) is None:
            return None
        whose = "" if hold.target == run.id else hold.target.partition(" ")[0]
        return Wait(kind=WaitKind.RESUME, subject=whose, detail=hold.detail or "")

    def _wait(self, run: RunRow) -> Wait | None:
        if run.awaits:
            return Wait(kind=WaitKind.MESSAGE, subject=json.loads(run.awaits)["name"])
        is_early = run.is_early(self.now)
        if not is_early and (worker := self._workers.lacks(run.current.task)):
            return worker
        if wait := run.stored_wait or self._workers.retrying.get(run.workflow):
            return wait
        if is_early:
            kind = WaitKind.ATTEMPT if run.attempt else WaitKind.TIME
            error = (run.error or "") if run.attempt else ""
            return Wait(kind=kind, detail="" if error.startswith("Retry") else error)
        if run.stage == "head" and (
            name := permits.awaited(self.db, self.connection, run.id, self.now)
        ):
            return Wait(kind=WaitKind.LIMIT, subject=name)
        if run.traits.shares_a_line and run.stage != "head":
            # A failed job that holds its line is the head, whatever the queue's order is.
            fronts = lines.fronts(self.db, self.connection, [run.workflow], self.now, {})
            front = fronts[run.workflow]
            if front.run.status == "failed":
                return Wait(kind=WaitKind.FAILED_JOB, subject=front.run.id)
        if run.ending:
            return Wait(kind=WaitKind.COMPENSATION)
        return Wait(kind=WaitKind.TURN) if run.status == "pending" else None

    @functools.cached_property
    def _workers(self) -> workers.LiveWorkers:
        return workers.live(self.db, self.connection)


def has_settled(db: Database, connection: Connection, run_id: str) -> bool:
    """Whether the run is final, and so is its `on_finish` if a worker is getting on with that."""
    table = db.tables.runs
    query = select(*table.c["status", "finisher", "task", "attempt"])
    run = connection.execute(query.where(table.c.id == run_id)).first()
    if run is not None and not Status(run.status).final:
        return False
    if run is None or run.finisher is None:
        return True
    after = connection.execute(query.where(table.c.id == run.finisher)).first()
    return (
        after is None
        or Status(after.status).final
        or after.attempt > 0
        or not workers.live(db, connection).knowing(after.task)
    )
