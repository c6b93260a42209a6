"""Finds the columns that triggers stamp, by writing a row in a savepoint and reading it back.

A stamp, such as `updated_at`, says when, by whom or how often a row was written. It holds none of
the row's data, so an undo need not restore it, and a change to it is no conflict. The source of the
triggers only decides which columns to test.
"""

from __future__ import annotations

import contextlib
import re
import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

from sqlalchemy.exc import DBAPIError

from corral.bulk.undo.changes import Change, Values
from corral.db.rows.access import Key, Wanted
from corral.db.rows.catalog import Column, Table
from corral.db.rows.restoring import Restorer, StampValues
from corral.db.rows.writes import Columns, Row, Step, same

_ROUNDING = timedelta(seconds=1)
_FARTHEST_ZONE = timedelta(hours=15)
_JULIAN_1970 = 2440587.5
_TIMES = re.compile("time|date", re.IGNORECASE)

Findings = dict[tuple[str, str], bool]
"""Whether a column is a stamp, by its table's id and its name. An activity keeps them."""


def belongs_to(current: StampValues, value: Any) -> bool:
    """Whether `value` is the present time, or one of the session's names."""
    return value in current.names or _is_now(current, value)


def has_risen(before: Any, after: Any) -> bool:
    try:
        return int(str(after)) > int(str(before))
    except ValueError:
        return False


def _is_now(current: StampValues, value: Any) -> bool:
    first, last = current.began - _ROUNDING, current.now + _ROUNDING
    zones = (current.now.tzinfo, UTC)
    with contextlib.suppress(ValueError):
        number = float(str(value))
        seconds = (number, number / 1e3, number / 1e6, (number - _JULIAN_1970) * 86400)
        return any(first.timestamp() <= each <= last.timestamp() for each in seconds)
    with contextlib.suppress(ValueError):
        day = date.fromisoformat(str(value))
        return any(day == each.astimezone(zone).date() for each in (first, last) for zone in zones)
    with contextlib.suppress(ValueError):
        moment = datetime.fromisoformat(str(value))
        ago = last - moment.replace(tzinfo=moment.tzinfo or UTC)
        if moment.tzinfo is None and abs(ago) < _FARTHEST_ZONE:  # It may be any zone's time.
            ago %= timedelta(minutes=15)
        cut_off = timedelta(minutes=not (moment.second or moment.microsecond))
        return timedelta() <= ago <= last - first + cut_off
    return False


