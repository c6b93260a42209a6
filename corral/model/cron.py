"""Rewrites the cron expressions that cronsim refuses: names, and ranges that wrap around."""

from __future__ import annotations

import re
from dataclasses import dataclass

from cronsim import CronSimError

_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_RANGE = re.compile(r"(\w+)-(\w+)(?:/0*([1-9]\d*))?", re.ASCII)


@dataclass(frozen=True)
class _Cycle:
    """The values of a cron field, which wrap around from the last to the first."""

    values: range
    names: str = ""
    highest: int = 0
    """A further number that the field allows, as 7 is another name for Sunday."""

    def unwrapped(self, term: str) -> str:
        """A range that ends before it begins becomes a list. Any other term stays as it is."""
        if not (found := _RANGE.fullmatch(term)):
            return term
        first, last = self._number(found[1]), self._number(found[2])
        if first is None or last is None or first <= last:
            return term
        low, size = self.values.start, len(self.values)
        steps = range(0, (last - first) % size + 1, int(found[3] or 1))
        return ",".join(str(low + (first - low + each) % size) for each in steps)

    def _number(self, word: str) -> int | None:
        if word in (names := self.names.split()):
            return self.values[names.index(word)]
        is_allowed = word.isdigit() and (int(word) in self.values or 0 < int(word) == self.highest)
        return int(word) if is_allowed else None


# Months differ in length, so a range of days of the month can't wrap.
_FIELDS = (
    _Cycle(range(60)),
    _Cycle(range(60)),
    _Cycle(range(24)),
    _Cycle(range(0)),
    _Cycle(range(1, 13), "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"),
    _Cycle(range(7), "SUN MON TUE WED THU FRI SAT", highest=7),
)


def plain(expression: str) -> str:
    """An expression for the same times, in the form that cronsim reads."""
    if (name := expression.strip().lower()).startswith("@"):
        if name not in _NAMED:
            raise CronSimError(f"it names no time, as {', '.join(_NAMED)} do")
        return _NAMED[name]
    fields = expression.upper().split()
    if len(fields) not in (5, 6):
        return expression
    pairs = zip(_FIELDS[-len(fields) :], fields, strict=True)
    return " ".join(",".join(map(cycle.unwrapped, field.split(","))) for cycle, field in pairs)
