"""Takes hold of all the runs that a filter matches, so that none begins while they are steered.

A grip is a pause on each run, whose detail names the action. So a run that is left in one shows as
paused and says why. The same action takes it again, and a resume frees it.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, case, literal, select

from corral.db.database import Database
from corral.store import holds

_DETAIL = (
    "a {verb} of many runs has taken hold of it (no. {number}). If that was cut short, repeat it"
)
_WAS_PAUSED = ". It was paused before"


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


def keep_paused(db: Database, connection: Connection, run_id: str) -> None:
    """A pause that comes while the run is in a grip must outlast that."""
    table = db.tables.holds
    its = table.update().filter_by(target=run_id, reason=holds.PAUSED)
    gripped = its.where(table.c.detail.like(left_by("%")))
    connection.execute(gripped.values(detail=table.c.detail.concat(_WAS_PAUSED)))
