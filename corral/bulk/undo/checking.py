"""Confirms an undo's writes, by reading the rows again and by the database's counts of writes."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from corral.bulk.undo import fingerprints
from corral.bulk.undo.changes import Change, Conflict, Values, row_name, shown
from corral.bulk.undo.plan import Plan
from corral.bulk.undo.stamps import Stamps, belongs_to, has_risen
from corral.bulk.undo.waves import waves
from corral.db.rows.access import Key, Wanted
from corral.db.rows.catalog import Catalog, Table, Write
from corral.db.rows.restoring import Restorer, StampValues, Writer
from corral.db.rows.writes import VERBS, Step, same


class OtherWrites(Conflict):
    """The database has counted writes to `table` that are not the undo's own."""

    def __init__(self, table: Table, count: int, verb: str, by_trigger: bool) -> None:
        if by_trigger:
            said = f"a trigger would have {verb} rows of {table.name} too"
        else:
            hidden = ", which row security may hide" * table.has_policies
            rows = f"{count:,} other {'row' if count == 1 else 'rows'}"
            said = f"a foreign key's cascade would have {verb} {rows} of {table.name}{hidden}"
        super().__init__(f"In taking the item back, {said}.")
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
    for table, counts in writer.others().items():
        for verb, count in zip(VERBS, counts, strict=True):
            if count > 0:
                _judge(restorer.catalog, plan, table, verb, count, recorded)


def _differences(restorer: Restorer, plan: Plan, stamps: Stamps) -> Iterator[Change]:
    """Reads the written rows again. Gives the changes that would make them as they should be."""
    written: dict[Table, dict[Key, Change]] = defaultdict(dict)
    for change in reversed(plan.changes):  # Of a row's changes, the run's last is kept.
        written[change.table][change.key] = change
    for table, changes in written.items():
        columns, width, planned = plan.columns[table], len(table.key), plan.rows[table]
        found = {tuple(row[:width]): row for row in restorer.lock(table, columns, list(changes))}
        allowances = _Allowances(restorer, plan, stamps, table)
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
            pairs = zip(columns, row, strict=True)
            differing = {n: value for n, value in pairs if n in meant and not same(value, meant[n])}
            if differing := allowances.without(change, meant, differing):
                before = dict(zip(table.key, key, strict=True), **differing)
                yield change._replace(old=before, new={name: meant[name] for name in before})


class _Allowances:
    """Decides which columns of one table's rows may differ from the plan, as `updated_at` may."""

    def __init__(self, restorer: Restorer, plan: Plan, stamps: Stamps, table: Table) -> None:
        self._restorer, self._plan, self._stamps, self._table = restorer, plan, stamps, table
        self._stamped = stamps.of(table)

    @functools.cached_property
    def _oldest(self) -> dict[Key, Step]:
        """By key, the step of the run's first change to the row."""
        return {each.key: each.step for each in self._plan.changes if each.table is self._table}

    @functools.cached_property
    def _current(self) -> StampValues:
        return self._restorer.stamp_values(self._table)

    def without(self, change: Change, meant: Values, differing: Values) -> Values:
        """`differing`, without the columns that are allowed to differ."""
        table, step = self._table, change.step
        ends = step, self._oldest[change.key]
        before = self._plan.found.get(table, {}).get(change.key) or {}
        unchecked = self._plan.unchecked.get((table, change.key), ())
        differing = {
            name: value
            for name, value in differing.items()
            if not (name in unchecked or table.columns[name].hidden)
            and not all(
                self._is_stamped(s, name, before.get(name), meant[name], value) for s in ends
            )
        }
        derived = [name for name in differing if name in step.derived or name not in step.columns]
        if derived and before and not fingerprints.is_untouched(change, before):
            # The old value went with columns that the app has changed, so the trigger is right.
            back = {n: v for n, v in before.items() if n not in derived and not same(v, meant[n])}
            following = self._stamps.returning(
                table, change.key, back, {n: before[n] for n in derived}
            )
            self._plan.unchecked[table, change.key] |= following
            return {name: value for name, value in differing.items() if name not in following}
        return differing

    def _is_stamped(self, step: Step, name: str, before: Any, meant: Any, found: Any) -> bool:
        is_known = name in step.stamps
        if step.types is None or step.verb != "changed":  # The run's own evidence is incomplete.
            is_known |= name in self._stamped
        if self._restorer.overrules_triggers or not is_known:
            return False
        if step.verb == "changed" and name in step.columns and name not in step.derived:
            return belongs_to(self._current, found)  # The run has set it as data.
        is_new = found != before or belongs_to(self._current, found)
        return is_new and not has_risen(found, meant)


def _is_as_meant(row: Any, meant: list[Any]) -> bool:
    return list(row) == meant and list(map(type, row)) == list(map(type, meant))


def _judge(
    catalog: Catalog, plan: Plan, table: Table, verb: str, count: int, recorded: Wanted
) -> None:
    """Triggers may add rows to other tables, and may maintain a table that is not recorded."""
    if verb == "inserted":
        if any(each.new and each.table.root == table.id for each in plan.changes):
            raise OtherWrites(table, count, verb, by_trigger=True)
        return
    own = {
        Write(each.table, "UPDATE", _assigned(each)) if each.new else Write(each.table, "DELETE")
        for each in plan.changes
    }
    event = "DELETE" if verb == "deleted" else "UPDATE"
    cascading = {
        first.event
        for first in own
        for write in catalog.cascade(first)
        for each in catalog.following(write)
        if (each.table.root, each.event) == (table.id, event)
    }
    if "DELETE" in cascading or recorded(table):
        fires = any(each.table.triggers for first in own for each in catalog.cascade(first))
        raise OtherWrites(table, count, verb, by_trigger=fires and not cascading)


def _assigned(change: Change) -> frozenset[str]:
    """The columns that an update sets."""
    return frozenset((change.old and change.new) or ()).difference(change.table.key)


def new_children(restorer: Restorer, plan: Plan, recorded: Wanted | None) -> dict[int, Conflict]:
    """After a failed attempt, finds the items whose rows have gained children since the run.

    With `recorded` it gives only those that are sure to fail, and otherwise any that may be the
    cause.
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
