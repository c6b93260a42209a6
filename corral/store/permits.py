"""The waitlist at a limit. Each holder, which is a run or a lane, has at most one row on it.

A row that is "calling" may begin its call at its time, and counts towards the concurrency. One that
is "waiting" has a thread that asks again until there is room. Whoever would wait for longer than a
few seconds is "parked", and has no thread. When its turn nears, it is "woken" through the outbox.
"""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, Executable, Text, bindparam, exists, func, select

from corral.db.caching import per_database
from corral.db.database import Database
from corral.model import timing
from corral.model.rates import Limit
from corral.model.rows import RunRow
from corral.store import holds, outbox, runs

State = Literal["calling", "waiting", "woken", "parked"]

_MOST_THREADS = 32
_MOST_WOKEN = 16  # of one task's parked rows, at a time


class Entry(NamedTuple):
    seq: int
    name: str
    holder: str
    run_id: str
    task: str
    state: State
    worker: str | None
    """The worker's id, a slash, and a name for this use of the row."""
    at: datetime


@dataclass(frozen=True)
class Asker:
    run: RunRow
    holder: str
    worker: str


class Waitlist:
    """One limit's waitlist, which stays locked until the transaction ends."""

    def __init__(self, db: Database, connection: Connection, limit: Limit, now: datetime) -> None:
        self._db, self._connection, self._limit, self._now = db, connection, limit, now
        named = {"name": limit.name}
        while (row := connection.execute(_lock(db), named).first()) is None:
            connection.execute(db.insert(db.tables.limits, unless=["name"]), named)
        self.free_at = max(now, _next_time(limit, row.last_at) or now)
        """When the rate allows the next call."""
        self._entries = present(db, connection, limit.name)

    def state_for(self, asker: Asker, mine: Entry | None, is_patient: bool) -> State:
        others = [each for each in self._entries if each.holder != asker.holder]
        if mine is None or mine.state == "parked":
            first = self._parked(1, task=asker.run.task)
            is_behind = first and first[0].holder != asker.holder
            if is_behind or not self._has_room(others, timing.PERMIT_PATIENCE, _MOST_THREADS):
                return "parked"
        elif (self.free_at - self._now).total_seconds() > 2 * timing.PERMIT_PATIENCE:
            return "parked"
        if self._concurrency is None or _ahead(others, mine) < self._concurrency:
            return "calling"
        return "waiting" if is_patient else "parked"

    def reserve(self, first: datetime, calls: int) -> None:
        if self._limit.rate:
            last = first + timedelta(seconds=(calls - 1) * self._limit.spacing)
            which = {"name": self._limit.name}
            self._connection.execute(
                *runs.updating(self._db.tables.limits, {"last_at": last}, which)
            )

    def wake_next(self, *, is_moving: bool) -> None:
        """Wakes those whose turn is near. Tasks take turns, so that none starves another."""
        parked = self._parked_by_task()
        most = self._concurrency and self._concurrency + is_moving * _MOST_WOKEN // 2
        counts = collections.Counter(each.task for each in self._entries)
        woken = []
        while parked:
            task = min(parked, key=lambda each: (counts[each], parked[each][0].seq))
            # Other tasks may keep the waitlist full by themselves, so each gets at least one row.
            if most and len(self._entries) >= most and (counts[task] or not is_moving):
                break
            room = (
                (timing.PERMITS_WOKEN, _MOST_WOKEN)
                if counts[task]
                else (timing.PERMIT_PATIENCE, _MOST_THREADS)
            )
            if not self._has_room(self._entries, *room):
                break
            woken.append(entry := parked[task].pop(0))
            self._entries.append(entry._replace(state="woken"))
            counts[task] += 1
            parked = {task: rows for task, rows in parked.items() if rows}
        if woken:
            self._wake(woken)

    @property
    def _concurrency(self) -> int | None:
        """Where there is one writer, calls are made one at a time anyway."""
        return None if self._db.one_writer else self._limit.concurrency

    def _has_room(self, entries: list[Entry], seconds: float, most: int) -> bool:
        unreserved = sum(each.state != "calling" for each in entries)
        wait = (self.free_at - self._now).total_seconds() + unreserved * self._limit.spacing
        reserved = sum(each.state == "calling" and each.at > self._now for each in entries)
        return wait <= seconds and unreserved + reserved < most

    def _parked(self, most: int, task: str, *, is_past: bool = False) -> list[Entry]:
        given = {"name": self._limit.name, "task": task, "most": most}
        return [Entry(*row) for row in self._connection.execute(_parked(self._db, is_past), given)]

    def _parked_by_task(self) -> dict[str, list[Entry]]:
        """The first few of each task, at a cost that does not grow with the waitlist."""
        found, task = {}, ""
        while rows := self._parked(_MOST_WOKEN, task, is_past=True):
            task = rows[0].task
            found[task] = [each for each in rows if each.task == task]
        return found

    def _wake(self, entries: list[Entry]) -> None:
        db, table, its_runs = self._db, self._db.tables.permits, self._db.tables.runs
        waking = table.update().where(table.c.seq.in_([each.seq for each in entries]))
        self._connection.execute(waking.values(state="woken", at=self._now))
        query = select(*its_runs.c["workflow", "kind", "priority"])
        found = self._connection.execute(
            query.where(its_runs.c.id.in_({e.run_id for e in entries}))
        )
        outbox.add(db, self._connection, [outbox.row(*each) for each in found])


