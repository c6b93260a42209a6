"""Merges the several writes that one statement makes to one row on SQLite.

A trigger sets a column such as `updated_at` by an UPDATE of its own, and so does a foreign key by
which the row refers to itself. Such a write may be nested inside the statement's own.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from corral.db.rows.catalog import Catalog, Table
from corral.db.rows.writes import Row, Step, same


@dataclass
class _Write:
    table: Table
    old: Row | None
    new: Row | None

    def sets(self, columns: Collection[str]) -> bool:
        """Whether it is an insert, or changes one of `columns`, which are in lower case."""
        if self.old is None or self.new is None:
            return True
        values = zip(self.table.stored, self.old, self.new, strict=True)
        return any(name.lower() in columns and not same(a, b) for name, a, b in values)

    def take_in(self, old: Row, new: Row, assigned: Collection[str]) -> None:
        """Merges in the enclosing update, whose logged values lack part of this nested write."""
        assert self.old and self.new
        first, last = list(self.old), list(self.new)
        for at in (at for at, pair in enumerate(zip(old, new, strict=True)) if not same(*pair)):
            if same(first[at], new[at]):  # It had been stored when this write began.
                first[at] = old[at]
            elif same(last[at], old[at]) or self.table.stored[at].lower() in assigned:
                last[at] = new[at]
        self.old, self.new = first, last


def merged(
    catalog: Catalog, steps: Iterable[Step], direct: Collection[str], assigned: Collection[str]
) -> Iterator[Step]:
    """Merges the `steps` of one statement, which sets `assigned` in the tables `direct`."""
    writes: list[_Write] = []
    latest: dict[Any, _Write] = {}
    for step in steps:
        table = catalog[step.table]
        for at, row in enumerate(step.rows):
            write = _Write(
                table, step.old[at] if step.old else None, step.new[at] if step.new else None
            )
            former = latest.get(place := (table, *row[: len(table.key)]))
            if former and former.new and write.old:
                if former.old and write.new and not all(map(same, former.new, write.old)):
                    former.take_in(write.old, write.new, assigned)
                    continue
                write.old = former.new
                is_stamp = not (former.sets(assigned) and write.sets(assigned))
                if write.new and is_stamp and table.name.lower() in direct:
                    former.new = write.new
                    continue
            latest[place] = write
            writes.append(write)
    for (table, *_), alike in itertools.groupby(writes, lambda w: (w.table, not w.old, not w.new)):
        group = list(alike)
        old, new = [w.old for w in group if w.old], [w.new for w in group if w.new]
        rest = (
            table.stored[len(table.key) :] if old and new and table.name.lower() in direct else []
        )
        derived = [name for name in rest if name.lower() not in assigned]
        yield Step(table.id, table.stored, old or None, new or None, derived)
