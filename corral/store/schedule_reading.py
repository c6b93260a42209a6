"""Reads a schedule's status, next ticks and recent results."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Row, select

from corral.db.database import Database
from corral.model.schedules import Declaration, ScheduleInfo, SkippedTicks
from corral.model.waits import WaitKind
from corral.store import holds, reading, schedules
from corral.store.schedules import ScheduleRow

_NEXT_TICKS = 3
_MOST_FAILURES = 100
_OVERDUE = timedelta(seconds=5)


def info(
    db: Database,
    connection: Connection,
    declared: Declaration,
    row: ScheduleRow | None,
    now: datetime,
    whole: Database,
) -> ScheduleInfo:
    """`db` may be a tenant's view. The schedule's chain is read from the `whole` database."""
    runs, skips, name = db.tables.runs, db.tables.skipped_ticks, declared.name
    query = select(*runs.c["id", "status", "created_at"]).where(runs.c.schedule == name)
    latest = connection.execute(query.order_by(runs.c.seq.desc()).limit(_MOST_FAILURES)).all()
    found = connection.execute(
        select(skips).filter_by(schedule=name).order_by(skips.c.first.desc())
    )
    skipped = [SkippedTicks(**each._asdict()) for each in found]
    status: Any = "active" if row else "new"
    if row and row.removed_at:
        status = "removed"
    elif holds.paused_among(db, connection, [holds.SCHEDULE + name]):
        status = "paused"
    coming = declared.timing.ticks(now) if status in ("active", "new") else ()
    return ScheduleInfo(
        **dict(declared),
        status=status,
        next_ticks=list(itertools.islice(coming, _NEXT_TICKS)),
        last_run=reading.info(db, connection, latest[0].id, now) if latest else None,
        failures_in_a_row=_failures_in_a_row(latest, skipped),
        waiting_for=_waiting_for(whole, connection, row, now) if row and row.ticks else None,
        skipped=skipped,
    )


def _failures_in_a_row(latest: Sequence[Row[Any]], skipped: list[SkippedTicks]) -> int:
    since = list(itertools.takewhile(lambda run: run.status != "complete", latest))
    success = latest[len(since)].created_at if len(since) < len(latest) else None
    errors = [each for each in skipped if each.reason == "error"]
    unstarted = sum(each.ticks for each in errors if success is None or each.last > success)
    failed = sum(run.status in ("failed", "capped", "expired") for run in since)
    return min(failed + unstarted, _MOST_FAILURES)


def _waiting_for(
    db: Database, connection: Connection, row: ScheduleRow, now: datetime
) -> str | None:
    if row.definition.timing.after(row.cursor) + _OVERDUE > now:
        return None
    wait = row.chain and row.live_chain_task and reading.info(db, connection, row.chain, now).wait
    if not wait or wait.kind is WaitKind.TASK:
        return "a worker with this definition of the schedule"
    if wait.kind is WaitKind.TIME and (run := schedules.unfinished_run(db, connection, row.name)):
        return f"the run {run[0]} to end"
    return wait.words()
