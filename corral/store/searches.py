"""Finds runs for a person: by a filter, by due time, or by name."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, and_, func, or_, select, text

from corral.db.database import Database
from corral.model import naming
from corral.model.info import RunInfo, Status
from corral.model.kinds import CALLED_IN_SEQUENCE
from corral.model.rows import RunRow
from corral.model.schedules import CHAIN_PREFIX
from corral.model.text import digest
from corral.store import holds, reading
from corral.store.grips import Grip
from corral.store.runs import fetch
from corral.store.tenant_view import owned_by

WINDOW = 100_000
"""The most runs that one page of a search reads, where no index has the answer."""
_SLOW_IN_A_SET = 20
_FURTHEST = 10_000

Span = tuple[int, int]
"""The first and the last of a range of runs, by `seq`."""


@dataclass
class Search:
    statuses: Sequence[Status] = ()
    tasks: Sequence[str] = ()
    queue: str | None = None
    key: str | None = None
    tenant: str | None = None
    due_after: datetime | None = None
    due_before: datetime | None = None
    finished_after: datetime | None = None
    finished_before: datetime | None = None
    only: Callable[[Database, Connection], ColumnElement[bool]] | None = None
    """Gives a further condition. Unless there are `statuses`, an index must find its runs."""
    schedule: str | None = None
    ancestor: str | None = None
    parent: str | None = None
    other_than: Sequence[str] = ()
    """Tasks to leave out."""
    outside_queues: bool = False
    """None of `tasks` belongs to a queue. Only such runs are indexed by task."""
    held_alone: bool = False
    """Only runs with a pause of their own."""
    line: str | None = None
    """The name of the jobs' workflow."""
    claimed: bool = False
    can_stop: bool = False
    """Only runs that a cancel of many would end: live ones, and failed jobs that hold a line."""
    grip: Grip | None = None
    despite: str | None = None
    """A pause whose detail is like this pattern keeps no run from counting as pending."""

    def conditions(self, db: Database, connection: Connection) -> list[ColumnElement[bool]]:
        runs = db.tables.runs
        is_tick = runs.c.task.startswith(CHAIN_PREFIX)
        found: list[ColumnElement[bool]] = [runs.c.task.in_(self.tasks) if self.tasks else ~is_tick]
        if self.grip:  # It has been matched already, and may have a schedule's ticks.
            found = [self.grip.has(db), *found[: bool(self.tasks)]]
        if self.statuses:
            found.append(_has_status(db, connection, self.statuses, self.despite))
        if self.schedule is not None:
            found.append(runs.c.schedule == self.schedule)
        if self.queue is not None:
            found.append(runs.c.queue == self.queue)
        if self.key is not None:
            found.append(runs.c.key_digest == digest(self.key))
        if self.tenant is not None:
            found.append(owned_by(runs, self.tenant))
        if self.due_after:
            found.append(runs.c.scheduled_at >= self.due_after)
        if self.due_before:
            found.append(runs.c.scheduled_at < self.due_before)
        found += _ends(db, self)
        if self.only:
            found.append(self.only(db, connection))
        if self.ancestor:
            family = select(runs.c.id).where(runs.c.parent == self.ancestor).cte(recursive=True)
            family = family.union_all(select(runs.c.id).where(runs.c.parent == family.c.id))
            found.append(runs.c.id.in_(select(family.c.id)))
        if self.parent:
            found.append(runs.c.parent == self.parent)
        if self.other_than:
            found.append(runs.c.task.not_in(self.other_than))
        if self.outside_queues:
            found.append(runs.c.queue.is_(None))
        if self.held_alone:
            paused = select(db.tables.holds.c.target).filter_by(reason=holds.PAUSED)
            found.append(runs.c.id.in_(paused))
        if self.line:
            found.append(runs.c.workflow == self.line)
        if self.claimed:
            found.append(runs.c.owner.is_not(None))
        if self.can_stop:  # A request that waits for approval is pending with no stage.
            is_live = or_(runs.c.stage.is_not(None), runs.c.status == "pending")
            found += [is_live, runs.c.ending.is_(None)]
        return found


