"""Reads runs, and works out what each one waits for."""

from __future__ import annotations

import functools
import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, func, select

from corral.db.database import Database
from corral.model.info import RunInfo, RunProgress, Status, Workload
from corral.model.rows import RunRow
from corral.model.turns import PRIORITIES
from corral.model.waits import Wait, WaitKind
from corral.model.ways import Sharing
from corral.store import changes, holds, lines, permits, progress, runs, workers

_COUNTERS = ("done", "failed", "skipped", "calls", "transactions", "seconds")


def counts(db: Database, connection: Connection, run_id: str) -> dict[str, Any]:
    """The sums over a bulk run's lanes."""
    lanes = db.tables.lanes
    sums = select(*(func.coalesce(func.sum(lanes.c[name]), 0) for name in _COUNTERS))
    values = connection.execute(sums.where(lanes.c.run_id == run_id)).one()
    return {
        name: float(value) if name == "seconds" else int(value)
        for name, value in zip(_COUNTERS, values, strict=True)
    }


def _way(db: Database, connection: Connection, run_id: str) -> str | None:
    """The slowest way that any of a bulk run's lanes takes."""
    lanes = db.tables.lanes
    stored = connection.scalar(select(func.max(lanes.c.way)).where(lanes.c.run_id == run_id))
    return stored and Sharing.read(stored).words()


def info(db: Database, connection: Connection, run_id: str, now: datetime) -> RunInfo:
    run = runs.get(db, connection, run_id)
    reported = progress.of_runs(db, connection, [run]).get(run.id)
    return Reader(db, connection, now).info(run, lines.place(db, connection, run, now), reported)


def infos(db: Database, connection: Connection, rows: list[RunRow], now: datetime) -> list[RunInfo]:
    """They lack `place`, which would take further queries for each job."""
    reader, reported = Reader(db, connection, now), progress.of_runs(db, connection, rows)
    return [reader.info(run, None, reported.get(run.id)) for run in rows]


@dataclass
class Reader:
    """Turns rows into `RunInfo`s."""

    db: Database
    connection: Connection
    now: datetime

    def info(self, run: RunRow, place: int | None, reported: RunProgress | None = None) -> RunInfo:
        """What goes to Temporal is made without `reported`, since a note is the user's data."""
        status, wait, level = Status(run.status), None, run.priority
        if run.awaits_approval:
            wait = run.stored_wait
        elif not status.final:
            held = holds.of(self.db, self.connection, run)
            level = int(held[holds.PRIORITY].detail or 0) if holds.PRIORITY in held else level
            wait = _pause(run, held.get(holds.PAUSED)) or self._wait(run)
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
            tenant=run.tenant or None,
            priority=PRIORITIES[level],
            waiting_for=wait.words() if wait else None,
            wait=wait,
            progress=reported,
            args=json.loads(run.args),
            place=place,
            iterations=iterations,
            workload=Workload(**{name: sums[name] for name in Workload.model_fields}),
            changes=found,
            caveat=caveat,
            way=_way(self.db, self.connection, run.id) if run.traits.has_items else None,
        )

    def _wait(self, run: RunRow) -> Wait | None:
        if run.awaits:
            return Wait(kind=WaitKind.MESSAGE, subject=json.loads(run.awaits)["name"])
        if run.stage == "merged":
            return Wait(
                kind=WaitKind.RUN, subject=run.served_by or "", detail="its call serves both"
            )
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
        if run.debounce_until and run.debounce_until > self.now:
            return Wait(kind=WaitKind.DEBOUNCE, subject=f"{run.option('debounce'):g}")
        if run.ending:
            return Wait(kind=WaitKind.COMPENSATION)
        return Wait(kind=WaitKind.TURN) if run.status == "pending" else None

    @functools.cached_property
    def _workers(self) -> workers.LiveWorkers:
        return workers.live(self.db, self.connection)


def _pause(run: RunRow, hold: holds.Hold | None) -> Wait | None:
    if hold is None:
        return None
    whose = "" if hold.target == run.id else hold.target.partition(" ")[0]
    return Wait(kind=WaitKind.RESUME, subject=whose, detail=hold.detail or "")


def has_settled(db: Database, connection: Connection, run_id: str) -> bool:
    """Whether the run is final, and so is its `on_finish` unless that is stuck or retrying."""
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
