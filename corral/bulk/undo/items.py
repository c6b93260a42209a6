"""Gathers what a transaction of an undoable run changes, item by item, into one record."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import Connection, TableClause, Update, event
from sqlalchemy.orm import Mapper, Session
from sqlalchemy.orm.attributes import instance_state

from corral.bulk.undo import fingerprints
from corral.bulk.undo.stamps import Stamps
from corral.bulk.undo.tracing import NOBODY, trace
from corral.db.catalog import Schema
from corral.db.internals import dml
from corral.db.internals.models import model_of
from corral.db.rows.access import as_items
from corral.db.rows.catalog import Table
from corral.db.rows.restoring import Restorer
from corral.db.rows.writes import Columns, Recorder, Step, trimmed
from corral.store import undo
from corral.values import keys


class Untraceable(Exception):
    """Several items were flushed together, and some row can't be traced to one of them."""


class ItemRecorder:
    def __init__(
        self, restorer: Restorer, writes: Recorder, stamps: Stamps, session: Session
    ) -> None:
        self._restorer, self._catalog, self._stamps = restorer, restorer.catalog, stamps
        self.writes, self._session = writes, session
        writes.before_change = stamps.examine
        self.steps: list[Step] = []
        self.seen: list[Step] | None = None
        """A dry run makes it a list, to get the updates that changed nothing too."""
        self._by_onupdate: dict[str, dict[str, bool]] = defaultdict(dict)
        """By a table's name in lower case, whether only its `onupdate` has set a column."""
        event.listen(session.connection(), "before_execute", self._note_onupdate)
        self._items: list[Any] = []
        self._objects: list[Any] = []
        self._owners: list[int] = []
        self._calling = False
        self._list_name: list[Any] = []
        """Holds the name of the list, if one call has several items."""

    def begin_item(self, item: Any) -> None:
        """All that is written from now on is `item`'s. The earlier items' work must be flushed."""
        self.collect()
        self._items.append(item)

    def begin_call(self, item: Any, given: Any) -> None:
        """Begins one of several items that share a flush. Their rows are told apart by object.

        `given` is the object that its handler gets.
        """
        if not self._objects:
            event.listen(self._session, "transient_to_pending", self._added, raw=True)
        self._calling = True
        self._items.append(item)
        self._own(given)

    def begin_list(self, name: Any, items: list[Any], given: list[Any], schema: Schema) -> None:
        """Begins the one call for `items`, whose handler gets `given`.

        They stay items of their own if each changes only its own row. Otherwise they are one item,
        of this name.
        """
        self._list_name, self._items, self._schema = [name], list(items), schema
        self._objects, self._owners = list(given), list(range(len(given)))

    def _is_separable(self, step: Step) -> bool:
        """Whether its rows could be taken back in any order, and any one of them be left."""
        table = self._catalog[step.table]
        if step.verb != "changed":
            return step.verb == "deleted" and all(each.parent != table.id for each in table.parents)
        changed = trimmed(step, len(table.key))
        columns = set(changed.columns[len(table.key) :] if changed else ())
        facts = self._schema.named([table.bare_name])
        return all(each.unique.isdisjoint(map(str.lower, columns)) for each in facts)

    def _added(self, _: Session, state: Any) -> None:
        if self._calling:
            self._own(state.obj())

    def _own(self, given: Any) -> None:
        self._objects.append(given)
        self._owners.append(len(self._items) - 1)

    def end_call(self) -> None:
        self._calling = False

    def by_row(self, table: Table, deletes: bool) -> None:
        """Makes an item of each row that the one statement so far wrote directly in `table`."""
        steps = self.writes.take()
        for step in steps:
            step.owners = [NOBODY] * len(step.rows)
            if step.table == table.id and deletes == (step.verb == "deleted"):
                step.owners = list(range(len(self._items), len(self._items) + len(step.rows)))
                self._items += as_items(table, step.rows)
        if not trace(self._catalog, steps):
            raise Untraceable
        self._keep(steps)

    def sees_triggers(self, table: Table) -> bool:
        return self.writes.records_triggers_of(table)

    def collect_late(self, shared: bool) -> None:
        """Collects commit hooks' writes. In a shared commit they count as an item of their own."""
        if shared or (self._list_name and self._objects):
            self._items.append("the commit")
        self._objects = []
        self.collect()

    def collect(self) -> None:
        steps = self.writes.take()
        if not self._objects:
            for step in steps:
                step.owners = [len(self._items) - 1] * len(step.rows)
        elif steps:
            owners = self._owners_by_key()
            for step in steps:
                width, known = len(self._catalog[step.table].key), owners.get(step.table, {})
                spelled = _spelled(Columns.of(step.rows).lists[:width])
                step.owners = [known.get(key, NOBODY) for key in spelled]
            is_traced = trace(self._catalog, steps)
            if self._list_name and not (is_traced and all(map(self._is_separable, steps))):
                self._items, self._objects = self._list_name, []
                for step in steps:
                    step.owners = [0] * len(step.rows)
            elif not is_traced:
                raise Untraceable
        self._keep(steps)

    def _owners_by_key(self) -> dict[str, dict[Any, int]]:
        owners: dict[str, dict[Any, int]] = defaultdict(dict)
        for kind in set(map(type, self._objects)):
            if (mapper := keys.mapper_of(kind)) is None:
                continue
            pairs = zip(self._owners, self._objects, strict=True)
            states = ((owner, instance_state(each)) for owner, each in pairs if type(each) is kind)
            stored = {state.identity: owner for owner, state in states if state.identity}
            for table, places in self._keying(mapper) if stored else ():
                identity = Columns.of(list(stored)).lists
                key = [
                    map(convert, identity[at]) if convert else identity[at]
                    for at, convert in places
                ]
                owners[table.id].update(zip(_spelled(key), stored.values(), strict=True))
        return owners

    def _keying(self, mapper: Mapper[Any]) -> Iterator[tuple[Table, list[tuple[int, Any]]]]:
        """Each table of `mapper`, and for its key's columns their places in an object's identity.

        With each place goes the function, if any, by which SQLAlchemy converts the value.
        """
        connection = self._session.connection()
        dialect = connection.dialect
        identity = [mapper.get_property_by_column(column) for column in mapper.primary_key]
        tables: list[Any] = list(mapper.tables)
        for declared in tables:
            schema = connection.schema_for_object(declared)
            table = self._catalog.find(declared.name, schema)
            places = {
                column.name: (at, column.type.dialect_impl(dialect).bind_processor(dialect))
                for at, attribute in enumerate(identity)
                for column in attribute.columns
                if column.table is declared
            }
            if table and places.keys() >= set(table.key):
                yield table, [places[name] for name in table.key]

    def _note_onupdate(self, _: Connection, statement: Any, many: Any, one: Any, __: Any) -> None:
        if not (isinstance(statement, Update) and isinstance(statement.table, TableClause)):
            return
        columns: Any = statement.table.c
        targets = (target for target, _ in dml.assignments(statement))
        given = {*(many[0] if many else one), *(getattr(t, "key", t) for t in targets)}
        found = self._by_onupdate[statement.table.name.lower()]
        for column in (each for each in columns if getattr(each, "onupdate", None) is not None):
            found[column.name] = found.get(column.name, True) and column.key not in given

    def _keep(self, steps: list[Step]) -> None:
        """Stores the steps with the facts about their tables that an undo can't find out later."""
        if self.seen is not None:
            self.seen += steps
        for whole in steps:
            table = self._catalog[whole.table]
            if (step := trimmed(whole, len(table.key))) is None:
                continue
            model, stamps = model_of(self._catalog, table), set()
            if step.verb == "changed":
                noted = self._by_onupdate.get(self._catalog.whole(table).bare_name.lower(), {})
                stamps = {name for name in step.columns if noted.get(name)}
                step.derived = sorted(stamps.union(step.derived))
            elif step.verb == "inserted":
                stamps = set(model.stamps)
            if table.triggers and whole.old and whole.new:
                stamps |= self._stamps.of_update(table, whole.old, whole.new)
            elif table.triggers:
                stamps |= self._stamps.of(table)
            step.stamps = sorted(stamps)
            step.version = None if model.version is None else model.version.name
            step.types = [table.columns[name].declared_type for name in step.columns]
            if table.triggers and whole.old and whole.new:
                fingerprints.add_checksums(table, step, whole.new)
            self.steps.append(step)
        self._by_onupdate.clear()

    def record(self) -> undo.Record | None:
        fingerprints.add(self._restorer, self.steps)
        if record := record_of(self._items, self.steps):
            record.added = self.writes.added
        return record


def record_of(items: list[Any] | dict[int, Any], steps: list[Step]) -> undo.Record | None:
    """The record of `steps`, whose owners index `items`. Items with no change are left out."""
    used = sorted(set().union(*(step.owners for step in steps)))
    if used and used[-1] >= len(used):
        places = {owner: at for at, owner in enumerate(used)}
        for step in steps:
            step.owners = [places[owner] for owner in step.owners]
    return undo.Record([items[owner] for owner in used], steps) if used else None


def _spelled(columns: Iterable[Iterable[Any]]) -> Iterator[tuple[str, ...]]:
    """Keys as text. If Python's text differs from the database's, items are flushed one by one."""
    return zip(*(map(str, each) for each in columns), strict=True)
