"""Counts the pending runs by task, and by what they wait for. This is the one rule for "overdue".

A run is due if only a worker is missing for it to go on, or for the jobs ahead of it in its line.
It is overdue once it has been due for `timing.OVERDUE`.
"""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple, get_args

from sqlalchemy import ColumnElement, Connection, Select, case, func, or_, select, text

from corral.db.caching import per_database
from corral.db.database import Database
from corral.model import timing
from corral.model.queues import Queues
from corral.store import holds, lines

State = Literal["due", "later", "debounce", "limit", "awaiting", "paused", "held"]
"""`later` waits for its time or its next attempt, `awaiting` for a message or another run, and
`held` for a failed job. A job behind one that waits has that job's state."""
STATES: tuple[State, ...] = get_args(State)

_Rule = tuple[ColumnElement[bool], State]


class Count(NamedTuple):
    task: str
    state: State
    runs: int
    overdue: int
    seconds: float
    """For how long the oldest has been due. It is 0 in the other states."""
    first_overdue: int | None
    """The `seq` of the overdue run that was started first."""


def counts(db: Database, connection: Connection, now: datetime, queues: Queues) -> list[Count]:
    """It reads the pending runs, and no run that has ended."""
    rules = _rules(db, connection, now, queues)
    found = _counts_by(db, connection, now, rules)
    # No index finds the debounced jobs, so their lines are looked for only if it can matter.
    may_matter = {"debounce", "due"} <= {each.state for each in found}
    if may_matter and (more := _behind_a_debounce(db, connection, now, queues)):
        return _counts_by(db, connection, now, rules + more)
    return found


def is_overdue(
    db: Database, connection: Connection, now: datetime, queues: Queues
) -> ColumnElement[bool]:
    """A condition for the runs that `counts` gives as overdue."""
    rules = _rules(db, connection, now, queues)
    debouncing = select(db.tables.runs.c.seq).where(_is_pending(db), rules[-1][0])
    if connection.scalar(debouncing.limit(1)):
        rules += _behind_a_debounce(db, connection, now, queues)
    is_late = _due_at(db) < now - timing.OVERDUE
    return _is_pending(db) & is_late & (case(*rules, else_="due") == "due")


def _due_at(db: Database) -> ColumnElement[datetime]:
    return func.coalesce(db.tables.runs.c.debounce_until, db.tables.runs.c.scheduled_at)


def _rules(db: Database, connection: Connection, now: datetime, queues: Queues) -> list[_Rule]:
    """The last is that for a job's own debounce."""
    runs, held = db.tables.runs, db.tables.holds
    is_early = (runs.c.stage != "ready") & (runs.c.scheduled_at > now)
    is_awaiting = runs.c.endless.is_not(None) & or_(runs.c.endless, is_early)
    rules: list[_Rule] = [(is_awaiting, "awaiting"), (is_early, "later")]
    if paused := list(connection.scalars(select(held.c.target).filter_by(reason=holds.PAUSED))):
        rules.insert(0, (holds.is_target_in(db, _listed(db, "paused", paused)), "paused"))
    for state, workflows in _waiting(db, connection, now, queues, paused):
        if workflows:
            rules.append((runs.c.workflow.in_(_listed(db, f"{state}_lines", workflows)), state))
    return [*rules, (runs.c.debounce_until > now, "debounce")]


def _is_pending(db: Database) -> ColumnElement[bool]:
    """A merged job is served by the call of another, so it is no backlog."""
    return (db.tables.runs.c.status == "pending") & (db.tables.runs.c.stage != "merged")


def _counts_by(
    db: Database, connection: Connection, now: datetime, rules: list[_Rule]
) -> list[Count]:
    """The first rule that fits a run gives its state."""
    runs = db.tables.runs
    due_at = _due_at(db).label("due_at")
    each = select(runs.c.task, runs.c.seq, due_at, case(*rules, else_="due").label("state"))
    some = each.where(_is_pending(db)).subquery()
    late = case((some.c.due_at < now - timing.OVERDUE, some.c.seq))
    sums = func.count(), func.count(late), func.min(some.c.due_at), func.min(late)
    query = select(some.c.task, some.c.state, *sums).group_by(some.c.task, some.c.state)
    return sorted(
        Count(task, state, many, overdue, max(0.0, (now - oldest).total_seconds()), first)
        if state == "due"
        else Count(task, state, many, 0, 0.0, None)
        for task, state, many, overdue, oldest, first in connection.execute(query)
    )


