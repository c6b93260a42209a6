"""Reads the rows that a statement may write before it runs, and again after, to learn its changes.

PostgreSQL can't return a row's old values, and Corral puts no triggers on the app's tables.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from corral.db.postgres.rows import images
from corral.db.postgres.rows.catalog import PostgresCatalog
from corral.db.rows.catalog import ForeignKey, Table
from corral.db.rows.writes import Row, Step


@dataclass
class _Watched:
    table: Table
    columns: list[str]
    assigned: set[str] = field(default_factory=set)
    rows: dict[Any, Any] = field(default_factory=dict)
    """By key. The last value of each is its version."""

    def by_key(self, rows: list[Any]) -> dict[Any, Any]:
        if (width := len(self.table.key)) == 1:
            return {row[0]: row for row in rows}
        return {tuple(row[:width]): row for row in rows}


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

    def add(self, rows: list[Any]) -> None:
        """Watches `rows` of the statement's table, and all that foreign keys reach from them."""
        self._root.rows.update(self._root.by_key(rows))
        todo = [(self._root.table, rows, self._assigned)]
        followed: set[tuple[ForeignKey, Any]] = set()
        while todo:
            table, parents, assigned = todo.pop()
            for foreign_key, deletes in _actions(table, assigned) if parents else ():
                child = self._catalog.get(foreign_key.child)
                if child is None or not child.key:
                    continue  # the recorder finds any such write by its count
                watched = self._watched.setdefault(child.id, _Watched(child, child.stored))
                found = watched.by_key(self._children(foreign_key, parents, watched))
                fresh = {
                    key: row for key, row in found.items() if (foreign_key, key) not in followed
                }
                followed.update((foreign_key, key) for key in fresh)
                if not deletes:
                    watched.assigned.update(foreign_key.columns)
                if watched.assigned:
                    self.repeats[child.id] += len(fresh.keys() & watched.rows.keys())
                watched.rows.update(fresh)
                todo.append((child, [*fresh.values()], None if deletes else foreign_key.columns))

    def _children(self, foreign_key: ForeignKey, parents: list[Any], child: _Watched) -> list[Any]:
        condition, value = images.having_keys(self._catalog[foreign_key.parent], "p", parents)
        query = (
            f"SELECT {images.image('c', [*child.columns, images.VERSION])} "
            f"FROM {images.joined(foreign_key)} WHERE {condition}{' FOR UPDATE OF c' * self.lock}"
        )
        return images.fetch(self._catalog.connection, query, value)

    def has(self, row: Row) -> bool:
        return next(iter(self._root.by_key([row]))) in self._root.rows

    def steps(self) -> list[Step]:
        """What became of the rows. An undo reads this backwards: rows return before their links."""
        changed, deleted = [], []
        for watched in reversed(self._watched.values()):
            if not (rows := watched.rows):
                continue
            table, columns = watched.table, watched.columns
            versioned = [*columns, images.VERSION]
            after = watched.by_key(
                images.read(self._catalog.connection, table, versioned, [*rows.values()], False)
            )
            old: list[Row] = []
            new: list[Row] = []
            gone: list[Row] = []
            for key, row in rows.items():
                version, now = row.pop(), after.get(key)
                if now is None:
                    gone.append(row)
                elif now.pop() != version:
                    old.append(row)
                    new.append(now)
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
