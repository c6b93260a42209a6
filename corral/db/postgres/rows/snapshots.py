"""Reads the rows that a statement may write before it runs, and again after, to learn its changes.

PostgreSQL can't return a row's old values, and Corral puts no triggers on the app's tables.
"""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from corral.db.postgres.rows import images
from corral.db.postgres.rows.catalog import PostgresCatalog
from corral.db.rows.catalog import ForeignKey, Table
from corral.db.rows.writes import Columns, Step


@dataclass
class _Watched:
    table: Table
    columns: list[str]
    assigned: set[str] = field(default_factory=set)
    rows: Columns = field(default_factory=lambda: Columns([]))
    """They have `columns`, and then their version."""
    keys: set[Any] = field(default_factory=set)

    def unseen(self, rows: Columns, seen: set[Any]) -> Columns:
        """One row for each key that is not in `seen`, which then gains those keys."""
        keys = rows.keys(len(self.table.key))
        new = set(keys) - seen
        seen |= new
        if len(new) == len(rows):
            return rows
        place = {key: at for at, key in enumerate(keys) if key in new}
        return rows.where([place.get(key) == at for at, key in enumerate(keys)])

    def add(self, rows: Columns) -> int:
        """Gives how many of `rows` it had already."""
        new = self.unseen(rows, self.keys)
        if new and self.rows:
            self.rows = Columns([[*a, *b] for a, b in zip(self.rows.lists, new.lists, strict=True)])
        elif new:
            self.rows = new
        return len(rows) - len(new)

    def split(self, after: Columns) -> tuple[Columns, Columns, Columns]:
        """The rows that were written, as they were and as they are, and those that are gone."""
        rows, gone, width = self.rows, Columns([]), len(self.table.key)
        keys, present = rows.keys(width), after.keys(width)
        if not after:
            return after, after, Columns(rows.lists[:-1])
        if list(keys) != list(present):
            place = {key: at for at, key in enumerate(present)}
            gone = rows.where([key not in place for key in keys])
            rows = rows.where([key in place for key in keys])
            order = [place[key] for key in keys if key in place]
            after = Columns([[each[at] for at in order] for each in after.lists])
        written = list(map(operator.ne, rows.lists[-1], after.lists[-1]))
        old, new = (Columns(each.lists[:-1]).where(written) for each in (rows, after))
        return old, new, Columns(gone.lists[:-1])


class Snapshot:
    """`assigned` names the columns that the statement sets. It is None for a DELETE."""

    def __init__(
        self, catalog: PostgresCatalog, table: Table, assigned: Collection[str] | None, lock: bool
    ) -> None:
        self._catalog, self._assigned, self.lock = catalog, assigned, lock
        narrow = assigned is not None and not table.has_triggers
        narrow = narrow and not any(_actions(table, assigned))
        columns = [
            name
            for name in table.stored
            if not narrow or name in table.key or name in (assigned or ())
        ]
        self._root = _Watched(table, columns, set(assigned or ()))
        self._watched = {table.id: self._root}
        self.columns = [*columns, images.VERSION]
        """What to read of the rows that are given to `add`."""
        self.repeats: Counter[str] = Counter()
        """By table, how many further updates foreign keys may make to a row that counts once."""

    def add(self, rows: Columns) -> None:
        """Watches `rows` of the statement's table, and all that foreign keys reach from them."""
        self._root.add(rows)
        todo = [(self._root.table, rows, self._assigned)]
        followed: dict[ForeignKey, set[Any]] = defaultdict(set)
        while todo:
            table, parents, assigned = todo.pop()
            for foreign_key, deletes in _actions(table, assigned) if parents else ():
                child = self._catalog.get(foreign_key.child)
                if child is None or not child.key:
                    continue  # The recorder finds any such write by its count.
                watched = self._watched.setdefault(child.id, _Watched(child, child.stored))
                found = self._children(foreign_key, parents, watched)
                fresh = watched.unseen(found, followed[foreign_key])
                if not deletes:
                    watched.assigned.update(foreign_key.columns)
                again = watched.add(fresh)
                if watched.assigned:
                    self.repeats[child.id] += again
                todo.append((child, fresh, None if deletes else foreign_key.columns))

    def _children(self, foreign_key: ForeignKey, parents: Columns, child: _Watched) -> Columns:
        condition, value = images.having_keys(self._catalog[foreign_key.parent], "p", parents)
        values = images.each_name("c", [*child.columns, images.VERSION])
        rest = (
            f"FROM {images.joined(foreign_key)} WHERE {condition}{' FOR UPDATE OF c' * self.lock}"
        )
        return images.fetch(self._catalog.connection, values, rest, value)

    def others(self, rows: Columns) -> Columns:
        """Those of `rows`, of the statement's table, that are not watched."""
        return self._root.unseen(rows, set(self._root.keys))

    def steps(self) -> list[Step]:
        """What became of the rows. An undo reads this backwards: rows return before their links."""
        changed, deleted = [], []
        for watched in reversed(self._watched.values()):
            if not watched.rows:
                continue
            table, columns = watched.table, watched.columns
            versioned, connection = [*columns, images.VERSION], self._catalog.connection
            old, new, gone = watched.split(
                images.read(connection, table, versioned, watched.rows, lock=False)
            )
            if old:
                rest = columns[len(table.key) :] if table.has_triggers else []
                derived = [name for name in rest if name not in watched.assigned]
                changed.append(Step(table.id, columns, old, new, derived))
            if gone:
                deleted.append(Step(table.id, columns, gone, None))
        return changed + deleted


def _actions(table: Table, assigned: Collection[str] | None) -> Iterator[tuple[ForeignKey, bool]]:
    """The foreign keys that carry the write on to child rows, and whether each deletes them."""
    for each in table.children:
        if assigned is None and each.on_delete != "refuse":
            yield each, each.on_delete == "cascade"
        elif assigned and each.on_update != "refuse" and set(each.referenced) & set(assigned):
            yield each, False