def _listed(db: Database, name: str, texts: list[str]) -> Select[Any]:
    """PostgreSQL always hashes such a list. It may scan a subquery anew for each row."""
    return select(db.texts(name).c.value).params({name: json.dumps(texts)})


def _waiting(
    db: Database, connection: Connection, now: datetime, queues: Queues, paused: list[str]
) -> Iterator[tuple[State, list[str]]]:
    """The workflows whose next run waits for something other than a worker."""
    runs, permits = db.tables.runs, db.tables.permits
    # The `|| ''` keeps the planner on the index of heads.
    is_failed, is_pending = (text(f"status || '' = '{each}'") for each in ("failed", "pending"))
    heads = select(runs.c.workflow).where(text("stage = 'head'"), runs.c.queue.is_not(None))
    yield "held", list(connection.scalars(heads.where(is_failed)))
    yield "paused", _behind_a_paused_job(db, connection, now, queues, paused) if paused else []
    yield "later", list(connection.scalars(heads.where(is_pending, runs.c.scheduled_at > now)))
    limited = select(runs.c.workflow).join(permits, permits.c.run_id == runs.c.id)
    limited = limited.where(or_(permits.c.state != "calling", permits.c.at > now))
    yield "limit", list(connection.scalars(limited))


def _behind_a_paused_job(
    db: Database, connection: Connection, now: datetime, queues: Queues, paused: list[str]
) -> list[str]:
    """A job's own pause stops its line only once that job is at the front."""
    runs, other, ids = db.tables.runs, db.tables.runs.alias(), _listed(db, "paused", paused)
    query = select(runs.c.workflow).where(db.among(runs.c.id, ids), runs.c.queue.is_not(None))
    some = query.distinct().subquery()
    unpaused = select(other.c.seq).where(
        other.c.workflow == some.c.workflow, other.c.stage.is_not(None), other.c.id.not_in(ids)
    )
    first = unpaused.order_by(other.c.stage, other.c.joins_at).limit(1).scalar_subquery()
    mixed = select(some.c.workflow).where(first.is_not(None))
    fronts = lines.fronts(db, connection, connection.scalars(mixed).all(), now, queues)
    return [workflow for workflow, front in fronts.items() if front.is_held]


def _behind_a_debounce(
    db: Database, connection: Connection, now: datetime, queues: Queues
) -> list[_Rule]:
    """A rule for the lines in which other jobs wait behind a debounced one, if there are any."""
    runs = db.tables.runs
    debouncing = func.count(case((runs.c.debounce_until > now, 1)))
    query = select(runs.c.workflow).where(_is_pending(db), runs.c.queue.is_not(None))
    mixed = query.group_by(runs.c.workflow).having(debouncing.between(1, func.count() - 1))
    fronts = lines.fronts(db, connection, connection.scalars(mixed).all(), now, queues)
    found = [line for line, front in fronts.items() if (front.run.debounce_until or now) > now]
    is_behind = runs.c.workflow.in_(_listed(db, "debounce_lines", found))
    return [(is_behind, "debounce")] if found else []


@dataclass
class _Kept:
    lock: threading.Lock = field(default_factory=threading.Lock)
    counts: list[Count] = field(default_factory=list)
    until: float = 0


@per_database
def _kept(db: Database) -> _Kept:
    return _Kept()


def recent_counts(db: Database, now: datetime, queues: Queues, readers: int = 1) -> list[Count]:
    """`counts`, for callers that ask again and again. The larger the backlog, the older they are.

    `readers` is the number of processes that may be asking, and that share the database's time.
    """
    with (kept := _kept(db)).lock:
        if time.monotonic() >= kept.until:
            with db.read() as connection:
                kept.counts = counts(db, connection, now, queues)
            rest = sum(each.runs for each in kept.counts) * timing.COUNT_REST_PER_RUN * readers
            kept.until = time.monotonic() + min(rest, timing.LONGEST_COUNT_REST)
        return kept.counts
