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
from corral.db.rows.writes import Columns, Recorder, Step
from corral.model import limits


@dataclass
class _Watched:
    table: Table
    columns: list[str]
    assigned: set[str] = field(default_factory=set)
    rows: Columns = field(default_factory=lambda: Columns([]))
    """The rows before the statement: their `columns`, and then their ctid."""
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
        """Watches `rows`, and gives how many of them were watched already."""
        new = self.unseen(rows, self.keys)
        if new and self.rows:  # Children go first, so that an undo comes to their parents first.
            self.rows = Columns([[*a, *b] for a, b in zip(new.lists, self.rows.lists, strict=True)])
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
    """The rows of one statement. `assigned` are the columns that it sets, or None for a DELETE."""

    def __init__(
        self,
        catalog: PostgresCatalog,
        recorder: Recorder,
        table: Table,
        assigned: Collection[str] | None,
        lock: bool,
    ) -> None:
        self._catalog, self._recorder, self._assigned = catalog, recorder, assigned
        self._table, self._lock = table, lock
        self._watched: dict[str, _Watched] = {}
        aimed_at = [*self._aimed_at(table).columns, images.VERSION]
        self.columns = images.types(table, images.PLACE if table.descendants else aimed_at)
        """What to read of the rows that are given to `add`, with the types."""
        self.repeats: Counter[str] = Counter()
        """By table, how many extra updates foreign keys may make to rows that are recorded once."""

    def _aimed_at(self, table: Table) -> _Watched:
        """Where nothing else can write the rows, only the columns that are set are read."""
        assigned = self._assigned
        is_narrow = not (assigned is None or table.triggers or self._table.descendants)
        is_narrow = is_narrow and not any(_actions(table, assigned))
        kept = {*table.key, *(assigned or ())} if is_narrow else table.stored
        columns = [name for name in table.stored if name in kept]
        watched = self._watched.setdefault(table.id, _Watched(table, columns))
        watched.assigned.update(assigned or ())
        return watched

    def add(self, rows: Columns) -> None:
        """Watches `rows` of the statement's table, and all that foreign keys reach from them."""
        parts = [(self._table, rows)]
        if self._table.descendants:
            parts = images.placed(self._catalog, rows, versioned=True)
        todo = []
        for table, found in parts:
            self._recorder.count(len(found), found.size)
            self._aimed_at(table).add(found)
            todo.append((table, found, self._assigned))
        followed: dict[ForeignKey, set[Any]] = defaultdict(set)
        while todo:
            table, parents, assigned = todo.pop()
            for foreign_key, deletes in _actions(table, assigned) if parents else ():
                child = self._catalog.get(foreign_key.child)
                if child is None or not child.key:
                    continue  # The recorder finds any such write by its count.
                watched = self._watched.setdefault(child.id, _Watched(child, child.stored))
                columns = [*watched.columns, images.VERSION]
                found = images.children(self._catalog, foreign_key, parents, columns, self._lock)
                self._recorder.count(len(found), found.size)
                fresh = watched.unseen(found, followed[foreign_key])
                if not deletes:
                    watched.assigned.update(foreign_key.columns)
                again = watched.add(fresh)
                if watched.assigned:
                    self.repeats[child.id] += again
                todo.append((child, fresh, None if deletes else foreign_key.columns))
        for each in self._watched.values():
            if each.rows and each.table.triggers and self._recorder.before_change:
                self._recorder.before_change(each.table, Columns(each.rows.lists[:-1]))

    def others(self, table: Table, rows: Columns) -> Columns:
        """Those of `rows` that are not watched."""
        watched = self._watched.get(table.id)
        return watched.unseen(rows, set(watched.keys)) if watched else rows

    def steps(self) -> list[Step]:
        """The changes. An undo reads them backwards, so rows return before references to them."""
        changed, deleted = [], []
        for watched in reversed(self._watched.values()):
            if not watched.rows:
                continue
            table, columns = watched.table, watched.columns
            versioned, connection = [*columns, images.VERSION], self._catalog.connection
            after = images.read(connection, table, versioned, watched.rows, limits.UNDO_BYTES)
            self._recorder.count(len(watched.rows), after.size)
            old, new, gone = watched.split(after)
            if old:
                rest = columns[len(table.key) :] if table.triggers else []
                derived = [name for name in rest if name not in watched.assigned]
                changed.append(Step(table.id, columns, old, new, derived))
            if gone:
                deleted.append(Step(table.id, columns, gone, None))
        return changed + deleted


def _actions(table: Table, assigned: Collection[str] | None) -> Iterator[tuple[ForeignKey, bool]]:
    """The foreign keys that cascade the write to child rows, and whether each deletes them."""
    for each in table.children:
        if assigned is None and each.on_delete != "refuse":
            yield each, each.on_delete == "cascade"
        if assigned and each.on_update != "refuse" and table.may_change(each.referenced, assigned):
            yield each, False
