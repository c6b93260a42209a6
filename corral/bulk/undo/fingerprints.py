"""Checksums of the columns that a run left alone, by which an undo learns what became of a row.

On a table with triggers, one for each row tells whether the app has written it since. And SQLite
gives a new row the highest key plus one, so the keys at a table's end are used again once their
rows are deleted. For those, one for each column tells a row from another that has got its key.
"""

from __future__ import annotations

import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from corral.bulk.undo.changes import Change, Values
from corral.db.internals.models import model_of
from corral.db.rows.catalog import Table
from corral.db.rows.restoring import Restorer
from corral.db.rows.writes import Columns, Row, Step

_LAST_KEYS = 1000


def _checksum(value: object) -> int:
    return 0 if value is None else zlib.crc32(repr(value).encode()) or 1


def _others(table: Table, step: Step) -> list[str]:
    written = {*step.columns, *step.stamps, step.version}
    return [name for name in table.stored if name not in written]


def add_checksums(table: Table, step: Step, rows: Sequence[Row]) -> None:
    """Stores a checksum of each row's untouched columns. `rows` are whole, as `step` left them."""
    places, width = [table.stored.index(name) for name in _others(table, step)], len(table.key)
    step.checksums = {
        str(tuple(row[:width])): _checksum([row[at] for at in places]) for row in rows
    }


def is_untouched(change: Change, now: Values) -> bool:
    """Whether the columns that the run left alone are known to be as it left them."""
    checksum = _checksum([now[name] for name in _others(change.table, change.step)])
    return (change.step.checksums or {}).get(str(change.key)) == checksum


def add(restorer: Restorer, steps: Sequence[Step]) -> None:
    """Adds fingerprints to one transaction's `steps`, including one of the table's last row."""
    by_table = defaultdict(list)
    for step in steps:
        if step.verb == "changed":
            by_table[restorer.catalog[step.table]].append(step)
    for table, its in by_table.items():
        if (last := restorer.last_reusable_key(table)) is None:
            continue
        written = {name for each in its for name in (*each.columns, each.version)}
        written |= model_of(restorer.catalog, table).stamps
        source = " ".join(each.source for each in table.triggers)  # Stamps don't identify a row.
        columns = [
            name
            for name in table.stored
            if not (name in written or re.search(rf"(?i)[^.\w]{re.escape(name)}\W?\s*=", source))
        ]
        near = [
            [k for k in Columns.of(each.rows).lists[0] if k > last - _LAST_KEYS] for each in its
        ]
        if not (columns and any(near)):
            continue
        keys = [(key,) for key in {last}.union(*near)]
        found = restorer.lock(table, [*table.key, *columns], keys)
        sums = {key: list(map(_checksum, values)) for key, *values in found}
        for step, own in zip(its, near, strict=True):
            if own:
                rows = {str(key): sums[key] for key in (*own, last) if key in sums}
                step.fingerprints = {"columns": columns, "rows": rows, "last": last}


def looks_like_another(table: Table, fingerprints: dict[str, Any], key: int, now: Values) -> bool:
    """Whether a unique value differs, or at least two and at least half of the other columns."""
    pairs = zip(fingerprints["columns"], fingerprints["rows"].get(str(key), ()), strict=False)
    kept = {name: checksum for name, checksum in pairs if name in now}
    differing = [name for name, checksum in kept.items() if checksum != _checksum(now[name])]
    is_unique = any((name,) in table.uniques and kept[name] for name in differing)
    return is_unique or len(differing) >= max(2, len(kept) / 2)
