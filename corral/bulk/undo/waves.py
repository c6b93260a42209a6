"""Gathers an undo's changes into waves, each of which the database can write at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from corral.bulk.undo.plan import Change
from corral.db.rows.writes import Step


def waves(changes: Iterable[Change]) -> Iterator[list[Step]]:
    """A wave ends where the verb changes, a row comes again, or a unique value passes on."""
    steps: dict[Any, Step] = {}
    rows: set[Any] = set()
    freed: set[Any] = set()
    verb = None
    for owner, table, key, old, new, derived in changes:
        unique = table.checked_by_row.intersection(old) if old and new else ()
        takes = new and any((table, name, new[name]) in freed for name in unique)
        if steps and (verb != (old is None, new is None) or (table, key) in rows or takes):
            yield list(steps.values())
            steps, rows, freed = {}, set(), set()
        verb = (old is None, new is None)
        rows.add((table, key))
        if old and unique:
            freed.update(
                (table, n, old[n]) for n in unique if old[n] is not None and n not in table.key
            )
        columns = tuple(old or new or ())
        if (step := steps.get((table, columns))) is None:
            sides: list[Any] = [None if side is None else [] for side in (old, new)]
            step = steps[table, columns] = Step(table.id, list(columns), sides[0], sides[1])
            step.derived = [name for name in derived if name in columns]
        step.owners.append(owner)
        if old and step.old is not None:
            step.old.append(list(old.values()))
        if new and step.new is not None:
            step.new.append(list(new.values()))
    if steps:
        yield list(steps.values())
