"""Gathers what a transaction of an undoable run changes, item by item, into one record."""

from __future__ import annotations

import contextlib
import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from sqlalchemy import event
from sqlalchemy.orm import Mapper, Session
from sqlalchemy.orm.attributes import instance_state

from corral.bulk.undo.tracing import NOBODY, trace, trimmed
from corral.db.database import Database
from corral.db.link import Link
from corral.db.rows.access import Rows, Wanted, as_items
from corral.db.rows.catalog import Catalog, Table
from corral.db.rows.writes import Columns, Recorder, SchemaChanged, Step
from corral.engine.transaction import Redo, Transaction
from corral.model.errors import InvalidInput
from corral.model.options import Settings
from corral.store import undo
from corral.values import keys


class Untraceable(Exception):
    """Several items were flushed together, and some row can't be traced to one of them."""


def wanted_by(undoable: bool | Collection[str]) -> Wanted:
    """Whether a run with this value of the option records a table."""
    if isinstance(undoable, bool):
        return lambda _: True
    names = {name.lower() for name in undoable}

    def is_wanted(table: Table) -> bool:
        spellings = (table.bare_name, table.name, table.id, table.id.replace('"', ""))
        return not names.isdisjoint(map(str.lower, spellings))

    return is_wanted


def check_tables(catalog: Catalog, undoable: Any, target: Table | None = None) -> None:
    """Refuses beforehand what would leave a run with nothing to undo, or fail its every item."""
    for name in () if isinstance(undoable, bool) else undoable:
        if catalog.named(name) is None:
            known = {each.rpartition(".")[2].lower() for each in catalog.names()}
            if name.lower() not in known:
                raise InvalidInput(f"The database has no table {name}, which is to be recorded.")
    if undoable and target and not target.key and wanted_by(undoable)(target):
        raise InvalidInput(
            f"The table {target.name} has no primary key, by which an undo could find its rows. "
            "Give it one, or do without undo."
        )


class Recording:
    """One for each activity, so that its transactions share what they read of the catalog."""

    def __init__(self, db: Database, run_id: str, settings: Settings) -> None:
        self.db, self.run_id, self._settings = db, run_id, settings
        self.wanted = wanted_by(settings.undoable)
        self._cache: dict[Any, Any] = {}

    @classmethod
    def of(cls, db: Database, run_id: str, settings: Settings) -> Recording | None:
        return cls(db, run_id, settings) if settings.undoable else None

    @contextlib.contextmanager
    def watching(self, transaction: Transaction) -> Iterator[ItemRecorder]:
        """Surrounds the items' work. The record is stored at the commit, after the app's hooks."""
        link, connection = transaction.link, transaction.session.connection()
        is_first, rows = not self._cache, self.db.rows(link.own, self._cache)
        if is_first:
            check_tables(rows.catalog, self._settings.undoable)
        recorder = ItemRecorder(
            rows, self.db.restorer(rows).recorder(connection, self.wanted), transaction.session
        )
        link.before_sql.append(recorder.writes.before_sql)
        with self._guarding(recorder):
            yield recorder
            recorder.collect()
            if self._settings.dry_run:
                recorder.writes.finish()
            else:
                link.at_commit = functools.partial(self._store, link, recorder)

    @contextlib.contextmanager
    def _guarding(self, recorder: ItemRecorder) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            recorder.writes.close()
            self._cache.clear()  # A change of the schema may be the cause.
            if isinstance(error, SchemaChanged):
                raise Redo from None
            raise

    def _store(self, link: Link, recorder: ItemRecorder) -> None:
        with self._guarding(recorder):
            recorder.collect_late(link.shared)
            recorder.writes.finish()
        if record := recorder.record():
            undo.add(self.db, link.own, self.run_id, record)


class ItemRecorder:
    def __init__(self, rows: Rows, writes: Recorder, session: Session) -> None:
        self._rows, self.writes, self._session = rows, writes, session
        self._items: list[Any] = []
        self._steps: list[Step] = []
        self._objects: list[Any] = []
        self._owners: list[int] = []
        self._calling = False

    def begin_item(self, item: Any) -> None:
        """All that is written from now on is `item`'s. The earlier items' work must be flushed."""
        self.collect()
        self._items.append(item)

    def begin_call(self, item: Any, given: Any) -> None:
        """One of several items that share a flush, whose rows are then told apart by object.

        `given` is what its handler gets.
        """
        if not self._objects:
            event.listen(self._session, "transient_to_pending", self._added, raw=True)
        self._calling = True
        self._items.append(item)
        self._own(given)

    def _added(self, _: Session, state: Any) -> None:
        if self._calling:
            self._own(state.obj())

    def _own(self, given: Any) -> None:
        self._objects.append(given)
        self._owners.append(len(self._items) - 1)

    def end_call(self) -> None:
        self._calling = False

    def by_row(self, table: Table, deletes: bool) -> None:
        """Makes an item of each row of `table` that the one statement so far was aimed at."""
        steps = self.writes.take()
        for step in steps:
            step.owners = [NOBODY] * len(step.rows)
            if step.table == table.id and deletes == (step.verb == "deleted"):
                step.owners = list(range(len(self._items), len(self._items) + len(step.rows)))
                self._items += as_items(table, step.rows)
        if not trace(self._rows.catalog, steps):
            raise Untraceable
        self._steps += steps

    def sees_triggers(self, table: Table) -> bool:
        return self.writes.records_triggers_of(table)

    def collect_late(self, shared: bool) -> None:
        """What a hook writes at a shared commit is no one item's doing, so it is an item itself."""
        if shared:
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
                width, known = len(self._rows.catalog[step.table].key), owners.get(step.table, {})
                spelled = _spelled(Columns.of(step.rows).lists[:width])
                step.owners = [known.get(key, NOBODY) for key in spelled]
            if not trace(self._rows.catalog, steps):
                raise Untraceable
        self._steps += steps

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
            table = self._rows.catalog.find(declared.name, schema)
            places = {
                column.name: (at, column.type.dialect_impl(dialect).bind_processor(dialect))
                for at, attribute in enumerate(identity)
                for column in attribute.columns
                if column.table is declared
            }
            if table and places.keys() >= set(table.key):
                yield table, [places[name] for name in table.key]

    def record(self) -> undo.Record | None:
        catalog = self._rows.catalog
        steps = (trimmed(step, len(catalog[step.table].key)) for step in self._steps)
        return record_of(self._items, [step for step in steps if step])


def record_of(items: list[Any] | dict[int, Any], steps: list[Step]) -> undo.Record | None:
    """`items` are by owner. Those that changed nothing are left out."""
    used = sorted(set().union(*(step.owners for step in steps)))
    if used and used[-1] >= len(used):
        places = {owner: at for at, owner in enumerate(used)}
        for step in steps:
            step.owners = [places[owner] for owner in step.owners]
    return undo.Record([items[owner] for owner in used], steps) if used else None


def _spelled(columns: Iterable[Iterable[Any]]) -> Iterator[tuple[str, ...]]:
    """Where Python and the database spell a key differently, the items are flushed one by one."""
    return zip(*(map(str, each) for each in columns), strict=True)
