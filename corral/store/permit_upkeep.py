"""Keeps waitlists moving when no call ends, and removes what is left of those that are idle.

A limit may have thousands of waitlists, one for each tenant. One query finds those to look at.
"""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import get_args

from sqlalchemy import ColumnElement, Connection, exists, func, or_, select

from corral.db.database import Database
from corral.model import timing
from corral.model.rates import Limit
from corral.store import holds, permit_rows
from corral.store.permit_rows import Entry, State
from corral.store.waitlist import Waitlist

_MOST_FORGOTTEN = 500  # in one transaction


def has_not_come(entry: Entry, now: datetime) -> bool:
    return entry.state == "woken" and now - entry.at > timing.PERMIT_NO_SHOW


def with_room(db: Database, connection: Connection, limit: Limit, by: datetime) -> list[str]:
    """The names of the limit's waitlists on which a parked row could call by that time."""
    lists, rows = db.tables.limits, db.tables.permits
    query = select(lists.c.name).where(permit_rows.is_of_limit(lists.c.name, limit.name))
    if limit.rate:
        query = query.where(_is_free(db, limit, by))
    query = query.where(_has_row(db, "parked"))
    if limit.concurrency and not db.one_writer:
        calling = select(func.count()).where(rows.c.state == "calling", rows.c.name == lists.c.name)
        query = query.where(calling.scalar_subquery() < limit.concurrency)
    return list(connection.scalars(query))


def tend(
    db: Database,
    connection: Connection,
    limit: Limit,
    gone: Collection[Entry],
    now: datetime,
    lead: float,
) -> None:
    """Frees the places of those that are `gone` from one waitlist, and wakes the next."""
    waitlist = Waitlist(db, connection, limit, now)
    permit_rows.remove(db, connection, gone)
    if _remove_stopped(db, connection, limit.name):
        _close_gaps(db, connection, limit.name, waitlist)
        waitlist = Waitlist(db, connection, limit, now)
    waitlist.wake_next(lead, with_spares=False)


def _remove_stopped(db: Database, connection: Connection, name: str) -> bool:
    """Drops the runs that have ended or are paused, once one of them has been woken in vain."""
    table, its_run = db.tables.permits, db.tables.runs
    goes_on = exists().where(
        its_run.c.id == table.c.run_id, its_run.c.finished_at.is_(None), ~holds.is_stopped(db)
    )
    stopped = table.delete().where(table.c.name == name, ~goes_on.correlate(table))
    if not connection.execute(stopped.where(table.c.state == "woken")).rowcount:
        return False
    connection.execute(stopped.where(table.c.state == "parked"))
    return True


def _close_gaps(db: Database, connection: Connection, name: str, waitlist: Waitlist) -> None:
    """A tenant that has cancelled a backlog does not sit out the rounds that it had in it."""
    table = db.tables.permits
    for turn in {each.turn for each in waitlist.parked}:
        rank = func.row_number().over(
            partition_by=table.c.tenant, order_by=[table.c.round, table.c.seq]
        )
        closed = select(table.c.seq, (rank + waitlist.order.rounds.get(turn, 0)).label("round"))
        closed = closed.filter_by(name=name, level=turn.level, task=turn.group)
        new = closed.where(table.c.state != "calling").subquery()
        is_later = table.c.seq == new.c.seq, table.c.round > new.c.round
        connection.execute(table.update().where(*is_later).values(round=new.c.round))


def forget_idle(db: Database, limit: Limit, now: datetime) -> None:
    """Deletes the rows of waitlists that are empty, and whose last call no longer matters."""
    lists = db.tables.limits
    is_idle = [_is_free(db, limit, now - timing.LIMIT_IDLE)]
    is_idle += [~_has_row(db, state) for state in get_args(State)]
    query = select(lists.c.name).where(permit_rows.is_of_limit(lists.c.name, limit.name), *is_idle)
    with db.read() as connection:
        if connection.scalar(query.limit(1)) is None:
            return
    with db.write(durable=False) as connection:
        locking = query.limit(_MOST_FORGOTTEN).with_for_update(skip_locked=True, of=lists)
        names = connection.scalars(locking).all()
        # Only a statement that begins after the lock is sure to see a row that has just joined.
        connection.execute(lists.delete().where(lists.c.name.in_(names), *is_idle))


def _has_row(db: Database, state: State) -> ColumnElement[bool]:
    """A condition on waitlists. An EXISTS could be planned as a join that reads every row."""
    lists, rows = db.tables.limits, db.tables.permits
    its = select(rows.c.seq).where(rows.c.state == state, rows.c.name == lists.c.name)
    first = its.order_by(*rows.c["level", "task", "round", "seq"]).limit(1).correlate(lists)
    return first.scalar_subquery().is_not(None)


def _is_free(db: Database, limit: Limit, at: datetime) -> ColumnElement[bool]:
    last = db.tables.limits.c.last_at
    return or_(last.is_(None), last <= at - timedelta(seconds=limit.spacing))
