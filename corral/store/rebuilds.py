"""Finds the workflows that should exist, and counts how often each has been lost."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Select, and_, exists, or_, select

from corral.db.database import Database
from corral.model import limits, timing
from corral.model.queues import Queues
from corral.model.rows import RunRow
from corral.model.transitions import Transition
from corral.model.waits import Wait
from corral.store import holds, journal, lines, outbox, reading
from corral.store.runs import is_not_behind_a_head
from corral.store.steering import Steering

_RUNS_A_ROUND = 5000


def _names_after(db: Database, after: str) -> Select[Any]:
    runs = db.tables.runs
    query = select(runs.c.workflow).where(runs.c.stage.is_not(None), runs.c.workflow > after)
    return query.order_by(runs.c.workflow)


def live_workflows(db: Database, after: str, most: int) -> list[str]:
    """The next workflows by name."""
    with db.read() as connection:
        return list(connection.scalars(_names_after(db, after).distinct().limit(most)))


def due_workflows(
    db: Database, after: str, most: int, now: datetime, queues: Queues
) -> tuple[list[str], str]:
    """The next workflows that should be moving, and the name after which to go on.

    It reads only so many runs, so that it costs the same however many of them wait.
    """
    runs, messages = db.tables.runs, db.tables.messages
    mail = exists().where(messages.c.run_id == runs.c.id, messages.c.refused.is_(None))
    due = and_(runs.c.scheduled_at < now - timing.REPAIR_GRACE, runs.c.endless.is_not(True))
    query = _names_after(db, after).where(
        or_(due, and_(runs.c.awaits.is_not(None), mail)),
        or_(runs.c.next_at.is_(None), runs.c.next_at < now),
        runs.c.status != "failed",
        runs.c.wait.is_(None),
        is_not_behind_a_head(db),
        ~holds.is_paused(db),
    )
    with db.read() as connection:
        last = connection.scalar(_names_after(db, after).offset(_RUNS_A_ROUND).limit(1))
        query = query.where(runs.c.workflow <= last) if last else query
        names = list(connection.scalars(query.distinct().limit(most)))
        fronts = lines.fronts(db, connection, names, now, queues)
    moving = [  # A job may be due, and wait behind one that is paused or lacks a worker.
        name
        for name, (run, is_held) in fronts.items()
        if not (run.traits.shares_a_line and (is_held or run.wait))
    ]
    return moving, names[-1] if len(names) == most else last or ""


def in_outbox(db: Database, connection: Connection, workflows: Collection[str]) -> set[str]:
    """Those that the relay has yet to signal, or on which an overflow is working."""
    table = db.tables.outbox
    query = select(table.c.workflow).distinct().where(table.c.reason != "timer")
    return set(connection.scalars(query.where(table.c.workflow.in_(workflows))))


def rebuild(db: Database, workflow: str, now: datetime, queues: Queues) -> str | None:
    """Has the relay start a lost workflow anew, or fails its run. Says which, if it did either."""
    with db.write() as connection:
        front = lines.fronts(db, connection, [workflow], now, queues).get(workflow)
        if front is None or in_outbox(db, connection, [workflow]):
            return None
        run = front.run
        if (pause := holds.of(db, connection, run).get(holds.PAUSED)) and pause.detail:
            return None  # It was terminated, and gets its workflow back when it is resumed.
        if _count(db, connection, run, now) <= limits.REBUILDS or run.status == "failed":
            outbox.wake(db, connection, run)
            return "is rebuilt"
        error = (
            f"Its workflow was lost again after {limits.REBUILDS} rebuilds without "
            "progress. Find what ends it in Temporal, then retry the run."
        )
        Steering(db, connection, now).stop(run, Transition.FAIL, error=error)
        return f"has failed run {run.id}"


def _count(db: Database, connection: Connection, run: RunRow, now: datetime) -> int:
    rebuilds = db.tables.rebuilds
    done = reading.info(db, connection, run.id, now).iterations
    progress = f"{run.id} {done} {run.attempt} {journal.length(db, connection, run.id)}"
    former = connection.execute(
        rebuilds.delete().filter_by(workflow=run.workflow).returning(rebuilds)
    ).first()
    count = 1 + (former.times if former and former.progress == progress else 0)
    row = {"workflow": run.workflow, "times": count, "progress": progress}
    connection.execute(db.insert(rebuilds, unless=["workflow"]), row)
    return int(count)


def report_stuck(db: Database, workflow: str, wait: Wait) -> None:
    """The next claim clears it. A row with an owner is left alone, or its commit would fail."""
    head = db.tables.runs.update().filter_by(workflow=workflow, stage="head", owner=None)
    with db.write(durable=False) as connection:
        connection.execute(head.values(wait=wait.model_dump_json()))
