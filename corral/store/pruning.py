"""Removes finished runs, a short transaction at a time."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, case, exists, func, or_, select

from corral.db.database import Database
from corral.store import progress
from corral.store.overview import is_dry
from corral.store.searches import Search
from corral.store.undo import UNDO

_RUNS = 500
_ROWS = 200


@dataclass(frozen=True)
class Pruning:
    """Which runs are to go."""

    began: datetime
    """Whatever ends after this counts as live, so that all steps see the same runs."""
    before: datetime | None
    """They have ended before this. Without it, all are meant, and the live ones are reported."""
    which: Search | None = None

    def _matches(self, db: Database, connection: Connection) -> ColumnElement[bool]:
        found = self.which.conditions(db, connection) if self.which else []
        return and_(*found, *([db.tables.runs.c.finished_at < self.before] if self.before else []))

    def _needs(self, db: Database, connection: Connection) -> dict[str, ColumnElement[bool]]:
        """Why a run that matches may have to stay, in words and as a condition."""
        runs, links = db.tables.runs, db.tables.started
        child, flow = runs.alias(), runs.alias()

        def goes_on(run: Any) -> ColumnElement[bool]:
            return or_(run.c.stage.is_not(None), run.c.finished_at >= self.began)

        is_parent = exists().where(child.c.parent == runs.c.id, goes_on(child)).correlate(runs)
        goes_too = exists().where(runs.c.id == flow.c.id, self._matches(db, connection), ~is_parent)
        may_go_on = or_(goes_on(flow), and_(flow.c.status != "complete", ~goes_too.correlate(flow)))
        awaited = links.c.child == runs.c.id, flow.c.id == links.c.run_id, may_go_on
        is_unfinished_undo = and_(flow.c.task == UNDO, flow.c.status != "complete", ~is_dry(flow))
        half_undone = flow.c.parent == runs.c.id, is_unfinished_undo, ~goes_too.correlate(flow)
        return {
            "not ended": or_(runs.c.finished_at.is_(None), runs.c.finished_at >= self.began),
            "failed, and holding its line": runs.c.stage.is_not(None),
            "the parent of a live run": is_parent,
            "needed by a flow that is live or can be retried": exists().where(*awaited),
            "needed by an undo that can be retried": exists().where(*half_undone),
        }

    def takes(self, db: Database, connection: Connection) -> ColumnElement[bool]:
        """A condition on runs."""
        needs = self._needs(db, connection).values()
        return and_(self._matches(db, connection), *(~each for each in needs))

    def tally(self, db: Database, connection: Connection) -> dict[str, int]:
        """How many runs match, by why they must stay. That is empty for those that can go."""
        needs = self._needs(db, connection)
        why = case(*((need, words) for words, need in needs.items()), else_="").label("why")
        each = select(why).select_from(db.tables.runs).where(self._matches(db, connection))
        reasons = each.subquery().c.why
        found = connection.execute(select(reasons, func.count()).group_by(reasons))
        return dict(sorted((reason, count) for reason, count in found))

    def batches(self, db: Database) -> Iterator[list[Any]]:
        """The `seq` and `workflow` of the runs that can go. No transaction is held in between."""
        runs, last = db.tables.runs, 0
        query = select(runs.c.seq, runs.c.workflow).order_by(runs.c.seq).limit(_RUNS)
        while True:
            with db.read() as connection:
                left = query.where(runs.c.seq > last, self.takes(db, connection))
                if not (batch := list(connection.execute(left))):
                    return
            yield batch
            last = batch[-1].seq


def prune(db: Database, pruning: Pruning, spared: Collection[str] = ()) -> int:
    """Returns the number of runs removed. It leaves those of the workflows in `spared`."""
    tables, removed = db.tables, 0
    for batch in pruning.batches(db):
        runs, chosen = tables.runs, [run.seq for run in batch if run.workflow not in spared]
        with db.write() as connection:  # checked again, as one may have been retried
            delete = runs.delete().where(runs.c.seq.in_(chosen), pruning.takes(db, connection))
            gone = connection.execute(delete.returning(runs.c.id, runs.c.workflow)).all()
            ids, workflows = [run.id for run in gone], [run.workflow for run in gone]
            for column, values in (
                (tables.holds.c.target, ids),
                (tables.events.c.target, ids),
                (tables.authors.c.run_id, ids),
                (tables.rebuilds.c.workflow, workflows),
            ):
                connection.execute(column.table.delete().where(column.in_(values)))
            progress.remove(db, connection, ids)
            # A limit removes a row that it has woken by itself, and then wakes the next.
            permits = tables.permits.delete().where(tables.permits.c.state != "woken")
            connection.execute(permits.where(tables.permits.c.run_id.in_(ids)))
        removed += len(gone)
    _remove_parts(db)
    if pruning.before and not pruning.which:
        with db.write(durable=False) as connection:
            minute = int(pruning.before.timestamp() // 60)
            for table in (tables.tallies, tables.tenant_tallies):
                connection.execute(table.delete().where(table.c.minute < minute))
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
