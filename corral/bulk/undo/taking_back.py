"""Takes some items of a run back, in the open transaction."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from corral.bulk.undo import plan
from corral.bulk.undo.waves import waves
from corral.db.rows.access import Wanted, as_items
from corral.db.rows.catalog import Catalog
from corral.db.rows.restoring import Restorer
from corral.db.rows.writes import Step
from corral.store.undo import Record


def steps_of(record: Record, owners: Mapping[int, int]) -> Iterator[Step]:
    """The changes of the items whose places `owners` has, last first, under their new owners."""
    for step in reversed(record.steps):
        if rows := [at for at in reversed(range(len(step.owners))) if step.owners[at] in owners]:
            yield dataclasses.replace(
                step,
                old=step.old and [step.old[at] for at in rows],
                new=step.new and [step.new[at] for at in rows],
                owners=[owners[step.owners[at]] for at in rows],
            )


def inverted(record: Record, undone: set[int]) -> list[Step]:
    """What an undo would write for `record`, if nothing had changed since."""
    owners = {at: at for at in range(len(record.items)) if at not in undone}
    return [dataclasses.replace(s, old=s.new, new=s.old) for s in steps_of(record, owners)]


def take_back(
    rows: Restorer,
    steps: Sequence[Step],
    recorded: Wanted,
    force: bool,
    assumed: Sequence[Any] = (),
) -> tuple[list[Step], dict[int, plan.Conflict]]:
    """Gives what was written, and why each of the other items was left whole.

    `assumed` is for a dry run: rows from `shared_rows`, as its earlier transactions left them.
    """
    decided = plan.plan(rows, plan.changes_of(rows, steps), force, assumed)
    written: list[Step] = []
    if tables := list(dict.fromkeys(change.table for change in decided.changes)):
        with rows.restoring(tables, recorded) as write:
            for wave in waves(decided.changes):
                write(wave)
                written += wave
    return written, decided.conflicts


def shared_rows(catalog: Catalog, earlier: Sequence[Any], written: Sequence[Step]) -> list[Any]:
    """The table, key and latest values of changed rows. Those changed more than once come last."""
    latest = {(table_id, tuple(key)): values for table_id, key, values in earlier}
    times = Counter(latest.keys())
    for step in written:
        width = len(catalog[step.table].key)
        for row in step.new if step.old and step.new else ():
            times[place := (step.table, tuple(row[:width]))] += 1
            latest[place] = latest.pop(place, {}) | dict(zip(step.columns, row, strict=True))
    return [[*place, latest[place]] for place in sorted(latest, key=lambda each: times[each] > 1)]


def samples(catalog: Catalog, steps: Sequence[Step], size: int) -> dict[str, list[dict[str, Any]]]:
    """The first `size` changes to each table, as a dry run reports them."""
    found: dict[str, list[dict[str, Any]]] = {}
    for step in steps:
        table = catalog[step.table]
        sample = found.setdefault(table.name, [])
        first = len(table.key) if step.verb == "changed" else 0
        for at, row in enumerate(step.rows[: size - len(sample)]):
            before, after = (
                {
                    name: int(value) if table.columns[name].integer and value else value
                    for name, value in zip(step.columns[first:], side[at][first:], strict=True)
                    if not table.columns[name].hidden
                }
                if side
                else {}
                for side in (step.old, step.new)
            )
            (key,) = as_items(table, [row])
            key = key if len(table.key) > 1 else [key]
            sample.append({"change": step.verb, "key": key, "before": before, "after": after})
    return found
