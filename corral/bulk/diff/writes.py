"""Single rows of recorded steps, and several writes to one row as one change."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from corral.db.rows.values import reader
from corral.db.rows.writes import Columns, Step, same
from corral.model.info import RowChange

Values = dict[str, Any]
Identity = tuple[str, tuple[Any, ...], int]
"""A table's id, and a row's key and origin."""


class Write(NamedTuple):
    """Its values are as they were recorded. A side is None where the row did not exist."""

    table_id: str
    table: str
    key_names: Sequence[str]
    key: Sequence[Any]
    old: Values | None
    new: Values | None
    types: dict[str, str]
    """The type of each column that is shown."""
    origin: int = 0
    """The record of the dry run's transaction that inserted the row, if one did."""

    @property
    def identity(self) -> Identity:
        return self.table_id, tuple(self.key), self.origin

    def then(self, later: Write) -> Write:
        return self._replace(
            old=self.old and (later.old or {}) | self.old,
            new=later.new and (self.new or {}) | later.new,
            types=self.types | later.types,
        )

    def change(self) -> RowChange | None:
        """None if the row has ended as it began."""
        old, new, types = self.old or {}, self.new or {}, self.types
        names = [name for name in old or new if name in types]
        if old and new:
            names = [n for n in names if n in new and not same(old[n], new[n])]
        if not names:
            return None
        before = {name: reader(types[name])(old[name]) for name in names} if old else {}
        after = {name: reader(types[name])(new[name]) for name in names} if new else {}
        key = self.typed_key()
        verb = "changed" if old and new else "deleted" if old else "inserted"
        return RowChange(self.table, key[0] if len(key) == 1 else key, verb, before, after)

    def order(self) -> tuple[Any, ...]:
        """Sorts numbers by their size, and all else as text."""
        key = ((0, p) if type(p) in (int, float) else (1, str(p)) for p in self.typed_key())
        return self.table, *key

    def typed_key(self) -> tuple[Any, ...]:
        pairs = zip(self.key_names, self.key, strict=True)
        return tuple([reader(self.types[name])(value) for name, value in pairs])


def writes_of(step: Step, keep: Sequence[bool] | None = None) -> Iterator[Write]:
    """The rows of a step that has been described, or those for which `keep` is true."""
    columns, width = step.columns, step.width
    types = {n: t for n, t in zip(columns, step.types or (), strict=True) if n not in step.hidden}
    sides: list[Iterable[Any]] = [
        (Columns.of(rows).where(keep) if keep else rows) if rows else itertools.repeat(None)
        for rows in (step.old, step.new)
    ]
    origins = itertools.compress(step.origins, keep) if keep else iter(step.origins)
    for old, new in zip(*sides, strict=False):
        origin = next(origins, 0)
        before = old and dict(zip(columns, old, strict=True))
        after = new and dict(zip(columns, new, strict=True))
        key = (old or new)[:width]
        yield Write(step.whole, step.name, columns[:width], key, before, after, types, origin)


def note_origins(seq: int, steps: Sequence[Step]) -> None:
    """A dry run's transactions are rolled back, so each may give the same keys to other rows."""
    firsts: dict[Any, int] = {}
    grown = {step.whole for step in steps if step.verb == "inserted"}
    for step in (each for each in steps if each.whole in grown):
        own, keys = seq * (step.verb == "inserted"), Columns.of(step.rows).keys(step.width)
        step.origins = [firsts.setdefault((step.whole, key), own) for key in keys]


def merged(writes: Iterable[Write]) -> dict[Identity, Write]:
    """Each row from its first values to its last, in the order of their first writes."""
    found: dict[Identity, Write] = {}
    for write in writes:
        earlier = found.get(identity := write.identity)
        found[identity] = earlier.then(write) if earlier else write
    return found


def first_changes(steps: Sequence[Step], size: int) -> dict[str, list[RowChange]]:
    """By a table's name, the changes of the first `size` rows that `steps` write."""
    keys: dict[str, set[Any]] = {}
    writes: list[Write] = []
    for step in steps:
        wanted, its = keys.setdefault(step.whole, set()), Columns.of(step.rows).keys(step.width)
        wanted.update(its[: max(0, 10 * size - len(wanted))])  # Some may end as they began.
        writes += writes_of(step, [key in wanted for key in its])
    found: dict[str, list[RowChange]] = {}
    for change in filter(None, map(Write.change, merged(writes).values())):
        found.setdefault(change.table, []).append(change)
    return {table: its[:size] for table, its in found.items()}