def _ends(db: Database, which: Search) -> list[ColumnElement[bool]]:
    at, found = db.tables.runs.c.finished_at, []
    if which.finished_after:
        found.append(at >= which.finished_after)
    if which.finished_before:
        found.append(at < which.finished_before)
    return found


def _by_their_end(db: Database, connection: Connection, which: Search) -> list[ColumnElement[bool]]:
    """A condition that finds runs in the index of ends, if few enough ended in the filter's time.

    Such runs may have been started at any time, so they could lie beyond a page's window.
    """
    runs = db.tables.runs
    if not (ends := _ends(db, which)):
        return []
    ended = select(runs.c.seq).where(*ends).correlate(None)
    if connection.scalar(ended.order_by(runs.c.finished_at).offset(WINDOW).limit(1)):
        return []
    return [runs.c.seq.in_(ended)]


def _has_status(
    db: Database, connection: Connection, statuses: Sequence[Status], despite: str | None
) -> Any:
    """`paused` is never stored. It is a live run with a pause on it, its line or its queue."""
    stored = db.tables.runs.c.status
    if {Status.PENDING, Status.CALCULATING, Status.PAUSED} <= set(statuses):
        # Paused or not, they match, so no run's pause need be looked up.
        return stored.in_([each.value for each in statuses if each is not Status.PAUSED])
    any_hold = connection.scalar(select(db.tables.holds.c.target).limit(1))

    def has(status: Status) -> ColumnElement[bool]:
        if status.final or any_hold is None:
            return stored == status.value
        if status is Status.PAUSED:
            return and_(stored.in_(("pending", "calculating")), holds.is_paused(db))
        return and_(stored == status.value, ~holds.is_paused(db, despite))

    return or_(*map(has, statuses))


def listed(
    db: Database,
    connection: Connection,
    which: Search,
    now: datetime,
    most: int,
    before: int | None = None,
) -> list[RunInfo]:
    """The newest runs that match. Unlike `newest`, it reads as far back as it must."""
    runs = db.tables.runs
    query = select(runs).where(*which.conditions(db, connection))
    if before is not None:
        query = query.where(runs.c.seq < before)
    found = fetch(connection, query.order_by(runs.c.seq.desc()).limit(most))
    return reading.infos(db, connection, found, now)


def has_tenants(db: Database, connection: Connection) -> bool:
    runs = db.tables.runs
    query = select(runs.c.seq).where(runs.c.tenant > "", runs.c.context.is_not(None))
    return connection.scalar(query.limit(1)) is not None


def last(db: Database, connection: Connection) -> int:
    return connection.scalar(select(func.max(db.tables.runs.c.seq))) or 0


def newest(
    db: Database, connection: Connection, which: Search, most: int, before: int | None
) -> tuple[list[RunRow], int | None]:
    """A page of runs, and the `before` of the next page if there may be one."""
    runs, end = db.tables.runs, before or last(db, connection) + 1
    indexed = _by_their_end(db, connection, which)
    floor = 0 if indexed else _floor(db, connection, which, end)
    query = select(runs).where(
        runs.c.seq.between(floor, end - 1), *indexed, *which.conditions(db, connection)
    )
    found = fetch(connection, query.order_by(runs.c.seq.desc()).limit(most + 1))
    return found[:most], found[most - 1].seq if len(found) > most else floor or None


def _floor(db: Database, connection: Connection, which: Search, end: int) -> int:
    """The `seq` of the oldest run that this page may read, or 0 for all."""
    if which.key is not None or any(
        (which.parent, which.schedule, which.outside_queues, which.held_alone)
    ):
        return 0
    if which.only and not which.statuses:
        return 0
    runs = db.tables.runs
    older = select(runs.c.seq).where(runs.c.seq < end).order_by(runs.c.seq.desc())
    stored = {Status.PENDING if each is Status.PAUSED else each for each in which.statuses}
    candidates = [older.where(runs.c.status == each.value) for each in stored] or [older]
    return max(connection.scalar(each.offset(WINDOW).limit(1)) or 0 for each in candidates)


