"""What a preview or a dry run of an undo shows and remembers."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Any

from corral.bulk.undo.taking_back import steps_of
from corral.db.rows.catalog import Catalog
from corral.db.rows.writes import Columns, Step
from corral.store.undo import Record


def inverted(record: Record, undone: set[int]) -> list[Step]:
    """What an undo would write for `record`, if nothing had changed since."""
    owners = {at: at for at in range(len(record.items)) if at not in undone}
    return list(map(_inverted, steps_of(record, owners)))


def _inverted(step: Step) -> Step:
    """The reverse of `step`, without versions and stamps, which an undo may not restore."""
    if not (step.old and step.new):
        return dataclasses.replace(step, old=step.new, new=step.old)
    hidden = {step.version, *set(step.stamps).intersection(step.derived)}
    places = [at for at, name in enumerate(step.columns) if name not in hidden]
    old, new = (
        Columns([Columns.of(rows).lists[at] for at in places]) for rows in (step.new, step.old)
    )
    return Step(step.table, [step.columns[at] for at in places], old, new)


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
