"""Finds the item to which each changed row belongs, where one statement or flush served many."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from corral.db.rows.catalog import Catalog
from corral.db.rows.writes import Row, Step

NOBODY = -1


def trace(catalog: Catalog, steps: Sequence[Step]) -> bool:
    """Spreads the known `owners` along foreign keys. False if some row is left with `NOBODY`.

    A row that a cascade could have reached from several items goes to the earliest. That item is
    undone last, so by then each row that this one refers to is back.
    """
    dependents = _dependents(catalog, steps)
    if dependents:
        seeds = [
            (owner, (number, at))
            for number, step in enumerate(steps)
            for at, owner in enumerate(step.owners)
            if owner != NOBODY
        ]
        settled = set()
        for owner, seed in sorted(seeds):
            todo = [seed]
            while todo:
                if (place := todo.pop()) not in settled:
                    settled.add(place)
                    steps[place[0]].owners[place[1]] = owner
                    todo += dependents.get(place, ())
    return not any(NOBODY in step.owners for step in steps)


def _dependents(catalog: Catalog, steps: Sequence[Step]) -> dict[Any, list[tuple[int, int]]]:
    """For each row that was deleted or lost a value, the changed rows that referred to it.

    Several changes of one row depend on each other.
    """
    dependents: dict[Any, list[tuple[int, int]]] = defaultdict(list)
    by_table = defaultdict(list)
    for number, step in enumerate(steps):
        if step.old:
            by_table[step.table].append((number, step))
    for table_id, numbered in by_table.items():
        width = len(catalog[table_id].key)
        firsts: dict[Any, tuple[int, int]] = {}
        for number, step in numbered if len(numbered) > 1 else ():
            for at, row in enumerate(step.rows):
                if (first := firsts.setdefault(tuple(row[:width]), (number, at))) != (number, at):
                    dependents[first].append((number, at))
                    dependents[number, at].append(first)
        for foreign_key in catalog[table_id].children:
            if foreign_key.child not in by_table:
                continue
            parents = {
                value: place
                for number, step in numbered
                for place, value in _lost(number, step, foreign_key.referenced)
            }
            for number, step in by_table[foreign_key.child] if parents else ():
                for place, value in _lost(number, step, foreign_key.columns):
                    if value in parents:
                        dependents[parents[value]].append(place)
    return dependents


def _lost(number: int, step: Step, columns: Sequence[str]) -> list[tuple[tuple[int, int], Any]]:
    """The place of each row that no longer has its old values in `columns`, and those values."""
    if not set(columns).issubset(step.columns):
        return []
    pick = picker([step.columns.index(name) for name in columns])
    return [
        ((number, at), old)
        for at, old in enumerate(map(pick, step.rows))
        if None not in old and (step.new is None or pick(step.new[at]) != old)
    ]


def picker(places: Sequence[int]) -> Callable[[Row], tuple[Any, ...]]:
    if len(places) == 1:
        return lambda row: (row[places[0]],)
    return operator.itemgetter(*places)
