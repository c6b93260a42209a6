"""Decides which items can be taken back, by trying them out on a copy of their rows in memory."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from corral.db.rows.access import Key, as_items
from corral.db.rows.catalog import ForeignKey, Table
from corral.db.rows.restoring import Restorer
from corral.db.rows.writes import Step, same
from corral.model.errors import CorralError, InvalidInput
from corral.model.text import shorten

Values = dict[str, Any]

_NUMBER = re.compile(r"-?\d+(\.\d+)?")


class Conflict(CorralError):
    """An item was left as it is, because to take it back would overwrite a later change."""


class Change(NamedTuple):
    """One row's change. Both sides have the key, and one is None if the row came or went."""

    owner: int
    table: Table
    key: Key
    old: Values | None
    new: Values | None
    derived: Sequence[str] = ()


def check_columns(table: Table, columns: Sequence[str]) -> None:
    for name in columns:
        if name not in table.stored:
            raise InvalidInput(
                f"The table {table.name} no longer has the column {name}, so the run's changes "
                "can't be taken back. Add the column again first."
            )
    if not table.key or tuple(columns[: len(table.key)]) != table.key:
        raise InvalidInput(f"The primary key of {table.name} has changed since the run.")


def changes_of(rows: Restorer, steps: Iterable[Step]) -> list[Change]:
    """The rows of `steps`, in their order and in the database's present spelling."""
    steps, alike = list(steps), defaultdict(list)
    for step in steps:
        alike[step.table, tuple(step.columns)].append(step)
    respelled = {}
    for (table_id, columns), group in alike.items():
        table = rows.catalog[table_id]
        check_columns(table, columns)
        stored = [row for step in group for side in (step.old, step.new) for row in side or ()]
        respelled[table_id, columns] = iter(rows.respelled(table, columns, stored))
    changes = []
    for step in steps:
        table, source = rows.catalog[step.table], respelled[step.table, tuple(step.columns)]
        old, new = (
            [
                dict(zip(step.columns, next(source), strict=True)) if side else None
                for _ in step.rows
            ]
            for side in (step.old, step.new)
        )
        for owner, before, after in zip(step.owners, old, new, strict=True):
            values = before or after or {}
            key = tuple([values[name] for name in table.key])
            changes.append(Change(owner, table, key, before, after, step.derived))
    return changes


@dataclass
class Plan:
    changes: list[Change]
    """What the undo must write, in order. These changes can be undone in their turn."""
    conflicts: dict[int, Conflict]
    """By owner."""


def plan(rows: Restorer, changes: Sequence[Change], force: bool, assumed: Iterable[Any]) -> Plan:
    """Locks the rows of `changes`, which are newest first. Owners are undone lowest first."""
    trial = _Trial(rows, changes, force)
    for table_id, key, values in assumed:
        trial.assume(rows.catalog[table_id], tuple(key), values)
    by_owner = defaultdict(list)
    for at, change in enumerate(changes):
        by_owner[change.owner].append(at)
    inverses: list[Change | None] = [None] * len(changes)
    conflicts = {}
    for owner, places in sorted(by_owner.items()):
        try:
            found = trial.take_back([changes[at] for at in places])
        except Conflict as conflict:
            conflicts[owner] = conflict.with_traceback(None)
        else:
            for at, inverse in zip(places, found, strict=True):
                inverses[at] = inverse
    return Plan([each for each in inverses if each], conflicts)


