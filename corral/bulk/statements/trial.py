"""Tries a statement's triggers on a sample of its rows, before the run changes any.

Most triggers touch only their own row, and `watching.py` checks that in each range. One that does
not may still be harmless, such as one that recounts a parent's children. So the sample is written
by one statement, and then row by row in several orders. The results must be the same.
"""

from __future__ import annotations

import json
import random
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any

from sqlalchemy.exc import DBAPIError

from corral.bulk.statements import cascades
from corral.bulk.statements.functions import check_counts
from corral.bulk.statements.independence import reading
from corral.bulk.statements.parts import refusing
from corral.bulk.statements.ranged import Ranged
from corral.bulk.statements.watching import shared_table
from corral.db.rows.access import Key, Rows
from corral.db.rows.observing import Change
from corral.model import timing
from corral.model.errors import InvalidInput

_SAMPLE = 256
_FIRST = 16
_TRIES = 3

Changes = dict[str, Change]


def try_out(rows: Rows, ranged: Ranged) -> bool:
    """Refuses what ranges would not reproduce. Gives whether each range must be watched."""
    verdict = ranged.verdict
    reach, effects = verdict.reach, verdict.effects
    triggers, functions = effects.triggers, effects.functions
    has_code, must_compare = verdict.has_code, verdict.needs_trial
    if not (has_code or must_compare):
        return False
    if verdict.is_suspect:
        check_counts(rows)
    if not (must_compare or verdict.is_suspect):
        if not rows.observer.keeps_counts():
            return False
        if verdict.plan.volatile or triggers.uses_sequence or functions.uses_sequence:
            return True  # A rehearsal would leave a gap in the numbers of a sequence.
    trial = _Trial(rows, ranged)
    table = trial.repeated(trial.shared_table) if has_code else None
    is_the_functions = functions.may_use(reach.names) or not (triggers.exists or must_compare)
    if table in reach.written and is_the_functions:
        raise reading(rows, table, "A function of the statement, or of a default or policy, uses")
    if not (table or must_compare):
        return True
    trial.repeated(trial.compare)
    return False


class _Trial:
    def __init__(self, rows: Rows, ranged: Ranged) -> None:
        self._rows, self._ranged, self._observer = rows, ranged, rows.observer
        with refusing(), self._observer.rehearsal():
            self._keys = ranged.outermost(rows, _SAMPLE)
        if len(self._keys) > _FIRST:
            began = time.monotonic()
            with self._observer.rehearsal():
                self._succeeds(self._keys[:_FIRST])
            affordable = int(_FIRST * timing.STATEMENT_TRIAL / (time.monotonic() - began))
            del self._keys[max(_FIRST, affordable) :]

    def repeated(self, step: Callable[[list[Key]], str | None]) -> str | None:
        """Runs `step` on the sample, and after an error again without the rows that fail."""
        size = len(self._keys)
        for _ in range(_TRIES - 1):
            try:
                return step(self._keys)
            except DBAPIError as error:
                self._check_goes_on(error)
                with self._observer.rehearsal():
                    left = [key for key in self._keys if self._succeeds([key])]
                if self._observer.is_conflict(error.orig or error) and 2 * len(left) < size:
                    raise  # Too few are left to judge by. The list is taken again, from the start.
                self._keys = left
        with refusing():
            return step(self._keys)

    def shared_table(self, keys: list[Key]) -> str | None:
        """Deletes are also tried row by row, as a trigger can't write a row that is deleted."""
        rows, ranged = self._rows, self._ranged
        table = shared_table(rows, ranged, keys)
        if ranged.parts.deletes and ranged.verdict.is_suspect:
            each = [[key] for key in keys]
            return (
                table
                or shared_table(rows, ranged, *each)
                or shared_table(rows, ranged, *each[::-1])
            )
        return table

    def _succeeds(self, keys: Sequence[Key]) -> bool:
        """Whether the rows can be written. If so, they stay until the enclosing rollback."""
        try:
            with self._rows.connection.begin_nested():
                self._ranged.rehearse(self._rows, keys)
        except DBAPIError as error:
            self._check_goes_on(error)
            return False
        return True

    def _check_goes_on(self, error: DBAPIError) -> None:
        cause = error.orig or error
        if not (self._observer.is_about_rows(cause) or self._observer.is_conflict(cause)):
            raise error

    def _changes(self, ranges: Sequence[Sequence[Key]]) -> Changes:
        def work() -> None:
            for keys in ranges:
                self._ranged.rehearse(self._rows, keys)

        return self._observer.changes(work, self._ranged.verdict.plan.writes)

    def compare(self, keys: list[Key]) -> None:
        whole, each = self._changes([keys]), [[key] for key in keys]
        try:
            results = list(map(self._changes, _orders(each)))
        except DBAPIError as error:
            if not self._observer.is_about_rows(error.orig or error):
                raise
            said = str(error.orig).partition("\n")[0].rstrip(".")
            raise _differs(f"it fails, as the single statement does not ({said})") from None
        again, verdict = self._changes([keys]), self._ranged.verdict
        for table in sorted(set(whole).union(again, *results)):
            one, other, *ranged = (found.get(table, Change()) for found in (whole, again, *results))
            # What differs between two runs of the single statement is a time, a serial or the like.
            noise = _unlike(one, other) | (
                verdict.volatile if table in verdict.reach.target else set()
            )
            if any(_net(one, noise) != _net(change, noise) for change in ranged):
                name = cascades.name_of(self._rows, table)
                raise _differs(f"it leaves other rows in {name} than the single statement does")


def _orders(ranges: list[list[Key]]) -> list[list[list[Key]]]:
    """A few rows more easily give the same result by chance, so they are tried in more orders."""
    draw, times = random.Random(0), 4 if len(ranges) <= _FIRST else 1
    shuffled = (draw.sample(ranges, len(ranges)) for _ in range(times * (len(ranges) > 2)))
    return [ranges, ranges[::-1], *shuffled]


def _differs(how: str) -> InvalidInput:
    return InvalidInput(
        f"Corral tried the statement out on some of its rows, and in ranges {how}. A trigger, a "
        "rule or a foreign key makes one row depend on others, or acts once for each statement. "
        "Run it as one statement, disable the trigger meanwhile, or write a handler with in_order."
    )


def _unlike(one: Change, other: Change) -> set[str]:
    """The columns in which the two have different values."""
    names = {name for row in one.added[:1] + other.added[:1] for name in row}

    def values(change: Change, name: str) -> Counter[str]:
        return Counter(_spelled(row[name]) for row in change.added)

    return {name for name in names if values(one, name) != values(other, name)}


def _net(change: Change, noise: Collection[str]) -> tuple[int, Counter[Any], Counter[Any]]:
    added, removed = (
        Counter(tuple(_spelled(v) for name, v in row.items() if name not in noise) for row in found)
        for found in (change.added, change.removed)
    )
    return change.growth, added - removed, removed - added


def _spelled(value: Any) -> str:
    """A sum of floats depends on the order of its terms, in its last digits."""
    if isinstance(value, float):
        return f"{round(value, 9) + 0.0:.10g}"
    return json.dumps(value, sort_keys=True, default=repr)
