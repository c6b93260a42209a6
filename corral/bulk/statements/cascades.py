"""The tables that a statement writes, by itself and through foreign keys."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from corral.bulk.statements.parts import Parts
from corral.db import sql_text
from corral.db.internals import dml
from corral.db.rows.access import Rows
from corral.db.rows.catalog import Table, Write
from corral.model.errors import InvalidInput


@dataclass(frozen=True)
class Reach:
    """The tables that a statement uses. Each set includes partitions and inheriting tables."""

    writes: list[Write]
    """The statement's own write comes first, and then its cascades."""
    source: frozenset[str]
    target: frozenset[str]
    written: frozenset[str]
    names: frozenset[str]
    """Every name by which SQL could reach the rows of a written table."""
    set_by_cascade: frozenset[str]
    """The target's columns that a foreign key may set as other rows of it are deleted."""
    is_cyclic: bool
    """A cascade leads back to the target."""
    may_block: bool
    """A cascade may delete a row whose foreign key blocks the delete of another."""


def reach_of(rows: Rows, parts: Parts) -> Reach:
    target, assigned = parts.target, frozenset(name for name, _ in parts.values)
    event = "DELETE" if parts.deletes else "INSERT" if parts.copies else "UPDATE"
    writes = [Write(target, event, assigned.union(parts.implied))]
    if dml.updates_on_conflict(parts.statement):
        writes.append(Write(target, "UPDATE", frozenset(dml.set_on_conflict(parts.statement))))
    if parts.resolution == "replace":
        writes.append(Write(target, "DELETE"))
    returning: list[Write] = []
    for write in writes:  # The list grows meanwhile.
        for each in rows.catalog.following(write):
            returning += [each] * (each.table.root == target.root)
            writes += [each] * (each not in writes)
    _check_references(target, writes[0], returning)
    tables = {each.table.id: each.table for each in writes}
    stored = {each.id: rows.planner.stored(each) for each in {parts.source, *tables.values()}}
    written = frozenset().union(*(stored[each] for each in tables))
    relatives = (each for table in tables.values() for each in table.relatives)
    derived = [name for name, column in target.columns.items() if column.generated]
    set_by_cascade = [n for each in returning if each.columns for n in (*each.columns, *derived)]
    deleted = [each.table for each in writes if each.event == "DELETE"]
    guards = (k for table in deleted for k in table.children if k.on_delete == "refuse")
    return Reach(
        writes,
        stored[parts.source.id],
        stored[target.id],
        written,
        bare_names([*written, *relatives]),
        frozenset([*set_by_cascade, *map(str.lower, set_by_cascade)]),
        is_cyclic=bool(returning),
        may_block=len(writes) > 1 and any(each.child in written for each in guards),
    )


def _check_references(target: Table, own: Write, returning: list[Write]) -> None:
    for key in target.children if own.event == "UPDATE" else ():
        is_inward = returning or key.child in (target.id, *target.relatives)
        if is_inward and own.columns.intersection(key.referenced):
            raise InvalidInput(
                f"Other rows of {target.name} refer to {', '.join(key.referenced)}, so a change "
                "to it in one range would reach into others. Write a bulk handler with in_order."
            )


def bare_names(table_ids: Iterable[str]) -> frozenset[str]:
    """Each table's name without its schema."""
    parts = ([text for kind, text in sql_text.tokens(each) if kind == "name"] for each in table_ids)
    return frozenset(sql_text.unquoted(each[-1]) for each in parts if each)


def name_of(rows: Rows, table_id: str) -> str:
    """A table's name for a message. A partition is shown as its root."""
    table = rows.catalog.get(table_id)
    return (rows.catalog.get(table.root) or table).name if table else table_id