def soonest(
    db: Database, connection: Connection, which: Search, most: int, skipped: int | None
) -> tuple[list[RunRow], int | None]:
    """A page of the runs that wait for a time, and how many to skip for the next page."""
    runs, start = db.tables.runs, min(skipped or 0, _FURTHEST)
    query = select(runs).where(*which.conditions(db, connection)).limit(start + most + 1)
    later = query.where(text("stage = 'later'")).order_by(runs.c.joins_at, runs.c.seq)
    if which.due_after:
        later = later.where(runs.c.joins_at >= which.due_after)
    begun = query.where(text("stage = 'head'"), runs.c.finished_at.is_(None))
    found = fetch(connection, later) + fetch(connection, begun.order_by("scheduled_at", "seq"))
    found.sort(key=lambda run: (run.scheduled_at, run.seq))
    has_more = start + most < min(len(found), _FURTHEST)
    return found[start : start + most], start + most if has_more else None


def counts(db: Database, connection: Connection, which: Search, span: Span) -> dict[str, int]:
    """How many runs match, by task."""
    runs = db.tables.runs
    query = select(runs.c.task, func.count()).where(runs.c.seq.between(*span))
    found = connection.execute(query.where(*which.conditions(db, connection)).group_by("task"))
    return dict(sorted((task, count) for task, count in found))


def live_ids(db: Database, connection: Connection, which: Search, span: Span) -> Select[Any]:
    """A query for the runs that match and are live, or that a cancel's filter `can_stop`."""
    runs = db.tables.runs
    query = select(runs.c.id).where(runs.c.seq.between(*span), *which.conditions(db, connection))
    is_live = () if which.can_stop else (runs.c.stage.is_not(None), runs.c.finished_at.is_(None))
    return query.where(*is_live).order_by(runs.c.seq)


def sets(
    db: Database, which: Search, descending: bool, span: Span, most: int
) -> Iterator[tuple[dict[str, str], Span]]:
    """Sets of the runs that match, as each one's task by its id, and the span that is left then.

    A set has few flows and bulk runs, which take long. No transaction is held between sets.
    """
    runs, (low, high) = db.tables.runs, span
    query = select(*runs.c["seq", "id", "task", "kind"]).limit(most)
    query = query.order_by(runs.c.seq.desc() if descending else runs.c.seq)
    while True:
        with db.read() as connection:
            left = query.where(runs.c.seq.between(low, high), *which.conditions(db, connection))
            if not (page := connection.execute(left).all()):
                return
        found, slow = {}, 0
        for run in page:
            found[run.id], slow = run.task, slow + (run.kind not in CALLED_IN_SEQUENCE)
            if slow == _SLOW_IN_A_SET or run is page[-1]:
                low, high = (low, run.seq - 1) if descending else (run.seq + 1, high)
                yield found, (low, high)
                found, slow = {}, 0


def with_ids(db: Database, connection: Connection, ids: Sequence[str]) -> list[RunRow]:
    runs = db.tables.runs
    return fetch(connection, select(runs).where(runs.c.id.in_(ids)).order_by(runs.c.seq))


def with_seqs(db: Database, connection: Connection, seqs: Sequence[int]) -> list[RunRow]:
    runs = db.tables.runs
    return fetch(connection, select(runs).where(runs.c.seq.in_(seqs)))


def beginning_with(db: Database, connection: Connection, start: str, most: int) -> list[RunRow]:
    runs = db.tables.runs
    query = (
        select(runs).where(runs.c.id.between(start, f"{start}z")).order_by(runs.c.id).limit(most)
    )
    return [run for run in fetch(connection, query) if run.id.startswith(start)]


def of_line(db: Database, connection: Connection, line: str) -> RunRow | None:
    """The job that a line is on, or else its newest."""
    runs, (queue, _, key) = db.tables.runs, naming.undivided(line).partition("/")
    head = select(runs).where(runs.c.workflow == line, text("stage = 'head'"))
    jobs = select(runs).where(runs.c.queue == queue).order_by(runs.c.seq.desc()).limit(1)
    jobs = jobs.filter_by(key_digest=key.rpartition("~")[2] or None, workflow=line)
    return next(iter(fetch(connection, head) or fetch(connection, jobs)), None)
