"""Holds, which keep handlers from beginning. A pause is one.

A hold is a row of its own, so that setting it never conflicts with a handler's commit.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Exists,
    Select,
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
from corral.model import naming
from corral.model.rows import RunRow

LINE = "line "
QUEUE = "queue "
SCHEDULE = "schedule "
"""Holds and events name their target by a run's id, or by one of these prefixes and a name."""
PAUSED = "paused"
FAILING = "failing"
"""A bulk run is past its `max_failures`, and ends once its calls under way have."""
PRIORITY = "priority"
"""It stops only the present claim. priorities.py explains it."""

_NAMING = ("id", "workflow", "queue", "tenant")


class Hold(NamedTuple):
    target: str
    detail: str | None


def in_queue(queue: str, key: str | None, tenant: str | None) -> str:
    """The target for one line, or with no key, for the whole queue. `tenant` is as in a run's row.

    With no tenant, a whole queue's target stands for the lines of all tenants.
    """
    if key is not None:
        return LINE + naming.of_line(queue, key, tenant)
    return f"{QUEUE}{queue}/{tenant}" if tenant else QUEUE + queue


def lifted_by_resume(queue: str, key: str | None, tenant: str | None) -> set[str]:
    """The target that `in_queue` gives, and those of the lines that the same resume stands for.

    One is the undivided line. The other is the one line of a queue with no key, which has a pause
    of its own after a pause or a terminate in Temporal's UI.
    """
    lines = (naming.of_line(queue, key, whose) for whose in (tenant, None))
    return {in_queue(queue, key, tenant), *(LINE + line for line in lines)}


def resume_flags(hold: Hold, job: RunRow) -> list[str]:
    """The options with which `corral resume` lifts a pause of the job's line or queue."""
    is_line = hold.target.startswith(LINE)
    flags = ["--queue", job.queue or ""] + [f"--key={job.key}"] * (is_line and job.key is not None)
    is_tenants = naming.tenant_of(hold.target) if is_line else "/" in hold.target
    return flags + [f"--tenant={job.tenant}"] * bool(is_tenants)


def of_line(workflow: ColumnElement[Any]) -> ColumnElement[str]:
    return _text(LINE).concat(workflow)


def _text(constant: str) -> ColumnElement[str]:
    return literal_column(f"'{constant}'", Text)


def _targets(run_id: Any, workflow: Any, queue: Any, tenant: Any) -> list[ColumnElement[str]]:
    """The one rule for which holds stop a run: its own, its line's and its queue's."""
    whole = _text(QUEUE).concat(func.coalesce(queue, _text("")))
    tenants = whole.concat(_text("/")).concat(func.coalesce(tenant, _text("")))
    return [run_id, of_line(workflow), whole, tenants]


def is_held(db: Database) -> Exists:
    """A condition on a few rows of the table of runs. It looks up the holds of each."""
    runs = db.tables.runs
    return exists().where(db.tables.holds.c.target.in_(_targets(*runs.c[_NAMING]))).correlate(runs)


def is_stopped(db: Database) -> ColumnElement[bool]:
    """As `is_held`, but only for holds that a new claim does not lift."""
    return is_held(db).where(db.tables.holds.c.reason != _text(PRIORITY))


def is_paused(db: Database, despite: str | None = None) -> ColumnElement[bool]:
    """A condition on many rows of the table of runs. It reads the pauses once for them all.

    It overlooks the pauses whose detail is like the pattern `despite`.
    """
    table = db.tables.holds
    paused = select(table.c.target).filter_by(reason=PAUSED)
    if despite:
        paused = paused.where(func.coalesce(table.c.detail, _text("")).not_like(despite))
    return is_target_in(db, paused)


def is_target_in(db: Database, targets: Select[Any]) -> ColumnElement[bool]:
    """A condition on runs: whether a hold on any of `targets` would stop the run."""
    return or_(*(each.in_(targets) for each in _targets(*db.tables.runs.c[_NAMING])))


def on_given_run(db: Database) -> ColumnElement[bool]:
    """A condition on holds, which takes the parameters that `parameters` gives."""
    given = (bindparam(f"its_{name}", type_=Text) for name in _NAMING)
    return db.tables.holds.c.target.in_(_targets(*given))


def parameters(run: RunRow) -> dict[str, str | None]:
    return {f"its_{name}": getattr(run, name) for name in _NAMING}


@per_database
def _of_run(db: Database) -> Executable:
    return select(db.tables.holds).where(on_given_run(db))


def of(db: Database, connection: Connection, run: RunRow) -> dict[str, Hold]:
    """The holds that stop `run`, by their reason."""
    found = connection.execute(_of_run(db), parameters(run))
    return {each.reason: Hold(each.target, each.detail) for each in found}


def stop(db: Database, connection: Connection, run: RunRow) -> bool:
    """As `is_stopped`, for one run."""
    return bool(of(db, connection, run).keys() - {PRIORITY})


def paused_among(db: Database, connection: Connection, targets: list[str]) -> set[str]:
    target = db.tables.holds.c.target
    query = select(target).filter_by(reason=PAUSED).where(target.in_(targets))
    return set(connection.scalars(query))


def count_of_tenants(db: Database, connection: Connection, queue: str, key: str | None) -> int:
    """How many tenants have a pause of their own on the line of `key`, or on the whole queue."""
    target = db.tables.holds.c.target
    before = f"{QUEUE if key is None else LINE}{queue}/"
    after = naming.of_line(queue, key).removeprefix(queue)
    query = select(func.count()).where(target.startswith(before, autoescape=True))
    query = query.where(target.endswith(after, autoescape=True), db.tables.holds.c.reason == PAUSED)
    return connection.execute(query).scalar_one()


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
