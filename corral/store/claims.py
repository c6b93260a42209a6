"""A worker's claim on a run or a lane.

The row's epoch is both fence and receipt. A handler's transaction ends by raising it, on condition
that it is still the one that the claim saw. So does every cancel and takeover. Of two transactions
that set out from the same epoch, only one can commit.
"""

from __future__ import annotations

import secrets
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

from sqlalchemy import (
    BigInteger,
    Connection,
    Select,
    Table,
    Text,
    Update,
    bindparam,
    func,
    literal_column,
    null,
    or_,
    select,
    text,
)
from sqlalchemy.exc import IntegrityError

from corral.db.caching import per_database
from corral.db.database import Database
from corral.db.state import Checked
from corral.model.roles import Previewed
from corral.model.rows import Claimable, LaneRow, RunRow
from corral.model.tables import Moment
from corral.model.transitions import Transition
from corral.store import holds, lines, priorities, workers
from corral.store.runs import Fenced, change, updating

Row = TypeVar("Row", bound=Claimable, covariant=True)

SUSPECT = 2
"""After this many crashes, work runs alone, so that the next crash is known to be its own."""


class Taken(Exception):
    """Another activity is at work on the row."""


@dataclass(frozen=True)
class Owner:
    name: str
    """The worker's id, a slash, and the activity's."""
    fresh: bool
    """Whether it has claimed nothing yet. Temporal has then just chosen it, so it may take over."""


def tag(run_id: str, lane: int | None = None) -> str:
    """Marks the transactions of a run's handlers, or of one lane's."""
    return run_id if lane is None else f"{run_id}/{lane}"


def shared_tag(owner: str) -> str:
    """Marks the transactions that an owner's runs share, with the jobs behind them.

    A tag for each run would fill PostgreSQL's table of locks.
    """
    return f"shared {owner}"


def run_of(its_tag: str) -> str:
    return its_tag.partition("/")[0]


@per_database
def _checks(db: Database, table: Table, *key: str) -> Select[Any]:
    epoch = select(table.c.epoch).where(*(table.c[name] == bindparam(name) for name in key))
    held = select(func.count()).select_from(db.tables.holds).where(holds.on_given_run(db))
    return select(epoch.scalar_subquery().label("epoch"), held.scalar_subquery().label("held"))


class Claim(Generic[Row]):
    def __init__(self, db: Database, row: Row, run: RunRow) -> None:
        """`row` is `run` itself, or one of its lanes."""
        self.row = row
        """The claimed row, as it was last committed."""
        self.run = run
        lane = row.lane if isinstance(row, LaneRow) else None
        self.tag = tag(run.id, lane)
        self._table = db.tables.runs if lane is None else db.tables.lanes
        self._key = {"id": run.id} if lane is None else {"run_id": run.id, "lane": lane}
        self._written: dict[str, Any] = {}
        self.has_counted_crash = False
        """Whether the row already counts a crash for this call. Its receipt clears that."""
        self.previewed: Previewed | None = None
        """The session of the run's preview, as it was read together with the claim."""
        self.sharing_in: str | None = None
        """Names its queue or task, if it is the first of the runs that share a transaction."""
        self.checks = _checks(db, self._table, *self._key)
        """A query for the row's epoch and the number of holds on the run."""
        self.values = {**self._key, **holds.parameters(run)}
        self.checked: Checked | None = None
        """The row of `checks`, if it came with the claim or with the last commit."""

    @property
    def is_suspect(self) -> bool:
        return self.row.crashes >= SUSPECT

    def receipt(self, columns: Mapping[str, Any]) -> tuple[Update, dict[str, Any]]:
        """The UPDATE that writes `columns` and raises the epoch. Call `committed` afterwards."""
        self.checked = None
        self._written = {"crashes": 0, **columns, "epoch": self.row.epoch + 1}
        return self._update(self._written, epoch=self.row.epoch)

    def write(self, connection: Connection, **columns: Any) -> None:
        if not connection.execute(*self.receipt(columns)).rowcount:
            raise Fenced

    def committed(self) -> None:
        for name, value in self._written.items():
            setattr(self.row, name, value)

    def stands(self, connection: Connection, *, wait: bool = False) -> bool:
        """With `wait`, it first lets a cancel that is under way commit."""
        query = select(self._table.c.epoch).filter_by(**self._key)
        epoch = connection.scalar(query.with_for_update(read=True) if wait else query)
        return bool(epoch == self.row.epoch)

    def release(self, connection: Connection) -> None:
        """Gives the row up, and takes back a crash that was counted in advance."""
        columns = {"owner": None, "crashes": max(0, self.row.crashes - self.has_counted_crash)}
        connection.execute(*self._update(columns, owner=self.row.owner))

    def count(self, connection: Connection, workload: Mapping[str, float]) -> None:
        """Adds calls to the row's workload, unless a receipt whose answer was lost has done so."""
        added = {name: self._table.c[name] + value for name, value in workload.items()}
        as_claimed = self._table.update().filter_by(**self._key, calls=self.row.calls)
        connection.execute(as_claimed.values(added))

    def _update(self, columns: dict[str, Any], **match: Any) -> tuple[Update, dict[str, Any]]:
        return updating(self._table, columns, match | self._key)


