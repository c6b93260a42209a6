"""Which runs need a person. A count and the list that it opens use the same condition."""

import itertools
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, case, exists, func, select, text

from corral.db.database import Database
from corral.model.waits import THROTTLE_FAILED
from corral.store import approvals, holds, overview
from corral.store.searches import Search
from corral.store.undo import UNDO

LATEST = 10_000
"""Runs that have ended are counted among the latest so many of their status."""
_THROTTLE = '{"kind":"throttle"'
_THAT_FAILED = f'"detail":"{THROTTLE_FAILED}'


def _through_an_index(db: Database, *conditions: Any) -> ColumnElement[bool]:
    """The subquery keeps a list's order from making the planner read all runs by `seq`."""
    runs = db.tables.runs
    return runs.c.seq.in_(select(runs.c.seq).where(*conditions).correlate(None))


def holding(db: Database) -> ColumnElement[bool]:
    """Failed jobs that hold their line, unless someone has paused it."""
    is_failed = text("status || '' = 'failed'")  # The `|| ''` keeps the planner on the heads.
    return _through_an_index(db, text("stage = 'head'"), is_failed, ~holds.is_paused(db))


def unanswered(db: Database) -> ColumnElement[bool]:
    """Flows that await a message."""
    return _through_an_index(db, text("stage = 'head'"), db.tables.runs.c.awaits.is_not(None))


def unapproved(db: Database) -> ColumnElement[bool]:
    """Requests that wait for approval."""
    return _through_an_index(db, approvals.is_waiting(db.tables.runs))


def stuck(db: Database) -> ColumnElement[bool]:
    """Runs that have stored that they wait for other code or another worker."""
    return _waiting(db, ~_is_throttled(db))


def throttled(db: Database) -> ColumnElement[bool]:
    """Runs that a throttle holds on purpose. One whose throttle raises is stuck."""
    return _waiting(db, _is_throttled(db))


def _waiting(db: Database, why: ColumnElement[bool]) -> ColumnElement[bool]:
    runs = db.tables.runs
    is_live = and_(runs.c.stage.concat("").is_not(None), runs.c.endless.is_(None))
    return _through_an_index(db, runs.c.wait.is_not(None), is_live, why, ~holds.is_paused(db))


def _is_throttled(db: Database) -> ColumnElement[bool]:
    wait = db.tables.runs.c.wait
    return and_(wait.startswith(_THROTTLE), ~wait.contains(_THAT_FAILED))


def unsettled(db: Database) -> ColumnElement[bool]:
    """Leaves out dry runs, jobs that hold their line, and runs that an undo has followed.

    An undo is followed by a later undo of the same run.
    """
    runs, later = db.tables.runs, db.tables.runs.alias()
    has_begun = later.c.started_at.is_not(None)  # A request for one may never be approved.
    is_undo = later.c.task == UNDO, later.c.queue.is_(None), ~overview.is_dry(later), has_begun
    undone = select(later.c.parent).where(*is_undo, later.c.parent.is_not(None))
    again = exists().where(*is_undo, later.c.parent == runs.c.parent, later.c.seq > runs.c.seq)
    is_last = case((runs.c.task == UNDO, ~again.correlate(runs)), else_=True)
    return and_(runs.c.stage.is_(None), ~overview.is_dry(runs), runs.c.id.not_in(undone), is_last)


@dataclass(frozen=True)
class Group:
    """Runs of one task, or the undos of one run."""

    task: str
    undone: str | None
    count: int
    first: int
    last: int
    """The `seq` of the oldest and of the newest."""


def groups(db: Database, connection: Connection, which: Search, floor: int = 0) -> list[Group]:
    """The runs that match and are newer than `floor`, with the newest group first."""
    runs = db.tables.runs
    undone = case((runs.c.task == UNDO, runs.c.parent)).label("undone")
    query = select(runs.c.task, undone, runs.c.seq).where(*which.conditions(db, connection))
    some = (query.where(runs.c.seq > floor) if floor else query).subquery()
    sums = func.count(), func.min(some.c.seq), func.max(some.c.seq)
    found = connection.execute(select(*some.c["task", "undone"], *sums).group_by("task", "undone"))
    return sorted(itertools.starmap(Group, found), key=lambda each: -each.last)


def floor(
    db: Database, connection: Connection, status: str, since: datetime | None
) -> tuple[int, bool]:
    """The `seq` of the newest run in `status` that is not counted, and whether it would count."""
    runs = db.tables.runs
    query = select(runs.c.seq).where(runs.c.status == status).order_by(runs.c.seq.desc())
    if not (seq := connection.scalar(query.offset(LATEST).limit(1))):
        return 0, False
    ended = connection.scalar(select(runs.c.finished_at).where(runs.c.seq == seq))
    return seq, not (since and ended and ended < since)
