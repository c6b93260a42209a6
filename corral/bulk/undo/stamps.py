"""Finds out which columns are a trigger's own, by writing a row in a savepoint and reading it.

A stamp says when, by whom or how often a row was written. It holds nothing of the row's data, so an
undo need not restore it, and its change is no conflict. Triggers' source only says what to try.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

from sqlalchemy.exc import DBAPIError

from corral.bulk.undo.changes import Change, Values
from corral.db.rows.access import Key, Wanted
from corral.db.rows.catalog import Table
from corral.db.rows.restoring import Occasion, Restorer
from corral.db.rows.writes import Row, Step, same

_ROUNDING = timedelta(seconds=1)
_JULIAN_1970 = 2440587.5
_TIMES = re.compile("time|date", re.IGNORECASE)

Findings = dict[tuple[str, str], bool]
"""Whether a column is a stamp, by its table's id and its name. An activity keeps them."""


def is_stamp(occasion: Occasion, before: Any, after: Any) -> bool:
    """Whether a column that went from `before` to `after` got a stamp's value."""
    return _is_now(occasion, after) or after in occasion.names or _has_risen(before, after)


def _has_risen(before: Any, after: Any) -> bool:
    try:
        return int(str(after)) > int(str(before))
    except ValueError:
        return False


def _is_now(occasion: Occasion, value: Any) -> bool:
    first, last = occasion.began - _ROUNDING, occasion.now + _ROUNDING
    zones = (occasion.now.tzinfo, UTC)
    with contextlib.suppress(ValueError):
        number = float(str(value))
        seconds = (number, number / 1e3, number / 1e6, (number - _JULIAN_1970) * 86400)
        return any(first.timestamp() <= each <= last.timestamp() for each in seconds)
    with contextlib.suppress(ValueError):
        day = date.fromisoformat(str(value))
        return any(day == each.astimezone(zone).date() for each in (first, last) for zone in zones)
    with contextlib.suppress(ValueError):
        moment = datetime.fromisoformat(str(value))
        return any(first <= moment.replace(tzinfo=moment.tzinfo or zone) <= last for zone in zones)
    return False


class Stamps:
    def __init__(self, restorer: Restorer, recorded: Wanted, findings: Findings) -> None:
        self._restorer, self._recorded, self._findings = restorer, recorded, findings

    def of(self, table: Table) -> set[str]:
        """The columns that a trigger has been seen to stamp, whatever is written to them."""
        return {name for name in table.columns if self._findings.get((table.id, name))}

    def examine(self, table: Table, rows: Sequence[Row]) -> None:
        """`rows` are whole, and as the transaction found them.

        Once it has written a row, a time that a trigger keeps looks like one that it stamps.
        """
        if self._restorer.overrules_triggers:
            return
        untried = [name for name in _candidates(table) if (table.id, name) not in self._findings]
        occasion = self._restorer.occasion(table) if untried else None
        for name in untried:
            assert occasion is not None
            at = table.stored.index(name)
            # A row that bears this session's name already can show nothing, and NULL shows less.
            telling = [row for row in rows if row[at] is None or row[at] not in occasion.names]
            if telling:
                row = next((row for row in telling if row[at] is not None), telling[0])
                self._try(table, tuple(row[: len(table.key)]), name, row[at])

    def _try(self, table: Table, key: Key, name: str, value: Any) -> None:
        """The second value is for a trigger that fires only if the row changes."""
        other = "2000-01-01" if _TIMES.search(table.columns[name].type) else None
        for written in (value, "0" if value is other is None else other):
            try:
                first, second = self._after(table, key, [{name: written}, {name: written}], [name])
            except DBAPIError:
                if written is value:
                    return  # The row can't be written just now, which says nothing of the column.
                break
            occasion, got = self._restorer.occasion(table), first[name]
            counts = _has_risen(value, got) and _has_risen(got, second[name])
            if got not in (value, written) and (counts or is_stamp(occasion, None, got)):
                self._findings[table.id, name] = True
                return
            if got == value != written and _is_now(occasion, got):
                return  # It may have been stamped with the time that it had.
        self._findings[table.id, name] = False

    def following(self, change: Change) -> set[str]:
        """The derived columns that a trigger works out anew when the run's own columns change.

        Such a column moves when the old values are written, and returns with the present ones. One
        that does not return holds something that the app has put there.
        """
        table, old, new, derived = (
            change.table,
            change.old or {},
            change.new or {},
            change.step.derived,
        )
        own = [name for name in old if name not in (*table.key, *derived)]
        found = self._restorer.lock(table, table.stored, [change.key]) if own else ()
        if not (found and table.has_triggers):
            return set()
        now = dict(zip(table.stored, found[0], strict=True))
        sides = [{name: side[name] for name in own} for side in (old, new, now)]
        try:
            *between, end = self._after(table, change.key, sides, derived)
        except DBAPIError:
            return set()
        occasion = self._restorer.occasion(table)
        return {
            name
            for name in derived
            if _is_now(occasion, end[name])
            or (_has_risen(now[name], between[0][name]) and _has_risen(between[0][name], end[name]))
            or (same(end[name], now[name]) and any(each[name] != now[name] for each in between))
        }

    def _after(
        self, table: Table, key: Key, writes: Sequence[Values], columns: Sequence[str]
    ) -> list[Values]:
        """What `columns` of a row hold after each of `writes`, all of which are rolled back."""
        restorer, found = self._restorer, []
        with restorer.rows.trial(), restorer.writing([table], self._recorded) as writer:
            for values in writes:
                row = [(*key, *values.values())]
                writer.write([Step(table.id, [*table.key, *values], row, row)])
                read = restorer.lock(table, columns, [key]) or [[None] * len(columns)]
                found.append(dict(zip(columns, read[0], strict=True)))
        return found


def _candidates(table: Table) -> Iterator[str]:
    """The times, and the columns that a trigger seems to assign or is given as an argument."""
    source = " ".join(each.source for each in table.triggers if "UPDATE" in each.events)
    for name in table.stored[len(table.key) :] if source else ():
        word = re.escape(name)
        named = rf'\.\s*"?{word}"?\s*:?=|\binto\s+\w+\."?{word}\b|(?:\s|\\000){word}\\000'
        if _TIMES.search(table.columns[name].type) or re.search(named, source, re.IGNORECASE):
            yield name
