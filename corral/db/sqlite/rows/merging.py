"""A trigger on SQLite stamps a row by an UPDATE of its own. Here that joins the write it is for."""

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


def merged(
    catalog: Catalog, steps: Iterable[Step], direct: Collection[str], assigned: Collection[str]
) -> Iterator[Step]:
    """`steps` are one statement's, which sets the columns `assigned` of the tables `direct`."""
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
                write.old = former.new  # SQLite gives the row as it was ahead of a BEFORE trigger.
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