def epoch_step() -> int:
    """What a new claim adds to the epoch.

    A claim is not flushed to disk, so a crash of the database can undo it while its owner lives on.
    Were the step 1, the next claim or cancel would make that owner's epoch true again.
    """
    return 2**20 + secrets.randbelow(2**32)


def take_over(
    db: Database, connection: Connection, row: Claimable, its_tag: str, owner: Owner
) -> int:
    """Ends what a former owner of `row` has open. Gives the row's crashes from now on."""
    if row.owner is None or (row.owner == owner.name and not owner.fresh):
        return row.crashes
    worker, tags = row.owner.partition("/")[0], [its_tag]
    tags += [shared_tag(row.owner)] * isinstance(row, RunRow)
    if row.owner != owner.name and (
        not owner.fresh
        # Temporal has lost sight of an activity, but its handler lives: let that one finish.
        or (
            workers.is_alive(db, connection, worker)
            and (
                any(db.is_busy(connection, each) for each in tags)
                or workers.has_call(db, connection, worker, its_tag)
            )
        )
    ):
        raise Taken
    db.evict(connection, tags)
    if owner.name.startswith(worker):
        return min(row.crashes, SUSPECT)
    # Work that is suspected of crashing has already counted this crash, before its call began.
    return row.crashes + (row.crashes < SUSPECT)


def _beginning(db: Database) -> Update:
    runs = db.tables.runs
    sources = ", ".join(f"'{each}'" for each in Transition.BEGIN.sources)
    # The || '' keeps the planner from choosing the index on status.
    return (
        runs.update()
        .where(text(f"status || '' IN ({sources})"))
        .values(
            stage=text("'head'"),
            joins_at=null(),
            status=text(f"'{Transition.BEGIN.target}'"),
            wait=null(),
            started_at=func.coalesce(runs.c.started_at, bindparam("now", type_=Moment)),
            owner=bindparam("new_owner", type_=Text),
            epoch=runs.c.epoch + bindparam("epoch_step", type_=BigInteger),
        )
        .returning(runs)
    )


@per_database
def _claim_run(db: Database) -> Update:
    runs = db.tables.runs
    as_read = runs.c.seq == bindparam("its_seq"), runs.c.epoch == bindparam("its_epoch")
    return _beginning(db).where(*as_read)


def of_run(
    db: Database, connection: Connection, run: RunRow, owner: Owner, now: datetime
) -> Claim[RunRow]:
    """Claims `run` if it is as it was just read, and takes it over from a former owner."""
    crashes = take_over(db, connection, run, tag(run.id), owner)
    given = {"its_seq": run.seq, "its_epoch": run.epoch, "crashes": crashes, "now": now}
    given |= {"new_owner": owner.name, "epoch_step": epoch_step()}
    given |= priorities.take(db, connection, run)
    try:
        row = connection.execute(_claim_run(db), given).first()
    except IntegrityError:  # Another job has become the head.
        raise Fenced from None
    if row is None:
        raise Fenced
    claimed = RunRow(**row._asdict())
    return Claim(db, claimed, claimed)


@per_database
def _claim_next(db: Database, order: lines.Order) -> Update:
    runs = db.tables.runs
    is_due = or_(
        runs.c.stage == literal_column("'ready'"),
        runs.c.scheduled_at <= bindparam("now", type_=Moment),
    )
    return _beginning(db).where(
        db.among(runs.c.seq, lines.next_runs(db, order)),
        func.coalesce(runs.c.owner, runs.c.wait).is_(None),
        runs.c.debounce_until.is_(None),
        is_due,
        ~holds.is_held(db),
        *([~lines.undivided_goes_first(db)] if order.has_tenants else []),
    )


def of_next_runs(
    db: Database, workflows: Collection[str], order: lines.Order, owner: Owner, now: datetime
) -> list[Claim[RunRow]]:
    """Claims, in one statement, each workflow's next run that has nothing in its way."""
    given = lines.parameters(workflows, now, order)
    given |= {"new_owner": owner.name, "epoch_step": epoch_step()}
    began = time.monotonic()
    found = (RunRow(**each) for each in db.update_at_once(_claim_next(db, order), given))
    claimed = [Claim(db, run, run) for run in found]
    for claim in claimed:
        claim.checked = Checked([claim.row.epoch, 0], began)
    return claimed


def give_back(db: Database, connection: Connection, run: RunRow, **columns: Any) -> None:
    """Has `run` wait again, with no owner. One that has never been called gets its old place."""
    if not (run.calls or run.attempt or run.iterations or run.traits.is_replayed):
        columns |= lines.placement(run.scheduled_at, run.created_at) | {"started_at": None}
    change(db, connection, run, Transition.WAIT, owner=None, **columns)
