"""Merges the waiting jobs of a debounced task, so that one call serves them all.

A start only inserts its row, so starters never wait for each other. The jobs are merged when the
first has come to the front of its line and its wait is over. The newest then keeps its place, and
is an ordinary job from there on. So no job is ever merged into one that has begun.
"""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, case, func, or_, select, text

from corral.db.database import Database
from corral.model.info import Status
from corral.model.rows import RunRow
from corral.store import runs

_OUTCOME = ("status", "started_at", "finished_at", "iterations", "result", "error", "traceback")


def _waiting_with(db: Database, job: RunRow, now: datetime) -> list[Any]:
    """Conditions for the jobs that one call may serve together with `job`.

    Without tenants, other carried values may mean other data. With them, they say who has asked.
    """
    table = db.tables.runs
    return [
        table.c.workflow == job.workflow,
        text("stage IN ('ready', 'later')"),
        or_(table.c.joins_at.is_(None), table.c.scheduled_at <= now),
        table.c.debounce_until.is_not(None),
        table.c.task.concat("") == job.task,  # The concat keeps the planner off the index on task.
        *([table.c.context == job.context] if job.tenant is None else []),
    ]


def ends_at(db: Database, connection: Connection, job: RunRow, now: datetime) -> datetime:
    """When the wait of a debounced job is over, unless a further start comes."""
    table = db.tables.runs
    query = select(func.max(table.c.scheduled_at), func.min(table.c.debounce_until))
    newest, latest = connection.execute(query.where(*_waiting_with(db, job, now))).one()
    if newest is None:  # It has been merged or cancelled meanwhile.
        return now
    ends: datetime = min(newest + timedelta(seconds=job.option("debounce")), latest)
    return ends


def merge(db: Database, connection: Connection, job: RunRow, now: datetime) -> None:
    """Has the newest of the waiting jobs serve the others. Raises `Fenced` if `job` has changed.

    It skips a job that somebody is steering, so that it never waits for a second lock.
    """
    table = db.tables.runs
    runs.change(db, connection, job)  # Of two workers that have read it, only one goes on.
    free = select(table.c.seq).where(*_waiting_with(db, job, now)).with_for_update(skip_locked=True)
    # The + 0 keeps the planner from reading the whole table backwards by its key.
    query = free.add_columns(table.c.id).order_by((table.c.seq + 0).desc())
    if (newest := connection.execute(query.limit(1)).first()) is None:
        return
    served = {"served_by": newest.id, "debounce_until": None, "epoch": table.c.epoch + 1}
    older = db.among(table.c.seq, free.where(table.c.seq < newest.seq).correlate(None))
    cleared = dict.fromkeys(("joins_at", "expires_at", "wait"))
    merging = table.update().where(older).values(stage="merged", **served, **cleared)
    if levels := set(connection.scalars(merging.returning(table.c.priority))):
        level = max(levels)
        served["priority"] = case((table.c.priority < level, level), else_=table.c.priority)
    else:
        served["served_by"] = None
    connection.execute(table.update().where(table.c.seq == newest.seq).values(served))


def pass_on_outcome(db: Database, connection: Connection, job: RunRow) -> dict[str, str]:
    """Ends the jobs that `job` has served, as it has ended. Gives the options of each by its id.

    `job` may be as it was before its receipt, so the outcome is read from its row.
    """
    table = db.tables.runs
    outcome = connection.execute(select(*table.c[_OUTCOME]).filter_by(seq=job.seq)).one()._asdict()
    served = table.update().filter_by(workflow=job.workflow, served_by=job.id)
    ending = served.where(text("stage = 'merged'"))
    ending = ending.values(stage=None, epoch=table.c.epoch + 1, **outcome)
    ended = connection.execute(ending.returning(*table.c["id", "options"]))
    return {each.id: each.options for each in ended}


def server_of(db: Database, connection: Connection, job: RunRow) -> RunRow:
    """Locks the job whose call was to serve `job`. If that has been pruned, `job` stands alone."""
    table = db.tables.runs
    query = select(table).filter_by(id=job.served_by).with_for_update()
    if found := runs.fetch(connection, query):
        return found[0]
    runs.annotate(db, connection, job, served_by=None)
    return job


def take_along(db: Database, connection: Connection, job: RunRow) -> None:
    """Has the jobs that ended with `job` wait for it again, now that it is retried."""
    table = db.tables.runs
    served = table.update().filter_by(key_digest=job.key_digest, served_by=job.id, stage=None)
    cleared = dict.fromkeys(("started_at", "finished_at", "finisher", "error", "traceback"))
    again = {"status": Status.PENDING.value, "stage": "merged", "workflow": job.workflow, **cleared}
    connection.execute(served.where(table.c.seq < job.seq).values(epoch=table.c.epoch + 1, **again))