def ask(
    db: Database,
    connection: Connection,
    asker: Asker,
    calls: Mapping[Limit, int],
    now: datetime,
    is_patient: bool,
) -> tuple[State, datetime]:
    """Takes what `calls` needs of every limit, or nothing. Gives the time of the first call.

    While its thread waits at one limit, it keeps its places at those that it has passed.
    """
    waitlists = {each: Waitlist(db, connection, each, now) for each in _in_order(calls)}
    mine = {e.name: e for e in of_run(db, connection, asker.run.id) if e.holder == asker.holder}
    first = max(waitlist.free_at for waitlist in waitlists.values())
    state: State = "calling"
    needed: list[Limit] = []
    for limit, waitlist in waitlists.items():
        state = waitlist.state_for(asker, mine.get(limit.name), is_patient)
        needed = [limit] if state == "parked" else [*needed, limit]
        if state != "calling":
            break
    table = db.tables.permits
    columns = {"state": state, "worker": None if state == "parked" else asker.worker, "at": first}
    for limit in needed:
        if state == "calling":
            waitlists[limit].reserve(first, calls[limit])
        if entry := mine.pop(limit.name, None):
            connection.execute(*runs.updating(table, columns, {"seq": entry.seq}))
        else:
            whose = {"holder": asker.holder, "run_id": asker.run.id, "task": asker.run.task}
            connection.execute(_insert(db), {"name": limit.name, **whose, **columns})
    remove(db, connection, mine.values())
    return state, first


def give_back(
    db: Database, connection: Connection, asker: Asker, limits: Iterable[Limit], now: datetime
) -> None:
    """Frees the asker's places, and wakes those that are next."""
    limits = _in_order(limits)
    for limit in limits:  # Limits are locked before the rows of their waitlists, as in `ask`.
        connection.execute(_lock(db), {"name": limit.name})
    connection.execute(_leave(db), {"its_run": asker.run.id, "its_worker": asker.worker})
    for limit in limits:
        if has_parked(db, connection, limit):
            Waitlist(db, connection, limit, now).wake_next(is_moving=True)


def place(db: Database, connection: Connection, asker: Asker, limits: Iterable[Limit]) -> int:
    """How many calls must end before there is room for an asker that is waiting."""
    most = 0
    for limit in limits:
        entries = present(db, connection, limit.name)
        mine = next((each for each in entries if each.worker == asker.worker), None)
        if mine and limit.concurrency:
            most = max(most, _ahead(entries, mine) + 1 - limit.concurrency)
    return most


def _ahead(entries: Iterable[Entry], mine: Entry | None) -> int:
    return sum(each.state == "calling" or not mine or each.seq < mine.seq for each in entries)


def present(db: Database, connection: Connection, name: str) -> list[Entry]:
    """The rows of a limit that are not parked."""
    return [Entry(*each) for each in connection.execute(_present(db), {"name": name})]


