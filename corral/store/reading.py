"""Reads runs, and works out what each one waits for."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Row,
    and_,
    bindparam,
    func,
    or_,
    select,
    text,
)

from corral.db.database import Database
from corral.model.errors import RunNotFound
from corral.model.info import RunInfo, Status, Workload
from corral.model.text import digest, printable, shorten
from corral.store import changes, lines, workers

_COUNTERS = ("done", "failed", "skipped", "calls", "transactions", "seconds")
_LIVE = ("pending", "calculating")


@functools.cache
def _by_id(db: Database, lock: bool) -> Executable:
    query = select(db.tables.runs).where(db.tables.runs.c.id == bindparam("id"))
    return query.with_for_update() if lock else query


def row(db: Database, connection: Connection, run_id: str, *, lock: bool = False) -> Row[Any]:
    shown = shorten(printable(str(run_id)), 60)
    found = connection.execute(_by_id(db, lock), {"id": shown}).first()
    if found is None:
        raise RunNotFound(
            f"There is no run {shown}. Give its whole id, as `corral list` shows it. Its start "
            "may also be uncommitted or rolled back, or it was pruned."
        )
    return found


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
    run = row(db, connection, run_id)
    return _Reader(db, connection, now).info(run, _place(db, connection, run, now))


@dataclass
class Filter:
    statuses: Sequence[Status] = ()
    tasks: Sequence[str] = ()
    queue: str | None = None
    key: str | None = None
    due_after: datetime | None = None
    due_before: datetime | None = None
    ancestor: str | None = None

    def conditions(self, db: Database, connection: Connection) -> list[ColumnElement[bool]]:
        runs = db.tables.runs
        found: list[ColumnElement[bool]] = []
        if self.statuses:
            any_hold = connection.scalar(select(db.tables.holds.c.target).limit(1))
            paused = None if any_hold is None else is_paused(db)
            found.append(or_(*(_has_status(db, status, paused) for status in self.statuses)))
        if self.tasks:
            found.append(runs.c.task.in_(self.tasks))
        if self.queue is not None:
            found.append(runs.c.queue == self.queue)
        if self.key is not None:
            found.append(runs.c.key_digest == digest(self.key))
        if self.due_after:
            found.append(runs.c.scheduled_at >= self.due_after)
        if self.due_before:
            found.append(runs.c.scheduled_at < self.due_before)
        if self.ancestor:
            family = select(runs.c.id).where(runs.c.parent == self.ancestor).cte(recursive=True)
            family = family.union_all(select(runs.c.id).where(runs.c.parent == family.c.id))
            found.append(runs.c.id.in_(select(family.c.id)))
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
    runs = db.tables.runs
    query = select(runs).where(*which.conditions(db, connection))
    if before is not None:
        query = query.where(runs.c.seq < before)
    reader = _Reader(db, connection, now)
    found = connection.execute(query.order_by(runs.c.seq.desc()).limit(limit)).all()
    return [(run.seq, reader.info(run, None)) for run in found]


def is_paused(db: Database) -> ColumnElement[bool]:
    runs, holds = db.tables.runs, db.tables.holds
    targets = select(holds.c.target).where(holds.c.reason == "paused")
    return or_(
        runs.c.id.in_(targets),
        (lines.LINE + runs.c.line).in_(targets),
        (lines.QUEUE + func.coalesce(runs.c.queue, "")).in_(targets),
    )


def _has_status(db: Database, status: Status, paused: ColumnElement[bool] | None) -> Any:
    stored = db.tables.runs.c.status
    if status.final or paused is None:
        return stored == status.value
    if status is Status.PAUSED:
        return and_(stored.in_(_LIVE), paused)
    return and_(stored == status.value, ~paused)


def _place(db: Database, connection: Connection, run: Row[Any], now: datetime) -> int | None:
    if run.kind != "job" or run.stage is None or (run.joins_at and run.joins_at > now):
        return None
    if run.stage == "head":
        return 1
    runs, newest_first = db.tables.runs, json.loads(run.options).get("newest_first", False)
    joined = run.joins_at or run.created_at

    def ahead(column: Any, mine: Any) -> Any:
        return column > mine if newest_first else column < mine

    stages = {
        "head": [],
        "ready": [ahead(runs.c.created_at, joined) if run.joins_at else ahead(runs.c.seq, run.seq)],
        "later": [runs.c.joins_at <= now, ahead(runs.c.joins_at, joined)],
    }
    count = select(func.count()).where(runs.c.line == run.line)
    return 1 + sum(
        connection.execute(count.where(text(f"stage = '{stage}'"), *conditions)).scalar_one()
        for stage, conditions in stages.items()
    )


@dataclass
class _Reader:
    db: Database
    connection: Connection
    now: datetime

    def info(self, run: Row[Any], place: int | None) -> RunInfo:
        status, waiting_for = Status(run.status), None
        if not status.final:
            if target := lines.holds(self.db, self.connection, run).get("paused"):
                whose = "" if target == run.id else f" of its {target.partition(' ')[0]}"
                status, waiting_for = Status.PAUSED, f"resume{whose}"
            else:
                waiting_for = self._waiting_for(run)
        if run.kind == "bulk":
            sums = counts(self.db, self.connection, run.id)
            iterations = sums["done"] + sums["failed"] + sums["skipped"]
        else:
            iterations = run.iterations
            sums = {"done": iterations, "failed": int(status is Status.FAILED), "skipped": 0}
            sums |= {name: getattr(run, name) for name in Workload.model_fields}
        dry_run = json.loads(run.options).get("dry_run")
        copied = ("id", "task", "kind", "queue", "key", "total", "error")
        times = ("created_at", "scheduled_at", "started_at", "finished_at")
        return RunInfo(
            **{name: getattr(run, name) for name in (*copied, *times)},
            **{name: sums[name] for name in ("done", "failed", "skipped")},
            status=status,
            waiting_for=waiting_for,
            args=json.loads(run.args),
            place=place,
            iterations=iterations,
            workload=Workload(**{name: sums[name] for name in Workload.model_fields}),
            changes=changes.of_run(self.db, self.connection, run.id) if dry_run else None,
        )

    def _waiting_for(self, run: Row[Any]) -> str | None:
        due = run.scheduled_at <= self.now
        task = json.loads(run.step)["task"] if run.step else run.task
        if due and not run.awaits and (worker := self._crew.lacks(task)):
            return worker
        if run.waiting_for:
            return str(run.waiting_for)
        if not due:
            return "its next attempt" if run.attempt else "its time"
        if run.kind == "job" and run.stage != "head":
            head = lines.fronts(self.db, self.connection, run.line).get("head")
            if head is not None and head.status == "failed":
                return f"the failed job {head.id} to be retried or cancelled"
        return "its turn" if run.status == "pending" else None

    @functools.cached_property
    def _crew(self) -> workers.Crew:
        return workers.crew(self.db, self.connection)
