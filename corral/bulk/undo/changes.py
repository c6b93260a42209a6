"""Turns recorded steps into changes of single rows, and formats rows for messages."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from corral.db.internals.models import model_of
from corral.db.rows.access import Key, as_items
from corral.db.rows.catalog import Table
from corral.db.rows.restoring import Restorer
from corral.db.rows.writes import Step
from corral.model.errors import CorralError, InvalidInput
from corral.model.text import shorten

Values = dict[str, Any]

_NUMBER = re.compile(r"-?\d+(\.\d+)?")


class Conflict(CorralError):
    """An item was not undone, because it can't be restored exactly without losing data."""


class Change(NamedTuple):
    """One row's change. Both sides include the key. One is None for an insert or a delete."""

    owner: int
    table: Table
    key: Key
    old: Values | None
    new: Values | None
    step: Step
    """The step that recorded it, which says what is known of its columns."""


def check_columns(table: Table, columns: Sequence[str]) -> None:
    for name in columns:
        if name not in table.stored:
            raise InvalidInput(
                f"The table {table.name} no longer has the column {name}, so the run's changes "
                "can't be taken back. Add the column again first."
            )
    if not table.key or tuple(columns[: len(table.key)]) != table.key:
        raise InvalidInput(f"The primary key of {table.name} has changed since the run.")


def changes_of(restorer: Restorer, steps: Sequence[Step]) -> list[Change]:
    """The rows of `steps` in order, with their values in the form that the database gives now."""
    catalog, alike, parts = restorer.catalog, defaultdict(list), defaultdict(set)
    for step in steps:
        alike[_shape(step)].append(step)
        parts[catalog.whole(catalog[step.table])].add(step.table)
    sources = {shape: _normalized(restorer, group) for shape, group in alike.items()}
    changes = []
    for step in steps:
        table, source = catalog[step.table], sources[_shape(step)]
        if len(parts[whole := catalog.whole(table)]) > 1:
            table = whole  # One row may have been written through several tables of its tree.
        if step.types is None:
            step = _with_model(restorer, table, step)
        width = len(table.key)
        for owner, (old, new) in zip(step.owners, source, strict=False):
            before = old and dict(zip(step.columns, old, strict=True))
            after = new and dict(zip(step.columns, new, strict=True))
            change = Change(owner, table, tuple((old or new)[:width]), before, after, step)
            changes.append(
                _located(restorer, change) if table.descendants and not step.types else change
            )
    return changes


def _shape(step: Step) -> tuple[Any, ...]:
    return step.table, step.verb, *step.columns, *(step.types or ())


def _normalized(restorer: Restorer, alike: list[Step]) -> Iterator[tuple[Any, Any]]:
    """The old and the new values of each row of steps that have one shape."""
    step, table = alike[0], restorer.catalog[alike[0].table]
    check_columns(table, step.columns)
    if len(alike) > 1:
        old = [row for each in alike for row in each.old or ()]
        new = [row for each in alike for row in each.new or ()]
        step = dataclasses.replace(step, old=old or None, new=new or None)
    step, nothing = restorer.normalized(table, step), itertools.repeat(None)
    return zip(step.old or nothing, step.new or nothing, strict=False)


def _with_model(restorer: Restorer, table: Table, step: Step) -> Step:
    """Format version 2 did not record which columns a model stamps."""
    stamps = sorted(model_of(restorer.catalog, table).stamps)
    return dataclasses.replace(step, stamps=stamps, derived=[*step.derived, *stamps])


def _located(restorer: Restorer, change: Change) -> Change:
    """Format version 2 recorded a row under the parent through which it was written."""
    for table in map(restorer.catalog.get, (change.table.id, *change.table.descendants)):
        has_its_key = table and table.key == change.table.key
        if table and has_its_key and restorer.lock(table, table.key, [change.key]):
            return change._replace(table=table)
    return change


def row_name(table: Table, key: Iterable[Any]) -> str:
    return f"{table.name} {shown(as_items(table, [tuple(key)])[0])}" if table.key else table.name


def shown(value: object) -> str:
    if isinstance(value, dict):
        return shorten(f"({', '.join(f'{k} {shown(v)}' for k, v in value.items())})", 600)
    if isinstance(value, str) and _NUMBER.fullmatch(value):  # PostgreSQL's values are all text.
        return shorten(value, 300)
    return "NULL" if value is None else shorten(repr(value), 300)
