"""Finds the records in `old_values` that hold a row, by a digest of its key or of a unique value.

A record of a few rows has an entry for each digest. A larger one has one entry for each table, with
all its digests, so that a statement's million rows cost only some hundred entries. Different rows
may have one digest, so what is found must be checked.
"""

from __future__ import annotations

import struct
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select, tuple_

from corral.db.database import Database
from corral.db.rows.catalog import Catalog
from corral.db.rows.values import search_form
from corral.db.rows.writes import Columns, Step

UNIQUE = ""
"""In place of a table's id, it marks the digests of unique values."""

_FEW = 32
_LARGE_A_READ = 250
_SMALL_A_READ = 20_000


class Entry(NamedTuple):
    seq: int
    table: str
    digests: Sequence[int]


def digests(columns: Sequence[Sequence[Any]]) -> list[int]:
    """One for each row of `columns`."""
    texts = map(",".join, zip(*map(_search_forms, columns), strict=True))
    return [zlib.crc32(text.encode(errors="replace")) for text in texts]


def digest_of(key: Sequence[Any]) -> int:
    return digests([[part] for part in key])[0]


def _search_forms(values: Sequence[Any]) -> Iterable[str]:
    texts = list(map(str, values))
    return texts if "".join(texts).isdecimal() else map(search_form, values)


def key_digests(step: Step) -> list[int]:
    return digests(Columns.of(step.rows).lists[: step.width])


def digests_of(catalog: Catalog, steps: Iterable[Step]) -> dict[str, list[int]]:
    """By table. A row that was written twice has its digest twice."""
    found: dict[str, list[int]] = defaultdict(list)
    for step in steps:
        found[step.whole] += key_digests(step)
        for at in unique_places(catalog, step):
            for rows in filter(None, (step.old, step.new)):
                values = [each for each in Columns.of(rows).lists[at] if each is not None]
                found[UNIQUE] += digests([values])
    return found


def unique_places(catalog: Catalog, step: Step) -> list[int]:
    table = catalog.get(step.table)
    names = table.identifying if table else ()
    return [at for at, name in enumerate(step.columns) if name in names]


def add(
    db: Database, connection: Connection, run_id: str, seq: int, found: Mapping[str, list[int]]
) -> None:
    """An entry with all of a table's digests has the record's `seq`, negated, as its own."""
    if sum(map(len, found.values())) > _FEW:
        entries = [(table, -seq, its) for table, its in found.items()]
    else:
        counted = ((table, Counter(its)) for table, its in found.items())
        entries = [(table, one, [one] * n) for table, its in counted for one, n in its.items()]
    rows = [
        {"run_id": run_id, "digest": digest, "seq": seq, "table_id": table, "digests": _packed(its)}
        for table, digest, its in entries
    ]
    if rows:
        connection.execute(db.tables.row_index.insert(), rows)


def _packed(numbers: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}I", *numbers)


def covers(db: Database, connection: Connection, run_id: str) -> bool:
    """Records of format version 2 have no entries, nor a count of their bytes."""
    table = db.tables.old_values
    first = select(table.c.bytes).where(table.c.run_id == run_id).order_by(table.c.seq).limit(1)
    return bool(connection.scalar(first) != 0)


def entries(db: Database, run_id: str, wanted: Collection[int] | None = None) -> Iterator[Entry]:
    """All of the run's, or those that may have a `wanted` digest. It holds no transaction open."""
    table = db.tables.row_index
    order = table.c["digest", "seq", "table_id"]
    every = select(*order, table.c.digests).where(table.c.run_id == run_id).order_by(*order)
    single = table.c.digest >= 0 if wanted is None else table.c.digest.in_(wanted)
    for part, most in ((table.c.digest < 0, _LARGE_A_READ), (single, _SMALL_A_READ)):
        query = every.where(part)
        while True:
            with db.read() as connection:
                db.expect_lookups(connection)
                rows = connection.execute(query.limit(most)).all()
            for row in rows:
                packed = row.digests
                yield Entry(row.seq, row.table_id, struct.unpack(f"<{len(packed) // 4}I", packed))
            if len(rows) < most:
                break
            query = every.where(part, tuple_(*order) > tuple(rows[-1][:3]))


def first_records(db: Database, connection: Connection, run_id: str) -> dict[str, int]:
    """For each table's id, the `seq` of the first record that has rows of it."""
    table = db.tables.row_index
    query = select(table.c.table_id, func.min(table.c.seq)).where(table.c.run_id == run_id)
    found = connection.execute(query.group_by(table.c.table_id))
    return {table_id: seq for table_id, seq in found if table_id != UNIQUE}


def seqs(
    db: Database, connection: Connection, run_id: str, first: int, last: int, table_id: str
) -> list[int]:
    """The next of the records from `first` to `last` that have rows of a table."""
    table = db.tables.row_index
    query = select(table.c.seq).filter_by(run_id=run_id, table_id=table_id).distinct()
    query = query.where(table.c.seq.between(first, last)).order_by(table.c.seq)
    return list(connection.scalars(query.limit(_SMALL_A_READ)))


def has_more_than(db: Database, connection: Connection, run_id: str, rows: int) -> bool:
    table = db.tables.row_index
    sizes = select(func.length(table.c.digests).label("size")).where(
        table.c.run_id == run_id, table.c.table_id != UNIQUE
    )
    total = connection.scalar(select(func.sum(sizes.limit(rows + 1).subquery().c.size)))
    return (total or 0) > 4 * rows
