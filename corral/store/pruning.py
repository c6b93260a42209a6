"""Removes finished runs, a short transaction at a time."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Row,
    Table,
    and_,
    case,
    cast,
    exists,
    false,
    func,
    or_,
    select,
    tuple_,
)

from corral.db.database import Database
from corral.store import approvals, events, progress, run_parts
from corral.store.overview import is_dry
from corral.store.searches import Search
from corral.store.undo import UNDO

_RUNS = 500
_COUNTS = 2000

Place = tuple[Any, ...]
"""How far a prune has come in its order."""


@dataclass(frozen=True)
class Batch:
    going: Sequence[Any]
    """The `seq` and `workflow` of the runs that can go."""
    seen: int
    """The number of runs that matched, with those that must stay."""
    last: Place


@dataclass(frozen=True)
class Pruning:
    """Which runs are to go."""

    began: datetime
    """Whatever ends after this counts as live, so that all steps see the same runs."""
    before: datetime | None
    """They have ended before this. Without it, all are meant, and the live ones are reported."""
    which: Search | None = None
    _built: dict[Database, ColumnElement[str]] = field(default_factory=dict, init=False)

    def _matches(self, db: Database, connection: Connection) -> ColumnElement[bool]:
        found = self.which.conditions(db, connection) if self.which else []
        return and_(*found, *([db.tables.runs.c.finished_at < self.before] if self.before else []))

    def _needs(self, db: Database, connection: Connection) -> dict[str, ColumnElement[bool]]:
        """Why a run that matches may have to stay, in words and as a condition."""
        runs, links, schedules = db.tables.runs, db.tables.started, db.tables.schedules
        child, newer, undo, undone = (runs.alias() for _ in range(4))

        def goes_on(run: Any) -> ColumnElement[bool]:
            is_live = run.c.stage.is_not(None), approvals.is_waiting(run)
            return or_(*is_live, run.c.finished_at >= self.began)

        def goes_too(run: Any, *needs: ColumnElement[bool]) -> ColumnElement[bool]:
            """Inside it, `runs` stands for `run`."""
            free = runs.c.id == run.c.id, self._matches(db, connection), *(~each for each in needs)
            return exists().where(*free).correlate(run)

        def is_awaited(*needs_of_flow: ColumnElement[bool]) -> ColumnElement[bool]:
            flow, link = runs.alias(), links.alias()
            may_be_retried = and_(flow.c.status != "complete", ~goes_too(flow, *needs_of_flow))
            linked = link.c.child == runs.c.id, flow.c.id == link.c.run_id
            return exists().where(*linked, or_(goes_on(flow), may_be_retried)).correlate(runs)

        is_parent = exists().where(child.c.parent == runs.c.id, goes_on(child)).correlate(runs)
        is_last: ColumnElement[bool] = false()
        if self.which is None:  # An erasure takes it all the same.
            declared = schedules.c.name == runs.c.schedule, schedules.c.removed_at.is_(None)
            later = newer.c.schedule == runs.c.schedule, newer.c.seq > runs.c.seq
            is_last = and_(
                runs.c.schedule.is_not(None),
                exists().where(*declared).correlate(runs),
                ~exists().where(*later).correlate(runs),
            )
        # These also apply to a flow or an undone run on whose account another would stay.
        needs = is_parent, is_last, is_awaited(is_parent, is_last)
        is_unfinished_undo = and_(undo.c.task == UNDO, undo.c.status != "complete", ~is_dry(undo))
        half_undone = undo.c.parent == runs.c.id, is_unfinished_undo, ~goes_too(undo, is_parent)
        # Only its undo's row keeps a run that has been undone from being retried.
        barred = undone.c.id == runs.c.parent, undone.c.status != "complete"
        bars_a_retry = exists().where(*barred, ~goes_too(undone, *needs))
        # A start's preview is its parent. An undo's has the same parent as the undo.
        beside = undo.c.parent == runs.c.parent, undo.c.task == UNDO, ~is_dry(undo), goes_on(undo)
        return {
            "not ended": or_(runs.c.finished_at.is_(None), runs.c.finished_at >= self.began),
            "failed, and holding its line": runs.c.stage.is_not(None),
            "the parent of a live run": is_parent,
            "the preview of a live undo": and_(
                runs.c.task == UNDO, is_dry(runs), exists().where(*beside).correlate(runs)
            ),
            "needed by a flow that is live or can be retried": is_awaited(*needs),
            "needed by an undo that can be retried": exists().where(*half_undone),
            "the undo of an unfinished run that stays": and_(
                runs.c.task == UNDO, ~is_dry(runs), bars_a_retry
            ),
            "the last run of its schedule": is_last,
        }

    def _why(self, db: Database, connection: Connection) -> ColumnElement[str]:
        """Why a run must stay, or an empty text.

        As a CASE it is worked out for each run by the indexes, and never planned as a join.
        """
        db.expect_lookups(connection)
        if self.which or db not in self._built:  # A filter's conditions depend on what is stored.
            needs = self._needs(db, connection).items()
            self._built[db] = case(*((need, words) for words, need in needs), else_="")
        return self._built[db]

    def takes(self, db: Database, connection: Connection) -> ColumnElement[bool]:
        """A condition on runs."""
        return and_(self._matches(db, connection), self.is_free(db, connection))

    def is_free(self, db: Database, connection: Connection) -> ColumnElement[bool]:
        """A condition on runs that are known to have matched."""
        return self._why(db, connection) == ""

    def tally(self, db: Database, connection: Connection) -> dict[str, int]:
        """How many runs match, by why they must stay. That is empty for those that can go."""
        why = self._why(db, connection).label("why")
        each = select(why).select_from(db.tables.runs).where(self._matches(db, connection))
        reasons = each.subquery().c.why
        found = connection.execute(select(reasons, func.count()).group_by(reasons))
        return dict(sorted((reason, count) for reason, count in found))

    def batch(self, db: Database, after: Place | None) -> Batch | None:
        """Looks at the next few hundred runs that match. By age alone, the oldest end is first."""
        runs = db.tables.runs
        order = [runs.c.seq] if self.which or not self.before else [runs.c.finished_at, runs.c.seq]
        with db.read() as connection:
            if not self.which:
                db.expect_lookups(connection)
            query = select(*order).where(self._matches(db, connection))
            query = query.where(tuple_(*order) > after) if after else query
            if not (seen := connection.execute(query.order_by(*order).limit(_RUNS)).all()):
                return None
            free = select(runs.c.seq, runs.c.workflow).where(_listed(db, runs.c.seq))
            free = free.where(self.is_free(db, connection))
            going = connection.execute(free, _values(run.seq for run in seen))
            return Batch(going.all(), len(seen), tuple(seen[-1]))

    def batches(self, db: Database) -> Iterator[Sequence[Any]]:
        """The runs that can go, as in a `Batch`. No transaction is held in between."""
        place = None
        while batch := self.batch(db, place):
            yield batch.going
            place = batch.last


def prune(db: Database, pruning: Pruning, spared: Collection[str] = ()) -> int:
    """Returns the number of runs removed. It leaves those of the workflows in `spared`."""
    removed = 0
    for batch in pruning.batches(db):
        gone = remove(db, pruning, [run for run in batch if run.workflow not in spared])
        removed += len(gone)
        _complete(run_parts.remove(db, gone))
    _complete(run_parts.remove_orphans(db))
    if pruning.before and not pruning.which:
        _complete(remove_records(db, pruning.before))
    return removed


def _listed(db: Database, column: Column[Any]) -> ColumnElement[bool]:
    """Whether the column has one of `_values`. One parameter costs far less than hundreds."""
    return db.among(column, select(cast(db.texts("listed").c.value, column.type)))


def _values(values: Iterable[str | int]) -> dict[str, str]:
    return {"listed": json.dumps(list(values))}


def _complete(steps: Iterator[None]) -> None:
    for _ in steps:
        pass


def remove(db: Database, pruning: Pruning, chosen: Sequence[Row[Any]]) -> Sequence[Row[Any]]:
    """Removes those of a batch's runs that can still go, and gives them for `run_parts.remove`."""
    if not chosen:
        return []
    tables, runs = db.tables, db.tables.runs
    is_erasure = pruning.which is not None
    with db.write(durable=is_erasure) as connection:
        # Whoever starts an undo or a retry locks the run. The check has to follow the lock, in a
        # statement of its own, to see what they have committed. Only an erasure waits for them.
        locking = select(runs.c.seq).where(_listed(db, runs.c.seq)).order_by(runs.c.seq)
        locking = locking.with_for_update(skip_locked=not is_erasure)
        locked = connection.scalars(locking, _values(run.seq for run in chosen)).all()
        delete = runs.delete().where(_listed(db, runs.c.seq), pruning.is_free(db, connection))
        returning = delete.returning(*runs.c["id", "kind", "workflow"])
        gone = connection.execute(returning, _values(locked)).all()
        ids, workflows = _values(run.id for run in gone), _values({run.workflow for run in gone})
        for column, values in (
            (tables.holds.c.target, ids),
            (tables.events.c.target, ids),
            (tables.authors.c.run_id, ids),
            (tables.rebuilds.c.workflow, workflows),
        ):
            connection.execute(column.table.delete().where(_listed(db, column)), values)
        progress.remove(db, connection, [run.id for run in gone])
        # A limit removes a row that it has woken by itself, and then wakes the next.
        permits = tables.permits.delete().where(tables.permits.c.state != "woken")
        connection.execute(permits.where(_listed(db, tables.permits.c.run_id)), ids)
    return gone


def remove_records(db: Database, before: datetime) -> Iterator[None]:
    """Removes what belongs to no run: the charts' older counts, and the events of filters.

    It yields after every transaction.
    """
    yield from events.remove_of_filters(db, before)
    minute, of_tenants = int(before.timestamp() // 60), db.tables.tenant_tallies
    yield from _remove_counts(db, db.tables.tallies, minute)
    tenants, tenant = select(of_tenants.c.tenant).order_by(of_tenants.c.tenant).limit(1), ""
    while True:
        with db.read() as connection:
            if not (tenant := connection.scalar(tenants.where(of_tenants.c.tenant > tenant)) or ""):
                return
        yield
        yield from _remove_counts(db, of_tenants, minute, of_tenants.c.tenant == tenant)


def _remove_counts(
    db: Database, table: Table, before: int, *whose: ColumnElement[bool]
) -> Iterator[None]:
    minute = table.c.minute
    oldest = select(minute).where(*whose, minute < before).order_by(minute).limit(_COUNTS)
    while True:
        with db.read() as connection:
            if not (minutes := connection.scalars(oldest).all()):
                return
        with db.write(durable=False) as connection:
            connection.execute(table.delete().where(*whose, minute <= minutes[-1]))
        yield
