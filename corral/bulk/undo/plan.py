"""Works out, on a copy of the rows, what an undo must write and which items are conflicts."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import Integer, Numeric

from corral.bulk.undo import fingerprints
from corral.bulk.undo.changes import Change, Conflict, Values, row_name, shown
from corral.bulk.undo.stamps import Stamps, has_risen
from corral.db.internals.models import model_of
from corral.db.rows.access import Key
from corral.db.rows.catalog import Table
from corral.db.rows.restoring import Restorer
from corral.db.rows.writes import Step, same
from corral.model import limits
from corral.model.text import tidy

Place = tuple[Table, Key]

_OR_HIDDEN = ", or row security keeps the undo from changing it"


def follows(table: Table, key: Iterable[Any]) -> Conflict:
    return Conflict(
        f"A later item of the run also wrote {row_name(table, key)}, and that item was left. "
        "This one can be taken back only after it."
    )


class Plan:
    """Locks the rows of `changes`, which are newest first, and undoes items lowest owner first.

    `left` maps each row of an item that could not be undone earlier to the lowest such owner.
    """

    def __init__(
        self,
        restorer: Restorer,
        stamps: Stamps,
        changes: Sequence[Change],
        left: Mapping[Place, int],
        force: bool,
        assumed: Iterable[Any] = (),
    ) -> None:
        self._restorer, self._stamps, self._force = restorer, stamps, force
        self._default = functools.cache(restorer.default)
        self._following: dict[Place, set[str]] = {}
        self._stamped: dict[Table, set[str]] = {}
        self.columns: dict[Table, list[str]] = {}
        """The columns that were read, which are all that the undo's writes could change."""
        self.rows: dict[Table, dict[Key, Values | None]] = defaultdict(dict)
        """The rows as they will be after the undo."""
        self.found: dict[Table, dict[Key, Values | None]] = {}
        """The rows of the tables with triggers, as they were before the undo."""
        self.unchecked: dict[Place, set[str]] = defaultdict(set)
        """Columns whose next value is up to a trigger."""
        self.conflicts: dict[int, Conflict] = {}
        """Why each item that can't be undone is left, by owner."""
        by_owner = defaultdict(list)
        for at, change in enumerate(changes):
            by_owner[change.owner].append(at)
        self._read(changes, limits.UNDO_BYTES if len(by_owner) > 1 else None)
        for table_id, key, values in assumed:
            if now := self.rows.get(restorer.catalog[table_id], {}).get(tuple(key)):
                now.update((name, values[name]) for name in now.keys() & values.keys())
        inverses: list[Change | None] = [None] * len(changes)
        left = dict(left)
        for owner, places in sorted(by_owner.items()):
            try:
                found = self._take_back([changes[at] for at in places], left)
            except Conflict as conflict:
                self.conflicts[owner] = conflict.with_traceback(None)
                for at in places:
                    place = changes[at].table, changes[at].key
                    left[place] = min(owner, left.get(place, owner))
            else:
                for at, inverse in zip(places, found, strict=True):
                    inverses[at] = inverse
        self.changes = [each for each in inverses if each]
        """What the undo must write, in order. These changes can be undone in their turn."""

    def _read(self, changes: Sequence[Change], most: int | None) -> None:
        steps: dict[Table, dict[int, Step]] = defaultdict(dict)
        for change in changes:
            self.rows[change.table][change.key] = None
            steps[change.table][id(change.step)] = change.step
        for table, rows in self.rows.items():
            its = steps[table].values()
            named = {name for step in its for name in (*step.columns, self._version(table, step))}
            named.update(name for each in table.parents for name in each.columns)
            is_whole = table.triggers or any(s.verb != "changed" or s.fingerprints for s in its)
            columns = [name for name in table.stored if is_whole or name in named]
            found, width = self._restorer.lock(table, columns, list(rows), most), len(table.key)
            for row in found:
                if (key := tuple(row[:width])) in rows:
                    rows[key] = dict(zip(columns, row, strict=True))
            if found and table.triggers:
                self._stamps.examine(table, found)
                self.found[table] = dict(rows)
            self.columns[table], self._stamped[table] = columns, self._stamps.of(table)

    def _take_back(
        self, changes: Sequence[Change], left: Mapping[Place, int]
    ) -> list[Change | None]:
        """Gives the inverse of each of one item's changes, or raises and leaves all as it was."""
        inverses: list[Change | None] = []
        formers = []
        try:
            for change in changes:
                owner, table, key = change[:3]
                if left and left.get((table, key), owner) < owner:
                    raise follows(table, key)
                rows = self.rows[table]
                inverses.append(inverse := self._inverse(change, now := rows[key]))
                if inverse:
                    formers.append((rows, key, now))
                    rows[key] = inverse.new and {**(now or {}), **inverse.new}
        except Conflict:
            for rows, key, now in reversed(formers):
                rows[key] = now
            raise
        return inverses

    def _inverse(self, change: Change, now: Values | None) -> Change | None:
        owner, table, key, old, new, step = change
        if new is None:
            if now is not None:
                raise Conflict(
                    f"The run deleted {row_name(table, key)}, and another row has taken its key "
                    f"since. It was {shown(old)}, and it is now {shown(now)}."
                )
            return Change(owner, table, key, None, old, step)
        if old is None:
            return self._remove(change, new, now)
        if now is None:
            raise Conflict(
                f"The run changed {row_name(table, key)} from {shown(old)} to {shown(new)}, "
                f"and the row has been deleted since{_OR_HIDDEN * table.has_policies}."
            )
        if step.fingerprints and not self._force:
            self._check_identity(change, step.fingerprints, now)
        version = self._version(table, step)
        changed = [name for name in old if not same(old[name], new[name])]
        restored = {}
        for name in changed:
            if name == version or (name in step.derived and self._is_managed(change, name, now)):
                continue
            if not (self._force or same(now[name], new[name]) or table.columns[name].hidden):
                raise _changed_since(change, name, new[name], now)
            if not same(now[name], old[name]):
                restored[name] = old[name]
            if self._force and step.types is None and name in step.derived:
                self.unchecked[table, key].add(name)  # No trial has shown that it can come back.
        if version and (restored or version in changed):
            restored[version] = self._next_version(table, version, now[version])
            self.unchecked[table, key].add(version)
        if not restored:
            return None
        after = dict(zip(table.key, key, strict=True), **restored)
        return Change(owner, table, key, {name: now[name] for name in after}, after, step)

    def _remove(self, change: Change, new: Values, now: Values | None) -> Change | None:
        owner, table, key, _, _, step = change
        if now is None:
            inserting = Step(table.id, list(new), None, [list(new.values())])
            if not self._force and self._restorer.hides(table, inserting):
                raise Conflict(
                    f"The run inserted {row_name(table, key)}, and row security may be hiding it "
                    "from the undo. If it is really gone, an undo with force passes over it."
                )
            return None
        if not self._force:
            allowed = {*step.stamps, *self._stamped[table], self._version(table, step)}
            allowed |= self.unchecked.get((table, key), set())
            for name, value in now.items():
                made = new[name] if name in new else self._default(table.columns[name])
                if not (same(made, value) or name in allowed or table.columns[name].hidden):
                    raise _changed_since(change, name, made, now)
        return Change(owner, table, key, now, None, step)

    def _is_managed(self, change: Change, name: str, now: Values) -> bool:
        """Whether a column that the run did not set is managed by a trigger or by the model."""
        assert change.old and change.new
        place = change.table, change.key
        is_stamp = name in change.step.stamps
        is_stamp |= change.step.types is None and name in self._stamped[change.table]
        has_grown = has_risen(change.old[name], change.new[name])
        is_counted = has_grown and name in self._stamped[change.table]
        if (is_stamp and is_counted) or name in self.unchecked.get(place, ()):
            return True
        if same(now[name], change.new[name]):
            return False
        if is_stamp:
            return True
        if place not in self._following:
            self._following[place] = self._stamps.following(change)
        if is_own := name in self._following[place]:
            self.unchecked[place].add(name)
        return is_own

    def _check_identity(self, change: Change, prints: dict[str, Any], now: Values) -> None:
        table, (key,) = change.table, change.key
        if not fingerprints.looks_like_another(table, prints, key, now):
            return
        # While the table's last row has stayed, no lower key can have been given out again.
        for row in self._restorer.lock(table, table.stored, [(prints["last"],)]):
            last = dict(zip(table.stored, row, strict=True))
            if not fingerprints.looks_like_another(table, prints, prints["last"], last):
                return
        raise Conflict(
            f"The row that the run changed seems to be gone, and {row_name(table, change.key)} to "
            f"be another that has got its key: it is now {shown(now)}. If it is the same row, "
            "an undo with force takes it back."
        )

    def _version(self, table: Table, step: Step) -> str | None:
        if step.version is not None:
            return step.version if step.version in table.stored else None
        column = model_of(self._restorer.catalog, table).version
        return None if column is None else column.name

    def _next_version(self, table: Table, name: str, present: Any) -> Any:
        """A version only increases, or an object loaded before the undo could still be saved."""
        model = model_of(self._restorer.catalog, table)
        column = model.version
        is_text = column is not None and not isinstance(column.type, Integer | Numeric)
        is_whole = not is_text and str(present or 0).lstrip("-").isdecimal()
        if model.next_version is None or column is None:
            return int(present or 0) + 1 if is_whole else present
        value = model.next_version(int(present or 0) if is_whole else None)
        dialect = self._restorer.connection.dialect
        convert = column.type.dialect_impl(dialect).bind_processor(dialect)
        value = convert(value) if convert else value
        return value if isinstance(value, int | float | bytes) else str(value)


def _changed_since(change: Change, name: str, value: Any, now: Values) -> Conflict:
    old, present = change.old[name] if change.old else None, now[name]
    if tidy(value) not in (tidy(old), tidy(present)):  # Otherwise the last digits matter.
        old, value, present = tidy(old), tidy(value), tidy(present)
    did = f"changed it from {shown(old)}" if change.old else "set it"
    return Conflict(
        f"In {row_name(change.table, change.key)}, {name} has changed since the run. "
        f"The run {did} to {shown(value)}, and it is now {shown(present)}. "
        "An undo with force would overwrite that."
    )
