"""Has the database confirm an undo's writes: by the rows that it now gives, and by its counts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from corral.bulk.undo.changes import Change, Conflict, row_name, shown
from corral.bulk.undo.plan import Plan
from corral.bulk.undo.stamps import Stamps, is_stamp
from corral.bulk.undo.waves import waves
from corral.db.rows.access import Key, Wanted
from corral.db.rows.catalog import Catalog, Table
from corral.db.rows.restoring import Restorer, Writer
from corral.db.rows.writes import VERBS, same


class OtherWrites(Conflict):
    """The database has counted writes to `table` that are not the undo's own."""

    def __init__(self, table: Table, count: int, verb: str, by_trigger: bool) -> None:
        cause = "a trigger" if by_trigger else "a foreign key's cascade"
        hidden = " Row security may hide them." if table.has_policies else ""
        super().__init__(
            f"In taking the item back, {cause} would have {verb} {count:,} other "
            f"{'row' if count == 1 else 'rows'} of {table.name}.{hidden}"
        )
        self.table, self.by_trigger = table, by_trigger


def check(restorer: Restorer, writer: Writer, plan: Plan, stamps: Stamps, recorded: Wanted) -> None:
    """Raises a `Conflict` unless the rows are as `plan` has them, and no other row was written.

    A column that a trigger has altered is written once more, by itself.
    """
    writer.check_deferred()
    if corrections := list(_differences(restorer, plan, stamps)):
        for wave in waves(corrections):
            writer.write(wave, corrects=True)
        writer.check_deferred()
        for _, table, key, found, meant, _ in _differences(restorer, plan, stamps):
            assert found and meant
            name = list(meant)[-1]
            raise Conflict(
                f"In {row_name(table, key)}, {name} can't be given its value {shown(meant[name])}: "
                f"the database stores {shown(found[name])} instead, as a trigger may make it do."
            )
    _check_others(restorer, writer, plan, recorded)


def _differences(restorer: Restorer, plan: Plan, stamps: Stamps) -> Iterator[Change]:
    """Reads the written rows again. Gives the changes that would make them as they should be."""
    written: dict[Table, dict[Key, Change]] = defaultdict(dict)
    for change in plan.changes:
        written[change.table][change.key] = change
    for table, changes in written.items():
        columns, width, planned = plan.columns[table], len(table.key), plan.rows[table]
        found = {tuple(row[:width]): row for row in restorer.lock(table, columns, list(changes))}
        stamped, occasion = stamps.of(table), None
        for key, change in changes.items():
            row, meant = found.get(key), planned[key]
            if (row is None) != (meant is None):
                did = "removed" if meant is None else "restored"
                raise Conflict(
                    f"A trigger, a rule, a policy or a cascade keeps {row_name(table, key)} from "
                    f"being {did}."
                )
            if row is None or meant is None or _is_as_meant(row, list(meant.values())):
                continue
            unchecked, differing = plan.unchecked.get((table, key), ()), {}
            for name, value in zip(columns, row, strict=True):
                if name not in meant or name in unchecked or same(value, meant[name]):
                    continue
                if name in (*stamped, *change.step.stamps) and not restorer.overrules_triggers:
                    occasion = occasion or restorer.occasion(table)
                    if is_stamp(occasion, meant[name], value):
                        continue
                if not table.columns[name].hidden:
                    differing[name] = value
            if differing:
                before = dict(zip(table.key, key, strict=True), **differing)
                yield change._replace(old=before, new={name: meant[name] for name in before})


def _is_as_meant(row: Any, meant: list[Any]) -> bool:
    return list(row) == meant and list(map(type, row)) == list(map(type, meant))


def _check_others(restorer: Restorer, writer: Writer, plan: Plan, recorded: Wanted) -> None:
    """Triggers may add rows to other tables, and may keep a table that is not recorded."""
    for table, counts in writer.others().items():
        for verb, count in zip(VERBS, counts, strict=True):
            if count > 0:
                _judge(restorer.catalog, plan, table, verb, count, recorded)


def _judge(
    catalog: Catalog, plan: Plan, table: Table, verb: str, count: int, recorded: Wanted
) -> None:
    if verb == "inserted":
        if any(each.new and each.table.root == table.id for each in plan.changes):
            raise OtherWrites(table, count, verb, by_trigger=True)
        return
    emptied = {each.table for each in plan.changes if not each.new}
    by_delete = any(
        key.on_delete == ("cascade" if verb == "deleted" else "set")
        for parent in {each for its in emptied for each in catalog.cascade(its)}
        for key in parent.children
        if catalog[key.child].root == table.id
    )
    if not (by_delete or recorded(table)):
        return
    by_update = verb == "changed" and any(
        key.on_update != "refuse" and not columns.isdisjoint(key.referenced)
        for parent, columns in {(each.table, _assigned(each)) for each in plan.changes}
        for key in parent.children
        if catalog[key.child].root == table.id
    )
    reached = {each for its in plan.rows for each in catalog.cascade(its)}
    has_triggers = any(each.has_triggers for each in reached)
    raise OtherWrites(table, count, verb, has_triggers and not (by_delete or by_update))


def _assigned(change: Change) -> frozenset[str]:
    """The columns that an update sets."""
    return frozenset((change.old and change.new) or ()).difference(change.table.key)


def new_children(restorer: Restorer, plan: Plan, recorded: Wanted | None) -> dict[int, Conflict]:
    """Explains a failure, once it is rolled back: the items whose rows others now refer to.

    With `recorded` it gives only those that can't succeed in any company, and otherwise any that
    may be the cause.
    """
    catalog, found = restorer.catalog, {}
    own = {(each.table.root, each.key) for each in plan.changes}
    leaving: dict[Any, dict[Key, Change]] = defaultdict(dict)
    for change in plan.changes:
        _, table, key, old, new, _ = change
        for foreign_key in table.children if old else ():
            is_gone = plan.rows[table][key] is None
            if recorded:
                counts = new is None and is_gone and recorded(catalog[foreign_key.child])
            else:
                counts = new is None or not _assigned(change).isdisjoint(foreign_key.referenced)
            if counts:
                leaving[foreign_key][key] = change
    for foreign_key, changes in leaving.items():
        child = catalog[foreign_key.child]
        for parent, key in restorer.children(foreign_key, list(changes)):
            if (child.root, key) not in own and parent in changes:
                found[changes[parent].owner] = Conflict(
                    f"Since the run, {row_name(changes[parent].table, parent)} has gained a "
                    f"child: {row_name(child, key)} refers to it. Delete that row or point it "
                    "elsewhere, and undo again."
                )
    return found