class Stamps:
    def __init__(self, restorer: Restorer, recorded: Wanted, findings: Findings) -> None:
        self._restorer, self._recorded, self._findings = restorer, recorded, findings

    def of(self, table: Table) -> set[str]:
        """The columns that a trigger has been seen to stamp, whatever is written to them."""
        return {name for name in table.columns if self._findings.get((table.id, name))}

    def of_update(self, table: Table, old: Sequence[Row], new: Sequence[Row]) -> set[str]:
        """The stamps that an update has set in all of these whole rows.

        A trigger that skipped one of the rows is conditional, so its column counts as data.
        """
        names = [n for n in _candidates(table) if self._findings.get((table.id, n)) is not False]
        if self._restorer.overrules_triggers or not names:
            return set()
        current, stamps = self._restorer.stamp_values(table), set()
        for name in names:
            at, is_known = table.stored.index(name), (table.id, name) in self._findings
            pairs = zip(Columns.of(old).lists[at], Columns.of(new).lists[at], strict=True)
            in_doubt = {after for before, after in pairs if before == after or not is_known}
            if all(belongs_to(current, each) for each in in_doubt):
                stamps.add(name)
        return stamps

    def examine(self, table: Table, rows: Sequence[Row]) -> None:
        """Tests the table's untested columns on `rows`, which are whole and not yet written.

        After a write in this transaction, a time that a trigger preserves would look like a stamp.
        """
        if self._restorer.overrules_triggers:
            return
        untried = [name for name in _candidates(table) if (table.id, name) not in self._findings]
        current = self._restorer.stamp_values(table) if untried else None
        for name in untried:
            assert current is not None
            at = table.stored.index(name)
            # A row that already holds this session's name can't show a stamp. NULL is a last
            # resort.
            telling = [row for row in rows if row[at] is None or row[at] not in current.names]
            if telling:
                row = next((row for row in telling if row[at] is not None), telling[0])
                self._try(table, tuple(row[: len(table.key)]), name, row[at])

    def _try(self, table: Table, key: Key, name: str, value: Any) -> None:
        """Tests one column with its own value, and with another in case a trigger needs a change.

        NULL is never written, since a trigger that only fills in a default would replace that too.
        """
        other = _other_than(table.columns[name], value)
        for written in [other] if value is None else [value, other]:
            try:
                first, second = self._after(table, key, [{name: written}, {name: written}], [name])
            except DBAPIError:
                if written is value:
                    return  # The row can't be written just now, which says nothing of the column.
                break
            current, got = self._restorer.stamp_values(table), first[name]
            advances = _advances(table, name, got, second[name])
            if got not in (value, written) and (advances or belongs_to(current, got)):
                self._findings[table.id, name] = True
                return
            if got == value != written and _is_now(current, got):
                return  # It may have been stamped with the time that it had.
        self._findings[table.id, name] = False

    def returning(self, table: Table, key: Key, back: Values, former: Values) -> set[str]:
        """The columns that a trigger sets to their `former` values when `back` is written."""
        try:
            (found,) = self._after(table, key, [back], list(former)) if back else [{}]
        except DBAPIError:
            return set()
        return {name for name, value in found.items() if same(value, former[name])}

    def following(self, change: Change) -> set[str]:
        """The columns that a trigger recomputes when the columns that the run set change.

        Such a column changes when the old values are written, and changes back with the present
        ones. One that does not change back holds something that the app has put there.
        """
        table, derived = change.table, change.step.derived
        old, new = change.old or {}, change.new or {}
        own = [name for name in old if name not in (*table.key, *derived)]
        found = self._restorer.lock(table, table.stored, [change.key]) if own else ()
        if not (found and table.triggers):
            return set()
        now = dict(zip(table.stored, found[0], strict=True))
        sides = [{name: side[name] for name in own} for side in (old, new, now)]
        try:
            *between, end = self._after(table, change.key, sides, derived)
        except DBAPIError:
            return set()
        current = self._restorer.stamp_values(table)
        return {
            name
            for name in derived
            if (_is_now(current, between[0][name]) and _is_now(current, end[name]))
            or (has_risen(now[name], between[0][name]) and has_risen(between[0][name], end[name]))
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


def _advances(table: Table, name: str, first: Any, second: Any) -> bool:
    """Whether two equal writes stepped a counter or drew a new UUID, rather than a salted hash."""
    if any(name.lower() in each.columns for each in table.triggers):
        return False  # The trigger may be working on the value that was written.
    return first != second if table.columns[name].type == "uuid" else has_risen(first, second)


def _other_than(column: Column, value: Any) -> str:
    """Some value that a column of a stamp's usual types can hold."""
    if _TIMES.search(column.type):
        return "2000-01-01"
    return str(uuid.UUID(int=0)) if column.type == "uuid" else "1" if value == "0" else "0"


def _candidates(table: Table) -> Iterator[str]:
    """The date and time columns, and those that a trigger seems to assign or is passed."""
    source = " ".join(each.source for each in table.triggers if "UPDATE" in each.events)
    for name in table.stored[len(table.key) :] if source else ():
        word = re.escape(name)
        named = rf'\.\s*"?{word}"?\s*:?=|\binto\s+\w+\."?{word}\b|(?:\s|\\000){word}\\000'
        if _TIMES.search(table.columns[name].type) or re.search(named, source, re.IGNORECASE):
            yield name
