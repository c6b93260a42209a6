"""Merges the waiting jobs of a debounced task, so that one call serves them all.

A start only inserts its row, so starters never wait for each other. The jobs are merged when the
first has come to the front of its line and its wait is over. The newest then keeps its place, and
is an ordinary job from there on. So no job is ever merged into one that has begun.
"""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Update, case, exists, func, or_, select, text

from corral.db.database import Database
from corral.model.info import Status
from corral.model.rows import RunRow
from corral.store import holds, runs

_OUTCOME = ("status", "started_at", "finished_at", "iterations", "result", "error", "traceback")


def _waiting_with(db: Database, job: RunRow, now: datetime) -> list[Any]:
    """Conditions for the jobs that one call may serve together with `job`.

    Without a tenant, other carried values may mean other data. With one, they say who has asked.
    """
    table, held = db.tables.runs, db.tables.holds
    is_paused = exists().where(held.c.target == table.c.id, held.c.reason == holds.PAUSED)
    return [
        table.c.workflow == job.workflow,
        text("stage IN ('ready', 'later')"),
        or_(table.c.joins_at.is_(None), table.c.scheduled_at <= now),
        # Each concat keeps the planner off that column's index.
        table.c.task.concat("") == job.task,
        table.c.tenant.concat("") == job.tenant if job.tenant else table.c.context == job.context,
        ~is_paused.correlate(table),
    ]


def ends_at(db: Database, connection: Connection, job: RunRow, now: datetime) -> datetime:
    """When the wait of a debounced job is over, unless a further start comes."""
    table = db.tables.runs
    query = select(func.max(table.c.scheduled_at), func.min(table.c.debounce_until))
    newest, latest = connection.execute(query.where(*_waiting_with(db, job, now))).one()
    if latest is None:  # It has been merged, paused or cancelled meanwhile.
        return now
    ends: datetime = min(newest + timedelta(seconds=job.option("debounce")), latest)
    return ends


def merge(db: Database, connection: Connection, job: RunRow, now: datetime) -> None:
    """Has the newest of the waiting jobs serve the others. Raises `Fenced` if `job` has changed.

    It skips a job that somebody is steering, so that it does not wait for a second lock.
    """
    table = db.tables.runs
    runs.change(db, connection, job)  # Of two workers that have read it, only one goes on.
    free = select(table.c.seq).where(*_waiting_with(db, job, now)).with_for_update(skip_locked=True)
    # The + 0 keeps the planner from reading the whole table backwards by its key.
    query = free.add_columns(table.c.id).order_by((table.c.seq + 0).desc())
    if (newest := connection.execute(query.limit(1)).first()) is None:
        return
    changed = {"debounce_until": None, "epoch": table.c.epoch + 1}
    is_older = db.among(table.c.seq, free.where(table.c.seq < newest.seq).correlate(None))
    merging = table.update().where(is_older).values(stage="merged", wait=None, **changed)
    if older := connection.execute(
        merging.returning(*table.c["id", "priority", "served_by"])
    ).all():
        # One of them may have been about to serve others, where the newest job goes first.
        former = [each.id for each in older if each.served_by]
        merged = table.update().where(table.c.workflow == job.workflow, text("stage = 'merged'"))
        is_new = or_(table.c.served_by.is_(None), table.c.served_by.in_(former))
        connection.execute(merged.where(is_new).values(served_by=newest.id))
        level = max(each.priority for each in older)
        highest = case((table.c.priority < level, level), else_=table.c.priority)
        changed |= {"served_by": newest.id, "priority": highest}
    connection.execute(table.update().where(table.c.seq == newest.seq).values(changed))


def pass_on_outcome(
    db: Database, connection: Connection, job: RunRow, now: datetime
) -> dict[str, str]:
    """Ends the jobs that `job` has served, as it has ended. Gives the options of each by its id.

    If it was cancelled or has expired before it began, they are sent back instead. `job` may be as
    it was before its receipt, so the outcome is read from its row.
    """
    table = db.tables.runs
    outcome = connection.execute(select(*table.c[_OUTCOME]).filter_by(seq=job.seq)).one()
    if outcome.started_at is None and outcome.status != Status.FAILED:
        send_back(db, connection, job, now)
        return {}
    cleared = dict.fromkeys(("stage", "joins_at", "expires_at"))
    ending = _of_merged(db, job).values(**cleared, **outcome._asdict())
    ended = connection.execute(ending.returning(*table.c["id", "options"]))
    return {each.id: each.options for each in ended}


def send_back(db: Database, connection: Connection, job: RunRow, now: datetime) -> None:
    """Has the jobs that `job` was to serve wait in their old places. The caller wakes the line."""
    if job.served_by == job.id:
        stage = case((db.tables.runs.c.joins_at.is_(None), "ready"), else_="later")
        waiting = {"stage": stage, "served_by": None, "debounce_until": now}
        connection.execute(_of_merged(db, job).values(waiting))


def _of_merged(db: Database, job: RunRow) -> Update:
    table = db.tables.runs
    merged = table.update().filter_by(served_by=job.id).where(text("stage = 'merged'"))
    return merged.values(epoch=table.c.epoch + 1)


def lock_server(db: Database, connection: Connection, job_id: str) -> RunRow | None:
    """Locks the job whose call has served this one, if there is one and it has not been pruned."""
    table, job = db.tables.runs, db.tables.runs.alias()
    server = select(job.c.served_by).where(job.c.id == job_id).scalar_subquery()
    query = select(table).where(table.c.id == server).with_for_update()
    return next(iter(runs.fetch(connection, query)), None)


def take_along(db: Database, connection: Connection, job: RunRow) -> None:
    """Has the jobs that ended with `job` wait for it again, now that it is retried."""
    table = db.tables.runs
    served = table.update().filter_by(served_by=job.id).where(table.c.id != job.id)
    cleared = dict.fromkeys(("started_at", "finished_at", "finisher", "error", "traceback"))
    again = {"status": Status.PENDING.value, "stage": "merged", "workflow": job.workflow, **cleared}
    connection.execute(served.values(epoch=table.c.epoch + 1, **again))
