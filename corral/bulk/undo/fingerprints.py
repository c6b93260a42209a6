"""Tells a changed row from another that has got its key since.

SQLite gives a new row the highest key plus one, so the keys at a table's end are used again once
their rows are deleted. For those rows, a run keeps a checksum of each column that it left alone.
"""

from __future__ import annotations

import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from corral.bulk.undo.changes import Values
from corral.db.internals.models import model_of
from corral.db.rows.catalog import Table
from corral.db.rows.restoring import Restorer
from corral.db.rows.writes import Columns, Step

_LAST_KEYS = 1000


def _checksum(value: object) -> int:
    return 0 if value is None else zlib.crc32(repr(value).encode()) or 1


def add(restorer: Restorer, steps: Sequence[Step]) -> None:
    """Gives one transaction's `steps` their fingerprints. The table's last row is among them."""
    by_table = defaultdict(list)
    for step in steps:
        if step.verb == "changed":
            by_table[restorer.catalog[step.table]].append(step)
    for table, its in by_table.items():
        if not restorer.reuses_keys(table) or (last := restorer.last_key(table)) is None:
            continue
        written = {name for each in its for name in (*each.columns, each.version)}
        written |= model_of(restorer.catalog, table).stamps
        source = " ".join(each.source for each in table.triggers)  # A stamp says nothing of a row.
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
    """It does if a unique value differs, or at least two of its other columns and half of them."""
    pairs = zip(fingerprints["columns"], fingerprints["rows"].get(str(key), ()), strict=False)
    kept = {name: checksum for name, checksum in pairs if name in now}
    differing = [name for name, checksum in kept.items() if checksum != _checksum(now[name])]
    is_unique = any((name,) in table.uniques and kept[name] for name in differing)
    return is_unique or len(differing) >= max(2, len(kept) / 2)
