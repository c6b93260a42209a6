"""Takes hold of all the runs that a filter matches, so that none begins while they are steered.

A grip is a pause on each run, whose detail names the action. So a run that is left in one shows as
paused and says why. The same action takes it again, and a resume frees it.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, and_, case, func, literal, or_, select

from corral.db.database import Database
from corral.model import timing
from corral.store import holds

_DETAIL = (
    "a {verb} of many runs has taken hold of it (no. {number}). If that was cut short, repeat it"
)
_WAS_PAUSED = ". It was paused before"
_SET_ASIDE = timedelta(minutes=10)
_LINE_SETTLED = timedelta(minutes=1)
"""A line's workflow is taken to have ended this long after its last job."""


def left_by(verb: str) -> str:
    """A LIKE pattern for the detail of any grip for this verb, on a run that was not paused."""
    return _DETAIL.format(verb=verb, number="%")


@dataclass(frozen=True)
class Grip:
    verb: str
    number: int
    """It tells this grip from others."""

    @property
    def _detail(self) -> str:
        return _DETAIL.format(verb=self.verb, number=self.number)

    def has(self, db: Database) -> ColumnElement[bool]:
        """A condition on runs."""
        return self._own_pause(db).in_([self._detail, self._detail + _WAS_PAUSED])

    def _own_pause(self, db: Database) -> ColumnElement[Any]:
        """As a scalar, it is looked up for each run, however stale the planner's statistics are."""
        runs, table = db.tables.runs, db.tables.holds
        its = select(table.c.detail).filter_by(target=runs.c.id, reason=holds.PAUSED)
        return its.correlate(runs).scalar_subquery()

    def take(self, db: Database, connection: Connection, ids: Select[Any]) -> None:
        table = db.tables.holds
        was_free = table.c.detail.like(left_by(self.verb))
        if connection.scalar(select(table.c.target).limit(1)) is not None:
            paused = table.update().filter_by(reason=holds.PAUSED)
            anew = case((was_free, self._detail), else_=self._detail + _WAS_PAUSED)
            connection.execute(paused.where(db.among(table.c.target, ids)).values(detail=anew))
        rows = ids.add_columns(literal(holds.PAUSED), literal(self._detail))
        insert = db.insert(table, unless=["target", "reason"])
        connection.execute(insert.from_select(["target", "reason", "detail"], rows))

    def let_go(
        self, db: Database, connection: Connection, ids: Collection[str], *, paused: bool = False
    ) -> None:
        """Leaves the runs `paused`, or else as they were before. The caller wakes them."""
        table = db.tables.holds
        its = table.c.target.in_(ids), table.c.reason == holds.PAUSED
        if not paused:
            connection.execute(table.delete().where(*its, table.c.detail == self._detail))
        is_mine = table.c.detail.startswith(self._detail)
        connection.execute(table.update().where(*its, is_mine).values(detail=None))

    def set_starts_aside(self, db: Database, connection: Connection) -> None:
        """Keeps the relay from giving a workflow to those of the runs that have had none yet.

        Such a run has never been steered or claimed, and its start is its workflow's only row in
        the outbox. That row gets a long lease, and the run's id, by which `drop_starts` finds it.
        """
        outbox, runs, table = db.tables.outbox, db.tables.runs, db.tables.holds
        rows, live, other = outbox.alias(), runs.alias(), runs.alias()
        only_starts = select(func.min(rows.c.seq)).group_by(rows.c.workflow)
        only_starts = only_starts.having(func.count() == 1, func.min(rows.c.reason) == "start")
        one = select(live.c.seq).where(
            live.c.workflow == outbox.c.workflow, live.c.stage.is_not(None)
        )
        lately = datetime.now(UTC) - _LINE_SETTLED
        beside = select(other.c.seq).where(
            other.c.key_digest == runs.c.key_digest,
            other.c.workflow == runs.c.workflow,
            other.c.seq != runs.c.seq,
            or_(other.c.stage.is_not(None), other.c.finished_at > lately),
        )
        is_alone = and_(runs.c.key_digest.is_not(None), ~beside.correlate(runs).exists())
        untouched = select(runs.c.id).where(
            runs.c.seq == one.limit(1).correlate(outbox).scalar_subquery(),
            runs.c.epoch == 0,
            or_(runs.c.queue.is_(None), is_alone),
            self._own_pause(db) == self._detail,
            ~holds.is_held(db).where(table.c.target != runs.c.id),
        )
        its_run = untouched.correlate(outbox).scalar_subquery()
        free = outbox.update().where(
            db.among(outbox.c.seq, only_starts),
            outbox.c.leased_until.is_(None),
            its_run.is_not(None),
        )
        connection.execute(free.values(run_id=its_run, leased_until=datetime.now(UTC) + _SET_ASIDE))


def keep_paused(db: Database, connection: Connection, run_id: str) -> None:
    """A pause that comes while the run is in a grip must outlast that."""
    table = db.tables.holds
    its = table.update().filter_by(target=run_id, reason=holds.PAUSED)
    gripped = its.where(table.c.detail.like(left_by("%")))
    connection.execute(gripped.values(detail=table.c.detail.concat(_WAS_PAUSED)))


def drop_starts(db: Database, connection: Connection, ids: Collection[str]) -> set[str]:
    """Removes the starts of these runs that are still set aside, and gives their workflows."""
    outbox = db.tables.outbox
    is_aside = outbox.c.leased_until > datetime.now(UTC) + _SET_ASIDE / 5 + timing.OUTBOX_LEASE
    dropping = outbox.delete().where(outbox.c.run_id.in_(ids), is_aside)
    return set(connection.scalars(dropping.returning(outbox.c.workflow)))
