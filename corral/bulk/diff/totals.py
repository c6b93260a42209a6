"""Sums up a diff by column."""

from __future__ import annotations

import decimal
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from corral.model.info import RowChange
from corral.model.text import tidy

_EXACT = decimal.Context(prec=1000, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN, traps=[])
_NUMBERS = (int, Decimal, float)


@dataclass(slots=True)
class Total:
    """One column, in the rows of its table that have one verb."""

    table: str
    column: str
    verb: str
    rows: int = 0
    before: Decimal | None = None
    """The sum of its numbers in those rows, if it has any."""
    after: Decimal | None = None


def totals(changes: Iterable[RowChange], keys: dict[str, Any]) -> list[Total]:
    """Has each column that changed, and the amounts of inserted and deleted rows.

    `keys` has for each table the columns that are keys or references, whose sums mean nothing.
    """
    found: dict[tuple[str, str, str], Total] = {}
    for table, _, verb, before, after in changes:
        for name in before or after:
            if (total := found.get(place := (table, name, verb))) is None:
                total = found[place] = Total(*place)
            total.rows += 1
            total.before = _plus(total.before, before.get(name))
            total.after = _plus(total.after, after.get(name))
    for total in found.values():
        if total.column in keys.get(total.table, ()) or total.column.endswith("_id"):
            total.before = total.after = None
    return [t for t in found.values() if t.verb == "changed" or (t.before, t.after) != (None, None)]


def _plus(total: Decimal | None, value: Any) -> Decimal | None:
    if type(value) not in _NUMBERS:
        return total
    return _EXACT.add(total or 0, Decimal(str(tidy(value))) if type(value) is float else value)
