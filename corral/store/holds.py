"""Holds, which keep handlers from beginning. A pause is one.

A hold is a row of its own, so that setting it never conflicts with a handler's commit.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Text,
    bindparam,
    exists,
    literal_column,
    select,
)

from corral.db.database import Database
from corral.model.rows import RunRow

LINE = "line "
QUEUE = "queue "
PAUSED = "paused"
FAILING = "failing"
"""A bulk run is past its `max_failures`, and ends once its calls under way have."""


class Hold(NamedTuple):
    target: str
    """A run's id, or `LINE` or `QUEUE` and then the name."""
    detail: str | None


def _covers(db: Database, run_id: Any, workflow: Any, queue: Any) -> ColumnElement[bool]:
    """The one rule for which holds stop a run: its own, its line's and its queue's."""
    line, whole = (literal_column(f"'{each}'", Text) for each in (LINE, QUEUE))
    return db.tables.holds.c.target.in_([run_id, line.concat(workflow), whole.concat(queue)])


def is_held(db: Database, reason: str | None = None) -> ColumnElement[bool]:
    """A condition on the rows of the table of runs."""
    runs, holds = db.tables.runs, db.tables.holds
    held = exists().where(_covers(db, runs.c.id, runs.c.workflow, runs.c.queue)).correlate(runs)
    return held.where(holds.c.reason == reason) if reason else held


def is_paused(db: Database) -> ColumnElement[bool]:
    return is_held(db, PAUSED)


def on_given_run(db: Database) -> ColumnElement[bool]:
    """A condition on holds, which takes the parameters that `parameters` gives."""
    return _covers(db, *(bindparam(name, type_=Text) for name in ("run", "workflow", "queue")))


def parameters(run: RunRow) -> dict[str, str | None]:
    return {"run": run.id, "workflow": run.workflow, "queue": run.queue}


@functools.cache
def _of_run(db: Database) -> Executable:
    return select(db.tables.holds).where(on_given_run(db))


def of(db: Database, connection: Connection, run: RunRow) -> dict[str, Hold]:
    """The holds that stop `run`, by their reason."""
    found = connection.execute(_of_run(db), parameters(run))
    return {each.reason: Hold(each.target, each.detail) for each in found}


def add(
    db: Database,
    connection: Connection,
    target: str,
    reason: str = PAUSED,
    detail: str | None = None,
) -> None:
    insert = db.insert(db.tables.holds, unless=["target", "reason"])
    connection.execute(insert, {"target": target, "reason": reason, "detail": detail})


def lift(db: Database, connection: Connection, target: str, reason: str | None = PAUSED) -> None:
    """Without a `reason`, it lifts every hold on `target`."""
    which = {"target": target} | ({"reason": reason} if reason else {})
    connection.execute(db.tables.holds.delete().filter_by(**which))