def has_parked(db: Database, connection: Connection, limit: Limit) -> bool:
    given = {"name": limit.name, "task": "", "most": 1}
    return connection.execute(_parked(db, True), given).first() is not None


def of_run(db: Database, connection: Connection, run_id: str) -> list[Entry]:
    return [Entry(*each) for each in connection.execute(_of_run(db), {"id": run_id})]


def awaited(db: Database, connection: Connection, run_id: str, now: datetime) -> str | None:
    """The name of the limit for which some call of the run waits."""
    waiting = (e for e in of_run(db, connection, run_id) if e.state != "calling" or e.at > now)
    return next((each.name for each in waiting), None)


def parked_until(
    db: Database, connection: Connection, run_id: str, limits: Mapping[str, Limit]
) -> datetime | None:
    """For a run whose calls are all parked, the time before which the rate lets none begin."""
    entries, table = of_run(db, connection, run_id), db.tables.limits
    if not entries or any(e.state != "parked" or e.name not in limits for e in entries):
        return None
    last = connection.scalar(select(table.c.last_at).filter_by(name=entries[0].name))
    return _next_time(limits[entries[0].name], last)


def counts(db: Database, connection: Connection, name: str, now: datetime) -> tuple[int, int]:
    """How many are calling, and how many wait."""
    table = db.tables.permits
    calling = func.count().filter(table.c.state == "calling", table.c.at <= now)
    found = connection.execute(select(calling, func.count()).where(table.c.name == name)).one()
    return found[0], found[1] - found[0]


def remove(db: Database, connection: Connection, entries: Collection[Entry]) -> None:
    """It leaves a row that has changed since it was read."""
    for each in entries:
        as_read = {"seq": each.seq, "state": each.state, "worker": each.worker}
        connection.execute(db.tables.permits.delete().filter_by(**as_read))


def has_not_come(entry: Entry, now: datetime) -> bool:
    return entry.state == "woken" and now - entry.at > timing.PERMIT_NO_SHOW


def remove_stopped(db: Database, connection: Connection, name: str) -> None:
    """Drops the runs that have ended or are paused, once one of them has been woken in vain."""
    table, its_run = db.tables.permits, db.tables.runs
    goes_on = exists().where(
        its_run.c.id == table.c.run_id, its_run.c.finished_at.is_(None), ~holds.is_stopped(db)
    )
    stopped = table.delete().where(table.c.name == name, ~goes_on.correlate(table))
    if connection.execute(stopped.where(table.c.state == "woken")).rowcount:
        connection.execute(stopped.where(table.c.state == "parked"))


def _in_order(limits: Iterable[Limit]) -> list[Limit]:
    return sorted(limits, key=lambda each: each.name)


def _next_time(limit: Limit, last: datetime | None) -> datetime | None:
    return last + timedelta(seconds=limit.spacing) if last and limit.rate else None


def _rows(db: Database) -> Any:
    return select(*db.tables.permits.c[Entry._fields])


@per_database
def _lock(db: Database) -> Executable:
    limits = db.tables.limits
    return select(limits.c.last_at).where(limits.c.name == bindparam("name")).with_for_update()


@per_database
def _present(db: Database) -> Any:
    table = db.tables.permits
    states = table.c.state.in_(["calling", "waiting", "woken"])
    return _rows(db).where(table.c.name == bindparam("name"), states)


@per_database
def _parked(db: Database, is_past: bool) -> Any:
    """The parked rows of one task, or of those past it."""
    table, task = db.tables.permits, bindparam("task", type_=Text)
    query = _rows(db).where(table.c.name == bindparam("name"), table.c.state == "parked")
    query = query.where(table.c.task > task if is_past else table.c.task == task)
    return query.order_by(table.c.task, table.c.seq).limit(bindparam("most"))


@per_database
def _of_run(db: Database) -> Any:
    return _rows(db).where(db.tables.permits.c.run_id == bindparam("id"))


@per_database
def _insert(db: Database) -> Executable:
    return db.tables.permits.insert().inline()


@per_database
def _leave(db: Database) -> Executable:
    table = db.tables.permits
    mine = table.c.run_id == bindparam("its_run"), table.c.worker == bindparam("its_worker")
    return table.delete().where(*mine)
