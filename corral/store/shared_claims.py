"""The receipts of runs that have shared a transaction, and the release of those that got none."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import Text, Update, bindparam, func, select

from corral.db.caching import per_database
from corral.db.database import Database
from corral.db.link import Link
from corral.model.rows import RunRow
from corral.store.claims import Claim
from corral.store.runs import Fenced


def write_all(
    db: Database, link: Link, receipts: Iterable[tuple[Claim[RunRow], Mapping[str, Any]]]
) -> None:
    """As `Claim.write` for each, with one statement for those that set the same columns."""
    alike: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for claim, columns in receipts:
        update, values = claim.receipt(columns)
        alike.setdefault(tuple(values), []).append(values)
    for rows in alike.values():
        if db.update_each(link, update, ("id", "epoch"), rows) != len(rows):
            raise Fenced


def release_all(db: Database, owner: str, spent: Sequence[tuple[RunRow, int, float]]) -> None:
    """Gives up runs that got no receipt, and adds their calls and seconds to their workloads.

    It skips a row that somebody is steering. If that is rolled back, the run is taken over.
    """
    runs = db.tables.runs
    free = select(runs.c.seq).where(runs.c.seq.in_([run.seq for run, _, _ in spent]))
    with db.write(durable=False) as connection:
        locked = set(connection.scalars(free.with_for_update(skip_locked=True)))
        rows = [
            {"its_seq": run.seq, "its_epoch": run.epoch, "mine": owner, "n": calls, "s": seconds}
            for run, calls, seconds in spent
            if run.seq in locked
        ]
        if rows:
            connection.execute(_release(db), rows)


@per_database
def _release(db: Database) -> Update:
    runs = db.tables.runs
    as_read = runs.c.seq == bindparam("its_seq"), runs.c.epoch == bindparam("its_epoch")
    return (
        runs.update()
        .where(*as_read)
        .values(
            owner=func.nullif(runs.c.owner, bindparam("mine", type_=Text)),
            calls=runs.c.calls + bindparam("n"),
            seconds=runs.c.seconds + bindparam("s"),
        )
    )