class _Trial:
    def __init__(self, rows: Restorer, changes: Sequence[Change], force: bool) -> None:
        self._rows, self._force = rows, force
        self._defaults: dict[tuple[Table, str], Any] = {}
        self._now: dict[Table, dict[Key, Values | None]] = defaultdict(dict)
        for change in changes:
            self._now[change.table][change.key] = None
        leaving: dict[ForeignKey, set[Key]] = defaultdict(set)
        for change in changes:
            for foreign_key in _abandoned(change.table, change.new, change.old):
                leaving[foreign_key].add(change.key)
        # Children among the rows in hand, which come and go as items are taken back.
        self._links: dict[str, list[ForeignKey]] = defaultdict(list)
        self._children: dict[tuple[ForeignKey, Key], set[Key]] = defaultdict(set)
        for foreign_key in leaving:
            self._links[foreign_key.child].append(foreign_key)
        for table, now in self._now.items():
            for row in rows.lock(table, list(now)):
                key = tuple(row[: len(table.key)])
                self._put(table, key, dict(zip(table.stored, row, strict=True)))
        # One other child of each row that would go.
        self._strangers: dict[tuple[ForeignKey, Key], Key] = {}
        for foreign_key, keys in leaving.items():
            in_hand = self._now.get(rows.catalog[foreign_key.child], {})
            for parent, child in rows.children(foreign_key, list(keys)):
                if child not in in_hand:
                    self._strangers[foreign_key, parent] = child

    def assume(self, table: Table, key: Key, values: Values) -> None:
        if now := self._now[table].get(key):
            self._put(table, key, now | values)

    def _put(self, table: Table, key: Key, values: Values | None) -> None:
        former, self._now[table][key] = self._now[table].get(key), values
        for foreign_key in self._links.get(table.id, ()):
            if former:
                self._children[foreign_key, _pick(former, foreign_key.columns)].discard(key)
            if values:
                self._children[foreign_key, _pick(values, foreign_key.columns)].add(key)

    def take_back(self, changes: Sequence[Change]) -> list[Change | None]:
        """Gives the inverse of each of one item's changes, or raises and leaves all as it was."""
        inverses: list[Change | None] = []
        formers = []
        try:
            for change in changes:
                now = self._now[change.table][change.key]
                inverses.append(inverse := self._inverse(change, now))
                if inverse:
                    restored = inverse.new and {**(now or {}), **inverse.new}
                    formers.append((change.table, change.key, now, restored))
                    self._put(change.table, change.key, restored)
            own = {(table.id, key) for table, key, *_ in formers}
            for table, key, now, restored in formers:
                for foreign_key in _abandoned(table, now, restored):
                    cascades = not restored and foreign_key.on_delete != "refuse"
                    self._check_children(table, key, foreign_key, now or {}, cascades, own)
        except Conflict:
            for table, key, now, _ in reversed(formers):
                self._put(table, key, now)
            raise
        return inverses

    def _inverse(self, change: Change, now: Values | None) -> Change | None:
        owner, table, key, old, new, derived = change
        if new is None:
            if now is not None:
                raise Conflict(
                    f"The run deleted {self._name(table, key)}, and another row has taken its key "
                    f"since. It was {_shown(old)}, and it is now {_shown(now)}."
                )
            return Change(owner, table, key, None, old)
        if old is None:
            if now is None:
                return None
            if not self._force:
                left = {name: self._left(table, name, new) for name in now}
                self._compare(change, left, now)
            return Change(owner, table, key, now, None)
        if now is None:
            raise Conflict(
                f"The run changed {self._name(table, key)} from {_shown(old)} to {_shown(new)}, "
                "and the row has been deleted since."
            )
        changed = [name for name in old if not same(old[name], new[name])]
        if not self._force:
            # What a trigger has derived anew since is neither restored nor in the way.
            changed = [name for name in changed if name not in derived or now[name] == new[name]]
            self._compare(change, {name: new[name] for name in changed}, now)
        columns = [*table.key, *(name for name in changed if not same(now[name], old[name]))]
        if len(columns) == len(key):
            return None
        before, after = ({name: side[name] for name in columns} for side in (now, old))
        return Change(owner, table, key, before, after, derived)

    def _left(self, table: Table, name: str, new: Values) -> Any:
        """What the run left in a column of its new row, though the column was added since."""
        if name not in new and (table, name) not in self._defaults:
            self._defaults[table, name] = self._rows.default(table.columns[name])
        return new[name] if name in new else self._defaults[table, name]

    def _compare(self, change: Change, left: Values, now: Values) -> None:
        for name, value in left.items():
            if not (same(value, now[name]) or change.table.columns[name].hidden):
                did = f"changed it from {_shown(change.old[name])}" if change.old else "set it"
                raise Conflict(
                    f"In {self._name(change.table, change.key)}, {name} has changed since the run. "
                    f"The run {did} to {_shown(value)}, and it is now {_shown(now[name])}. "
                    "An undo with force would overwrite that."
                )

    def _check_children(
        self,
        table: Table,
        key: Key,
        foreign_key: ForeignKey,
        was: Values,
        cascades: bool,
        own: Collection[tuple[str, Key]],
    ) -> None:
        """`own` has the rows that the item writes. A generated column is not among `was`."""
        value, final = _pick(was, foreign_key.referenced), self._now[table][key]
        in_hand: Iterable[Key] = (
            () if None in value else self._children.get((foreign_key, value), ())
        )
        if final and _pick(final, foreign_key.referenced) == value:
            if not cascades:  # Otherwise its children are changed before the row is back.
                return
            in_hand = {each for each in in_hand if (foreign_key.child, each) not in own}
        child = self._strangers.get((foreign_key, key), next(iter(in_hand), None))
        if child is not None:
            other = self._name(self._rows.catalog[foreign_key.child], child)
            raise Conflict(
                f"Since the run, {self._name(table, key)} has gained a child: {other} refers to "
                "it. Delete that row or point it elsewhere, and undo again."
            )

    def _name(self, table: Table, key: Key) -> str:
        return f"{table.name} {_shown(as_items(table, [key])[0])}" if key else table.name


def _abandoned(table: Table, now: Values | None, then: Values | None) -> Iterator[ForeignKey]:
    """The foreign keys that lose their target when a row goes from `now` to `then`."""
    for each in table.children if now else ():
        assert now is not None
        if then is None or any(now.get(name) != then.get(name) for name in each.referenced):
            yield each


def _pick(values: Values, columns: Sequence[str]) -> Key:
    return tuple([values.get(name) for name in columns])


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return shorten(f"({', '.join(f'{k} {_shown(v)}' for k, v in value.items())})", 600)
    if isinstance(value, str) and _NUMBER.fullmatch(value):  # PostgreSQL's values are all text.
        return shorten(value, 300)
    return "NULL" if value is None else shorten(repr(value), 300)
