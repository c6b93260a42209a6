"""Records a transaction of an undoable run, and makes sure that it could be taken back."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy.exc import ProgrammingError

from corral.bulk.dry_run.listing import show
from corral.bulk.executor import Executor
from corral.bulk.undo.checking import OtherWrites
from corral.bulk.undo.items import ItemRecorder
from corral.bulk.undo.stamps import Findings, Stamps
from corral.bulk.undo.taking_back import FAILURES, TakingBack, steps_of
from corral.db.link import Link
from corral.db.rows.access import Wanted
from corral.db.rows.catalog import Catalog, Table
from corral.db.rows.restoring import Restorer
from corral.db.rows.writes import SchemaChanged, Step, TooLarge, TriggerWrites, Unrecordable
from corral.engine.transaction import Redo, Transaction
from corral.model.errors import InvalidInput
from corral.model.roles import Refused
from corral.store import undo
from corral.store.undo import Record


def wanted_by(undoable: bool | Collection[str]) -> Wanted:
    """Whether a run with this value of the option records a table."""
    if isinstance(undoable, bool):
        return lambda _: True
    names = {name.lower() for name in undoable}

    def is_wanted(table: Table) -> bool:
        """A name stands for the tables that inherit from it, and for its tree of partitions."""
        ids = [each.lower() for each in (table.id, *table.relatives)]
        plain = [each.replace('"', "") for each in ids]
        bare = (each.partition(".")[2] for each in plain)
        return not names.isdisjoint((table.bare_name.lower(), *ids, *plain, *bare))

    return is_wanted


def check_tables(catalog: Catalog, undoable: Any, target: Table | None = None) -> None:
    """Refuses beforehand what would leave a run with nothing to undo, or fail its every item."""
    for name in () if isinstance(undoable, bool) else undoable:
        if catalog.named(name) is None:
            known = {each.rpartition(".")[2].lower() for each in catalog.names()}
            if name.lower() not in known:
                raise InvalidInput(f"The database has no table {name}, which is to be recorded.")
    if undoable and target and not wanted_by(undoable)(target):
        raise InvalidInput(
            f"The statement writes {target.name}, which is not among the tables to record, so an "
            f"undo could not take it back. Add {target.name} to them, or do without undo."
        )
    if undoable and target and not target.key:
        raise InvalidInput(
            f"The table {target.name} has no primary key, by which an undo could find its rows. "
            "Give it one, or do without undo."
        )


class Recording:
    """One for each activity, so that its transactions share what they learn of the tables."""

    def __init__(self, executor: Executor) -> None:
        self._db, self._run_id = executor.activity.db, executor.run.id
        self._undoable, self._is_dry = executor.settings.undoable, executor.settings.dry_run
        self._wanted = wanted_by(self._undoable)
        self._cache: dict[Any, Any] = {}
        self._findings: Findings = executor.learned.setdefault("stamps", {})
        self._rehearsed: set[tuple[str, ...]] = executor.learned.setdefault("rehearsed", set())
        self.added: set[str] = set()
        """The tables to which triggers have been seen to add rows."""

    @contextlib.contextmanager
    def watching(self, transaction: Transaction) -> Iterator[ItemRecorder]:
        """Surrounds the items' work. The record is stored at the commit, after the app's hooks."""
        link, connection = transaction.link, transaction.session.connection()
        is_first, rows = not self._cache, self._db.rows(link.own, self._cache)
        if is_first:
            check_tables(rows.catalog, self._undoable)
        restorer = self._db.restorer(rows)
        stamps = Stamps(restorer, self._wanted, self._findings)
        writes = restorer.recorder(connection, self._wanted)
        recorder = ItemRecorder(restorer, writes, stamps, transaction.session)
        recorder.seen = [] if self._is_dry else None
        link.before_sql.append(writes.before_sql)
        with self._guarding(recorder):
            yield recorder
            recorder.collect()
            self._rehearse(link, restorer, recorder, recorder.steps)
            self.added |= writes.added
            if recorder.seen is not None:
                recorder.writes.finish()
                show(transaction, recorder.seen)
                restorer.stop_deferring()
                link.before_sql.remove(writes.before_sql)
            else:
                link.at_commit = functools.partial(self._store, link, restorer, recorder)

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

    def _store(self, link: Link, restorer: Restorer, recorder: ItemRecorder) -> None:
        with self._guarding(recorder):
            earlier = len(recorder.steps)
            recorder.collect_late(link.shared)
            self._rehearse(link, restorer, recorder, recorder.steps[earlier:])
            recorder.writes.finish()
        if record := recorder.record():
            undo.add(self._db, restorer.catalog, self._run_id, record)

    def _rehearse(
        self, link: Link, restorer: Restorer, recorder: ItemRecorder, steps: list[Step]
    ) -> None:
        """Undoes `steps` in a savepoint and rolls back, to refuse now what no undo could do.

        On a table without triggers or the like, only the first write of each kind is tried.
        """
        kinds = {(step.table, step.verb, *step.columns) for step in steps}
        plain = {kind for kind in kinds if restorer.catalog[kind[0]].stores_as_given(kind[2:])}
        if kinds <= plain & self._rehearsed:
            return
        recorder.writes.verify()
        newest_first = {owner: -owner for step in steps for owner in step.owners}
        try:
            with restorer.rows.trial():
                undoing = TakingBack(restorer, self._wanted, self._findings)
                undoing.all_of(list(steps_of(Record([], steps), newest_first)))
        except FAILURES as error:
            if link.trouble:
                raise
            with restorer.rows.trial():  # The change itself may have broken a deferred constraint.
                restorer.rows.observer.settle()
            raise _refusal(restorer, error, steps) from None
        self._rehearsed.update(plain)


def _refusal(restorer: Restorer, error: Exception, steps: list[Step]) -> Exception:
    if isinstance(error, TooLarge):
        return error
    said = str(getattr(error, "orig", None) or error).partition("\n")[0].rstrip(".")
    fact = f"The change is refused, since a trial shows that it could not be undone. {said}."
    tables = [restorer.catalog[step.table] for step in steps]
    if isinstance(error, OtherWrites) and error.by_trigger:
        return TriggerWrites(fact, error.table.name, (each.name for each in tables))
    mend = "To make it anyway, give --no-undo, or leave out undoable in Python."
    # Where no trigger or policy looks at the row, a right that is missing is missing for all rows.
    is_plain = all(each.stores_as_given(each.columns) for each in tables)
    is_general = is_plain and isinstance(error, ProgrammingError)
    return (Refused if is_general else Unrecordable)(f"{fact} {mend}")
