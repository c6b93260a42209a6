"""Which run a workflow works on next. Only the jobs of a queue's line share a workflow."""

from __future__ import annotations

import json
from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    FromClause,
    Select,
    and_,
    bindparam,
    case,
    exists,
    func,
    literal_column,
    or_,
    select,
    text,
)

from corral.db.caching import per_database
from corral.db.database import Database
from corral.model import naming
from corral.model.queues import Queues
from corral.model.rows import RunRow, Stage
from corral.model.tables import Moment
from corral.store import holds


class Front(NamedTuple):
    """The run whose turn is next, though it may not be due yet."""

    run: RunRow
    is_held: bool


class Order(NamedTuple):
    """How a line's jobs are sorted. Other modules only pass it on, and cache statements by it."""

    newest_first: bool = False
    has_tenants: bool = False


def order_of(workflow: str, queues: Queues) -> Order:
    rules = queues.get(naming.group_of(workflow))
    return Order(rules.newest_first, rules.has_tenants) if rules else Order()


def ends_with(run: RunRow) -> bool:
    """Whether the run has ended and had its workflow to itself, so that no other can follow it."""
    return run.stage is None and not run.traits.shares_a_line


def _literal(value: object) -> ColumnElement[Any]:
    """With a parameter in its place, PostgreSQL would plan the statement anew each time."""
    return literal_column(repr(value))


def in_stage(runs: FromClause, workflow: ColumnElement[str], stage: Stage) -> ColumnElement[bool]:
    """A condition for one workflow's runs in one stage.

    The planner is not shown the word "later". With stale statistics, it would read the index of all
    the runs in that stage for each workflow.
    """
    hidden = select(_literal(stage)).scalar_subquery() if stage == "later" else _literal(stage)
    return and_(runs.c.workflow == workflow, runs.c.stage == hidden)


def next_runs(db: Database, order: Order) -> Select[Any]:
    """The one rule for who is next: the `seq` of the next run of each of some workflows.

    It takes the parameters that `parameters` gives. Sequence order is not commit order, so there
    is no cursor. The head goes first, and a run that was due later joins the rest when it is due.
    """
    workflows, now = db.texts("workflows"), bindparam("now", type_=Moment)

    def first(stage: Stage, descending: bool = False, due: bool = False) -> Any:
        runs = db.tables.runs.alias()
        query = select(runs.c.seq).correlate(workflows)
        query = query.where(in_stage(runs, workflows.c.value, stage))
        keys = [each.desc() if descending else each for each in (runs.c.joins_at, runs.c.seq)]
        query = query.where(runs.c.joins_at <= now) if due else query
        return query.order_by(*keys).limit(_literal(1)).scalar_subquery()

    fronts = [first("head"), first("ready", order.newest_first), first("later")]
    fronts += [first("later", descending=True, due=True)] if order.newest_first else []
    runs = db.tables.runs.alias()
    joined = func.coalesce(runs.c.joins_at, runs.c.created_at)
    rank = case(
        (runs.c.stage == _literal("head"), _literal(0)),
        (runs.c.joins_at > now, _literal(2)),
        else_=_literal(1),
    )
    keys = [rank, joined.desc() if order.newest_first else joined, runs.c.stage]
    best = select(runs.c.seq).where(runs.c.seq.in_(fronts)).order_by(*keys).limit(_literal(1))
    return select(best.correlate(workflows).scalar_subquery()).select_from(workflows)


def parameters(workflows: Collection[str], now: datetime, order: Order) -> dict[str, Any]:
    given = {"workflows": json.dumps(list(workflows)), "now": now}
    if order.has_tenants:
        given["undivided"] = json.dumps(list(map(naming.undivided, workflows)))
    return given


def undivided_goes_first(db: Database) -> ColumnElement[bool]:
    """Whether any of some lines waits for its key's undivided line, as adoption.py explains.

    It takes the parameters that `parameters` gives. An undivided line counts as waiting for itself.
    """
    names, runs, held = db.texts("undivided"), db.tables.runs.alias(), db.tables.holds.alias()
    is_due = or_(runs.c.joins_at.is_(None), runs.c.joins_at <= bindparam("now", type_=Moment))
    job = select(runs.c.seq).where(runs.c.workflow == names.c.value, runs.c.stage.is_not(None))
    pause = select(held.c.reason).where(held.c.target == holds.of_line(names.c.value))
    found = (
        each.limit(_literal(1)).correlate(names).scalar_subquery().is_not(None)
        for each in (job.where(is_due), pause)
    )
    return exists().select_from(names).where(or_(*found))


def waits_for_undivided(db: Database, line: str, now: datetime) -> bool:
    return db.finds(_undivided_goes_first(db), parameters([line], now, Order(has_tenants=True)))


@per_database
def _undivided_goes_first(db: Database) -> Select[Any]:
    return select(_literal(1)).where(undivided_goes_first(db))


@per_database
def _fronts(db: Database, order: Order) -> Executable:
    runs = db.tables.runs
    return select(runs, holds.is_stopped(db).label("is_held")).where(
        db.among(runs.c.seq, next_runs(db, order))
    )


def fronts(
    db: Database,
    connection: Connection,
    workflows: Collection[str],
    now: datetime,
    queues: Queues,
) -> dict[str, Front]:
    """The front of each workflow that has a live run."""
    by_order: dict[Order, list[str]] = {}
    for each in workflows:
        by_order.setdefault(order_of(each, queues), []).append(each)
    found = {}
    for order, some in by_order.items():
        for row in connection.execute(_fronts(db, order), parameters(some, now, Order())):
            columns = row._asdict()
            is_held = bool(columns.pop("is_held"))
            found[row.workflow] = Front(RunRow(**columns), is_held)
    return found


def place(db: Database, connection: Connection, run: RunRow, now: datetime) -> int | None:
    """A job's place in its line, from 1."""
    is_in_line = run.traits.shares_a_line and run.stage not in (None, "merged")
    if not is_in_line or (run.joins_at and run.joins_at > now):
        return None
    if run.stage == "head":
        return 1
    runs, joined = db.tables.runs, run.joins_at or run.created_at

    def ahead(column: Any, mine: Any) -> Any:
        return column > mine if run.option("newest_first") else column < mine

    stages = {
        "head": [],
        "ready": [ahead(runs.c.created_at, joined) if run.joins_at else ahead(runs.c.seq, run.seq)],
        "later": [runs.c.joins_at <= now, ahead(runs.c.joins_at, joined)],
    }
    count = select(func.count()).where(runs.c.workflow == run.workflow)
    return 1 + sum(
        connection.execute(count.where(text(f"stage = '{stage}'"), *conditions)).scalar_one()
        for stage, conditions in stages.items()
    )


def placement(due: datetime, now: datetime) -> dict[str, Any]:
    """The columns that put a run among those that its workflow waits to begin."""
    later = due > now
    return {
        "scheduled_at": due,
        "stage": "later" if later else "ready",
        "joins_at": due if later else None,
    }


def live_workflows(
    db: Database, connection: Connection, **matching: str
) -> list[tuple[str, str, int]]:
    """The name, kind and highest priority of each workflow whose live runs have these values."""
    runs = db.tables.runs
    query = select(runs.c.workflow, runs.c.kind, func.max(runs.c.priority)).filter_by(**matching)
    query = query.where(runs.c.stage.is_not(None)).group_by(runs.c.workflow, runs.c.kind)
    return [(workflow, kind, level) for workflow, kind, level in connection.execute(query)]
