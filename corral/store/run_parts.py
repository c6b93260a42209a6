"""Removes what pruned runs have left in other tables, of which one run may have millions of rows.

Parts go after their run, so that no run is left with half of them if this is cut short. Each
function yields after every transaction, so that its caller can stop.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Column, ColumnElement, Row, func, literal_column, select

from corral.db.database import Database
from corral.model import limits
from corral.model.kinds import KINDS

_SMALL_ROWS = 2000
_LARGE_ROWS = 200
_BYTES = 8 * limits.MB
_RUNS = 500


@dataclass(frozen=True)
class _Part:
    order: Column[Any]
    """The column that follows `run_id` in the table's index."""
    most: int
    """The most rows that one transaction removes."""
    size: ColumnElement[int] | None = None
    """A row's bytes, where those can be very many."""


def _parts(db: Database) -> list[_Part]:
    tables = db.tables
    return [
        _Part(tables.pages.c.first, _LARGE_ROWS),
        _Part(tables.files.c.part, _LARGE_ROWS, func.length(tables.files.c.content)),
        _Part(tables.failures.c.position, _SMALL_ROWS),
        _Part(tables.results.c.first, _LARGE_ROWS),
        _Part(tables.old_values.c.seq, _SMALL_ROWS, func.length(tables.old_values.c.content)),
        _Part(tables.row_index.c.digest, _SMALL_ROWS, func.length(tables.row_index.c.digests)),
        _Part(tables.left_rows.c.digest, _SMALL_ROWS),
        _Part(tables.journal.c.position, _SMALL_ROWS),
        _Part(tables.started.c.child, _SMALL_ROWS),
        _Part(tables.compensations.c.iteration, _LARGE_ROWS),
        _Part(tables.lanes.c.lane, _SMALL_ROWS),
        _Part(tables.messages.c.seq, _LARGE_ROWS),
    ]


def remove(db: Database, gone: Collection[Row[Any]]) -> Iterator[None]:
    """`gone` has the `id` and `kind` of some hundreds of runs."""
    ids = [run.id for run in gone if not KINDS[run.kind].calls_in_sequence]
    for part in _parts(db):
        yield from _remove(db, part, ids)


def remove_orphans(db: Database) -> Iterator[None]:
    """Finds the parts that have no run. It reads only the first few rows of a large run."""
    runs = db.tables.runs
    for part in _parts(db):
        run_id, last = part.order.table.c.run_id, ""
        while True:
            with db.read() as connection:
                query = select(run_id).where(run_id > last).order_by(run_id).limit(_RUNS)
                if not (ids := connection.scalars(query).all()):
                    break
                stored = set(connection.scalars(select(runs.c.id).where(runs.c.id.in_(set(ids)))))
            yield
            yield from _remove(db, part, set(ids) - stored)
            last = ids[-1]


def _remove(db: Database, part: _Part, ids: Collection[str]) -> Iterator[None]:
    """Small runs share a transaction, and a large one takes many."""
    run_id, left = part.order.table.c.run_id, set(ids)
    while left and (rows := _next(db, part, run_id.in_(left))):
        while rows:
            last, place, _ = rows[-1]
            whole = {row.run_id for row in rows} - {last}
            first = next(row.place for row in rows if row.run_id == last)
            delete = part.order.table.delete()
            with db.write(durable=False) as connection:
                db.expect_lookups(connection)
                if whole:
                    connection.execute(delete.where(run_id.in_(whole)))
                connection.execute(delete.where(run_id == last, part.order.between(first, place)))
            yield
            left -= {*whole, last}
            rows = _next(db, part, run_id == last, part.order > place)


def _next(db: Database, part: _Part, *conditions: ColumnElement[bool]) -> list[Any]:
    """The keys of as many rows as one transaction removes."""
    run_id = part.order.table.c.run_id
    size = literal_column("0") if part.size is None else part.size
    query = select(run_id, part.order.label("place"), size.label("size")).where(*conditions)
    with db.read() as connection:
        db.expect_lookups(connection)
        rows = connection.execute(query.order_by(run_id, part.order).limit(part.most)).all()
    totals = itertools.accumulate(row.size for row in rows)
    return list(rows[: max(1, sum(total <= _BYTES for total in totals))])
