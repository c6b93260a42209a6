"""Removes old finished runs, a short transaction at a time."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from sqlalchemy import and_, exists, func, or_, select

from corral.db.database import Database

_RUNS = 500
_ROWS = 200


def _prunable(db: Database, before: datetime) -> Any:
    """Runs that have ended, except a failed job that blocks its line and a live run's parent.

    A flow's runs are kept too, while that flow is live or can still be retried.
    """
    runs, links = db.tables.runs, db.tables.started
    child, flow = runs.alias(), runs.alias()
    needed = exists().where(child.c.parent == runs.c.id, child.c.stage.is_not(None))
    may_go_on = or_(
        flow.c.stage.is_not(None), and_(flow.c.status != "complete", flow.c.finished_at >= before)
    )
    awaited = exists().where(links.c.child == runs.c.id, flow.c.id == links.c.run_id, may_go_on)
    return and_(runs.c.stage.is_(None), runs.c.finished_at < before, ~needed, ~awaited)


def count(db: Database, before: datetime) -> int:
    with db.read() as connection:
        query = select(func.count()).select_from(db.tables.runs).where(_prunable(db, before))
        return connection.execute(query).scalar_one()


def prune(db: Database, before: datetime) -> int:
    """Returns the number of runs removed."""
    runs, removed, last = db.tables.runs, 0, 0
    while True:
        with db.read() as connection:
            query = select(runs.c.seq).where(runs.c.seq > last, _prunable(db, before))
            batch = connection.scalars(query.order_by(runs.c.seq).limit(_RUNS)).all()
        if not batch:
            break
        last = batch[-1]
        with db.write() as connection:  # checked again, as one may have been retried
            delete = runs.delete().where(runs.c.seq.in_(batch), _prunable(db, before))
            gone = connection.execute(delete.returning(runs.c.id, runs.c.workflow)).all()
            ids, workflows = [run.id for run in gone], [run.workflow for run in gone]
            for column, values in (
                (db.tables.holds.c.target, ids),
                (db.tables.events.c.target, ids),
                (db.tables.authors.c.run_id, ids),
                (db.tables.rebuilds.c.workflow, workflows),
            ):
                connection.execute(column.table.delete().where(column.in_(values)))
        removed += len(gone)
    _remove_parts(db)
    with db.write(durable=False) as connection:
        tallies = db.tables.tallies
        connection.execute(tallies.delete().where(tallies.c.minute < before.timestamp() // 60))
    return removed


def _remove_parts(db: Database) -> None:
    """Parts go after their run, so that no run is left with half of them if this is cut short."""
    tables = db.tables
    for table, order in (
        (tables.pages, "first"),
        (tables.failures, "position"),
        (tables.results, "first"),
        (tables.old_values, "seq"),
        (tables.left_rows, "digest"),
        (tables.journal, "position"),
        (tables.started, "child"),
        (tables.compensations, "iteration"),
        (tables.lanes, "lane"),
        (tables.messages, "seq"),
    ):
        orphaned = ~exists().where(tables.runs.c.id == table.c.run_id)
        with db.read() as connection:
            run_ids = connection.scalars(select(table.c.run_id).distinct().where(orphaned)).all()
        for run_id in run_ids:
            mine = table.c.run_id == run_id
            some = select(table.c[order]).where(mine).order_by(order).limit(_ROWS)
            delete = table.delete().where(mine, table.c[order].in_(some))
            while True:
                with db.write(durable=False) as connection:
                    if connection.execute(delete).rowcount < _ROWS:
                        break
