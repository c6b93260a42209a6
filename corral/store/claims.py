"""A worker's claim on a run or a lane.

The row's epoch is both fence and receipt. A handler's transaction ends by raising it, on condition
that it is still the one that the claim saw. So does every cancel and takeover. Of two transactions
that set out from the same epoch, only one can commit.
"""

from __future__ import annotations

import functools
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any

from sqlalchemy import (
    Connection,
    Executable,
    Row,
    Update,
    bindparam,
    func,
    literal_column,
    null,
    select,
    text,
)
from sqlalchemy.exc import IntegrityError

from corral.db.database import Database
from corral.db.postgres.database import Postgres
from corral.db.shortcuts.prepared import numbered
from corral.model.tables import Moment
from corral.store import lines, workers
from corral.store.statements import update
from corral.store.steering import tag

SUSPECT = 2
"""After this many crashes, work runs alone, so that the next crash is known to be its own."""
_MOMENTS = [each.name for each in Postgres.tables.runs.c if isinstance(each.type, Moment)]


class Fenced(Exception):
    """The row has changed under the claim, or the run is paused. Claim anew."""


class Taken(Exception):
    """Another activity is at work on the row."""


@dataclass(frozen=True)
class Owner:
    name: str
    """The worker's id, a slash, and the activity's."""
    fresh: bool
    """It has claimed nothing yet. Temporal has just chosen it, so it may take over."""


class Claim:
    def __init__(self, db: Database, columns: dict[str, Any], run: Row[Any] | None = None) -> None:
        """`columns` are a run's, or those of a lane of `run`."""
        self.row = row = SimpleNamespace(**columns)
        """As last committed."""
        self.run: Any = run or self.row
        self.suspect = row.crashes >= SUSPECT
        self.tag = tag(run.id, row.lane) if run else tag(row.id)
        self._table = db.tables.lanes if run else db.tables.runs
        self._key = {"run_id": run.id, "lane": row.lane} if run else {"id": row.id}
        self._written: dict[str, Any] = {}
        match = " AND ".join(f"{name} = ${n}" for n, name in enumerate(self._key, 4))
        self.checks = (
            f"(SELECT epoch FROM {self._table.fullname} WHERE {match}), "
            f"(SELECT count(*) FROM {db.tables.holds.fullname} WHERE target IN ($1, $2, $3))",
            [*lines.hold_targets(self.run), *self._key.values()],
        )

    def receipt(self, columns: Mapping[str, Any]) -> tuple[Update, dict[str, Any]]:
        """The UPDATE that writes `columns` and raises the epoch. Call `committed` afterwards."""
        self._written = {"crashes": 0, **columns, "epoch": self.row.epoch + 1}
        return self._update(self._written, epoch=self.row.epoch)

    def write(self, connection: Connection, **columns: Any) -> None:
        if not connection.execute(*self.receipt(columns)).rowcount:
            raise Fenced

    def committed(self) -> None:
        vars(self.row).update(self._written)

    def stands(self, connection: Connection, *, wait: bool = False) -> bool:
        """With `wait`, it first lets a cancel that is under way commit."""
        query = select(self._table.c.epoch).filter_by(**self._key)
        epoch = connection.scalar(query.with_for_update(read=True) if wait else query)
        return bool(epoch == self.row.epoch)

    def release(self, connection: Connection, owner: str) -> None:
        connection.execute(*self._update({"owner": None, "crashes": 0}, owner=owner))

    def _update(self, columns: dict[str, Any], **match: Any) -> tuple[Update, dict[str, Any]]:
        return update(self._table, columns, match | self._key)


def leap(epoch: int) -> int:
    """A new claim's epoch.

    A claim is not flushed to disk, so a crash of the database can undo it while its owner lives on.
    Were the step 1, the next claim or cancel would make that owner's epoch true again.
    """
    return epoch + 2**20 + secrets.randbelow(2**32)


def take_over(db: Database, connection: Connection, row: Any, its_tag: str, owner: Owner) -> int:
    """Ends what a former owner of `row` has open. Gives the row's crashes from now on."""
    if row.owner is None or (row.owner == owner.name and not owner.fresh):
        return int(row.crashes)
    worker = row.owner.partition("/")[0]
    if row.owner != owner.name and (
        not owner.fresh
        # Temporal lost sight of an activity, but its handler lives: let that one finish.
        or (workers.is_alive(db, connection, worker) and db.is_busy(connection, its_tag))
    ):
        raise Taken
    db.evict(connection, [its_tag])
    if owner.name.startswith(worker):
        return min(int(row.crashes), SUSPECT)
    return int(row.crashes + (row.crashes < SUSPECT))  # a suspect counts its own


def _heading(db: Database) -> Update:
    runs = db.tables.runs
    return runs.update().values(
        stage=text("'head'"),
        joins_at=null(),
        status=text("'calculating'"),
        waiting_for=null(),
        started_at=func.coalesce(runs.c.started_at, bindparam("now", type_=Moment)),
    )


@functools.cache
def _claim_run(db: Database) -> Executable:
    runs = db.tables.runs
    as_read = runs.c.seq == bindparam("its_seq"), runs.c.epoch == bindparam("its_epoch")
    return _heading(db).where(*as_read).returning(runs)


def of_run(db: Database, connection: Connection, run: Any, owner: Owner, now: datetime) -> Claim:
    """Makes `run`, as it was just read, the head of its line."""
    crashes = take_over(db, connection, run, tag(run.id), owner)
    given = {"its_seq": run.seq, "its_epoch": run.epoch, "now": now}
    try:
        row = connection.execute(
            _claim_run(db),
            {**given, "owner": owner.name, "crashes": crashes, "epoch": leap(run.epoch)},
        ).first()
    except IntegrityError:  # another job has become the head
        raise Fenced from None
    if row is None:
        raise Fenced
    return Claim(db, row._asdict())


@functools.cache
def _claim_next(db: Postgres) -> tuple[str, Sequence[str]]:
    runs = db.tables.runs
    claim = (
        _heading(db)
        .where(lines.is_plainly_next(db), runs.c.task == bindparam("its_task"))
        .values(epoch=runs.c.epoch + bindparam("step"))
        .returning(func.to_json(literal_column(runs.name)))
    )
    return numbered(claim, ("owner",))


def of_next_job(db: Postgres, done: Claim, owner: Owner, now: datetime) -> Claim | None:
    """A short cut to `of_run`, for a job of the task of `done` that is plainly next in its line."""
    sql, names = _claim_next(db)
    given = {"its_line": done.row.line, "its_task": done.row.task, "now": now}
    given |= {"owner": owner.name, "step": leap(0)}
    if not (found := db.note_at_once(sql, [given[name] for name in names])):
        return None
    (columns,) = found
    for name in _MOMENTS:
        columns[name] = columns[name] and datetime.fromisoformat(columns[name]).astimezone(UTC)
    return Claim(db, columns)
