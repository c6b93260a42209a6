"""Holds, which keep handlers from beginning. A pause is one.

A hold is a row of its own, so that setting it never conflicts with a handler's commit.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Text,
    bindparam,
    exists,
    func,
    literal_column,
    or_,
    select,
)

from corral.db.caching import per_database
from corral.db.database import Database
from corral.model.rows import RunRow

LINE = "line "
QUEUE = "queue "
SCHEDULE = "schedule "
"""Holds and events name their target by a run's id, or by one of these prefixes and a name."""
PAUSED = "paused"
FAILING = "failing"
"""A bulk run is past its `max_failures`, and ends once its calls under way have."""


class Hold(NamedTuple):
    target: str
    detail: str | None


def in_queue(queue: str, line: str | None) -> str:
    """The target for one line, or without one, for the whole queue."""
    return LINE + line if line else QUEUE + queue


def _targets(run_id: Any, workflow: Any, queue: Any) -> list[ColumnElement[str]]:
    """The one rule for which holds stop a run: its own, its line's and its queue's."""
    line, whole, none = (literal_column(f"'{each}'", Text) for each in (LINE, QUEUE, ""))
    return [run_id, line.concat(workflow), whole.concat(func.coalesce(queue, none))]


def is_held(db: Database) -> ColumnElement[bool]:
    """A condition on a few rows of the table of runs. It looks up the holds of each."""
    runs = db.tables.runs
    targets = _targets(runs.c.id, runs.c.workflow, runs.c.queue)
    return exists().where(db.tables.holds.c.target.in_(targets)).correlate(runs)


def is_paused(db: Database) -> ColumnElement[bool]:
    """A condition on many rows of the table of runs. It reads the pauses once for them all."""
    runs = db.tables.runs
    paused = select(db.tables.holds.c.target).filter_by(reason=PAUSED)
    return or_(*(each.in_(paused) for each in _targets(runs.c.id, runs.c.workflow, runs.c.queue)))


def on_given_run(db: Database) -> ColumnElement[bool]:
    """A condition on holds, which takes the parameters that `parameters` gives."""
    given = (bindparam(name, type_=Text) for name in ("run", "workflow", "queue"))
    return db.tables.holds.c.target.in_(_targets(*given))


def parameters(run: RunRow) -> dict[str, str | None]:
    return {"run": run.id, "workflow": run.workflow, "queue": run.queue}


@per_database
def _of_run(db: Database) -> Executable:
    return select(db.tables.holds).where(on_given_run(db))


def of(db: Database, connection: Connection, run: RunRow) -> dict[str, Hold]:
    """The holds that stop `run`, by their reason."""
    found = connection.execute(_of_run(db), parameters(run))
    return {each.reason: Hold(each.target, each.detail) for each in found}


def paused_among(db: Database, connection: Connection, targets: list[str]) -> set[str]:
    target = db.tables.holds.c.target
    query = select(target).filter_by(reason=PAUSED).where(target.in_(targets))
    return set(connection.scalars(query))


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
