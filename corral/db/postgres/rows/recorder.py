"""Records a transaction's writes on PostgreSQL, from the statements that SQLAlchemy sends.

Raw SQL, triggers and functions write unseen. So the recorded rows are compared with the
database's own counts, and any difference is refused, except rows that triggers add to other tables.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from sqlalchemy import Connection, CursorResult, Delete, Insert, TableClause, Update, event
from sqlalchemy.exc import DBAPIError

from corral.db import sql_text
from corral.db.internals import dml
from corral.db.postgres.rows import images
from corral.db.postgres.rows.access import PostgresRows
from corral.db.postgres.rows.catalog import run
from corral.db.postgres.rows.counter import PostgresCounter, Savepoints
from corral.db.postgres.rows.inserts import InsertedRows
from corral.db.postgres.rows.snapshots import Snapshot
from corral.db.postgres.rows.targets import Parameters, Targets, assigned_columns
from corral.db.rows.access import Rows, Wanted
from corral.db.rows.catalog import Table, Write
from corral.db.rows.writes import (
    VERBS,
    Columns,
    Recorder,
    SchemaChanged,
    Step,
    TooLarge,
    TriggerWrites,
)

_SETTINGS = """
    SELECT current_setting('transaction_isolation') = 'read committed',
           EXISTS (SELECT FROM pg_trigger WHERE tgdeferrable AND NOT tgisinternal)
"""


class PostgresRecorder(Recorder):
    """Compares with the counts at the end, and whenever a difference could have two causes.

    So the statements between two comparisons may fire triggers, or may be raw SQL, but never both.
    """

    def __init__(self, rows: Rows, watched: Connection, wanted: Wanted) -> None:
        super().__init__(wanted)
        assert isinstance(rows, PostgresRows)
        self._catalog = catalog = rows.catalog
        self._rows, self._own, self._watched = rows, rows.connection, watched
        settings = catalog.cached("settings", lambda: tuple(run(self._own, _SETTINGS).one()))
        # At stricter levels, a row that changes between a read and a write is a conflict anyway.
        self._lock, self._triggers_defer = settings
        self._counter = PostgresCounter(self._own)
        self._steps: list[Step] = []
        self._taken = 0
        self._savepoints = Savepoints(0, self._at_savepoint)
        self._expected: Counter[tuple[str, str]] = Counter()
        self._repeats: Counter[str] = Counter()
        self._firing: dict[Table, None] = {}
        """The tables that were written since the last comparison, if some have triggers."""
        self._ever_firing: dict[Table, None] = {}
        self._pending: tuple[object, Callable[[CursorResult[Any]], None]] | None = None
        self._is_known = self._saw_other_sql = self._rolled_back = False
        event.listen(watched, "before_execute", self._before_execute, retval=True)
        event.listen(watched, "after_execute", self._after_execute)

    def before_sql(self, sql: str) -> None:
        if self._closed:
            return
        if (steps := self._savepoints.before_sql(sql)) is not None:
            del self._steps[steps:]
            self._rolled_back, self._is_known = True, False
            return
        self._skip_rolled_back()
        may_write = sql_text.may_write(sql) or sql_text.calls(sql) or not sql_text.is_ordinary(sql)
        if may_write and not self._is_known:
            if self._firing:
                self._compare()
            self._saw_other_sql = True

    def _at_savepoint(self) -> int:
        self._compare()  # After a rollback, the counts up to here could not be recovered.
        return len(self._steps)

    def take(self) -> list[Step]:
        steps, self._taken = self._steps[self._taken :], len(self._steps)
        return steps

    def verify(self) -> None:
        super().verify()
        self._compare()

    def finish(self) -> None:
        self.verify()
        if self._triggers_defer:
            self._firing = dict(self._ever_firing)
            self._counter.check_deferred()
            self._compare()
        self.close()

    def _skip_rolled_back(self) -> None:
        """After a rollback, starts counting again, since the statistics include undone writes."""
        if self._rolled_back:
            self._counter.lap()
            self._start_afresh()

    def _start_afresh(self) -> None:
        self._expected.clear()
        self._repeats.clear()
        self._firing, self._saw_other_sql, self._rolled_back = {}, False, False

    def _compare(self, inserted: list[Step] | None = None) -> None:
        """`inserted` is what the last statement has inserted, if triggers may have added to it."""
        self._skip_rolled_back()
        written = self._counter.lap()
        for schema, name in self._counter.altered() if self._counter.saw_ddl else ():
            table = self._catalog.find(name, schema) if name else None
            if table is None or self.wanted(table):
                cause = "it was made by TRUNCATE, CREATE, ALTER or DROP"
                self.refuse(name or "a table", cause, "Use insert(), update() and delete()")
        if inserted:
            self._note_children(inserted, {root for root in written if written[root].counts[0]})
        for root in {*written, *(root for root, _ in self._expected)}:
            if (table := self._catalog.get(root)) is None or not self.wanted(table):
                continue
            if root in written and written[root].width != self._catalog.width(table):
                raise SchemaChanged
            counts = written[root].counts if root in written else (0, 0, 0)
            extra = (n - self._expected[root, v] for n, v in zip(counts, VERBS, strict=True))
            self._judge(table, *extra)
        self._start_afresh()

    def _judge(self, table: Table, inserted: int, changed: int, deleted: int) -> None:
        """Refuses unrecorded writes. The numbers are the database's counts minus the recorded."""
        if not (deleted or changed < 0 or changed > self._repeats[table.id]):
            is_other = all(each.root != table.id for each in self._firing)
            if inserted > 0 and self._firing and is_other:
                self.added.add(table.name)
                return
            if not inserted:
                return
        self._refuse_unseen(table)

    def _refuse_unseen(self, table: Table) -> NoReturn:
        is_reached = not self._firing or any(each.root == table.id for each in self._firing)
        if table.has_policies and is_reached and not self._saw_other_sql:
            self.refuse(table.name, "it reaches rows that row security hides from the run")
        if self._firing:
            names = [each.name for each in self._firing if self.wanted(each)]
            names += [self._catalog[step.table].name for step in self._steps]
            on = ", ".join(dict.fromkeys(each.name for each in self._firing if each.triggers))
            fact = f"A trigger on {on} writes rows of {table.name} that no undo could restore."
            self.fail(TriggerWrites(fact, table.name, names))
        if not table.key:
            self.refuse_keyless(table)
        self.refuse(
            table.name,
            "it was made by raw SQL or a function, which Corral can't record",
            "Make it with the ORM or with insert(), update() or delete()",
        )

    def _note_children(self, inserted: list[Step], grown: set[str]) -> None:
        """Records the children that a trigger gave new rows, since an undo must delete them too."""
        known = {
            (self._catalog[step.table].root, tuple(row[: len(self._catalog[step.table].key)]))
            for step in self._steps
            for row in (step.rows if step.verb == "inserted" else ())
        }
        for step in inserted:
            for foreign_key in self._catalog[step.table].children:
                child = self._catalog.get(foreign_key.child)
                if not (child and child.key and child.root in grown):
                    continue
                rows = images.children(self._catalog, foreign_key, step.rows, child.stored, False)
                places = [(child.root, tuple(row[: len(child.key)])) for row in rows]
                self.count(len(rows), rows.size)
                if rows := rows.where([each not in known for each in places]):
                    known.update(places)
                    inserted.append(Step(child.id, child.stored, None, rows))
                    self._expect(child, inserted[-1])

    def _before_execute(
        self, _: Connection, statement: Any, many: Any, one: Any, options: Mapping[str, Any]
    ) -> tuple[Any, Any, Any]:
        self._is_known = False
        is_write = isinstance(statement, Insert | Update | Delete)
        if is_write and not self._closed and isinstance(statement.table, TableClause):
            self._skip_rolled_back()
            schema = statement.table.schema
            schema = (options.get("schema_translate_map") or {}).get(schema, schema)
            table = self._catalog.find(statement.table.name, schema)
            if table is None:
                return statement, many, one
            writes = self._catalog.cascade(_write(table, statement, many or [one]))
            if (table.key or not self.wanted(table)) and not dml.has_added_ctes(statement):
                self._note_known(writes)
            if table.key and any(self.wanted(each.table) for each in writes):
                prepare = self._insert if isinstance(statement, Insert) else self._change
                try:
                    statement = prepare(writes, statement, many or [one], options)
                except TooLarge as refusal:
                    self.fail(refusal)
        return statement, many, one

    def _note_known(self, writes: list[Write]) -> None:
        """Notes a statement whose writes are known, so that any others must come from triggers."""
        if any(each.table.triggers for each in writes):
            if self._saw_other_sql:
                self._compare()
            self._firing.update(dict.fromkeys(each.table for each in writes))
            self._ever_firing |= self._firing
        self._is_known = True

    def _after_execute(self, _: Connection, statement: Any, *rest: Any) -> None:
        self._is_known = False
        if self._pending and self._pending[0] is statement:
            note, self._pending = self._pending[1], None
            try:
                note(rest[-1])
            except TooLarge as refusal:
                self.fail(refusal)

    def _keep(self, steps: list[Step]) -> None:
        for step in steps:
            if self.wanted(table := self._catalog[step.table]):
                self._expect(table, step)

    def _expect(self, table: Table, step: Step) -> None:
        self._expected[table.root, step.verb] += len(step.rows)
        self._steps.append(step)

    def _change(self, writes: list[Write], statement: Any, given: Parameters, options: Any) -> Any:
        table, deletes = writes[0].table, isinstance(statement, Delete)
        assigned = None if deletes else writes[0].columns
        snapshot = Snapshot(self._catalog, self, table, assigned, self._lock)
        targets = Targets(self._own, statement, options, snapshot.columns)
        rows, again = targets.matching(given, self._lock)
        snapshot.add(rows)
        repeats = snapshot.repeats + Counter({table.id: 0 if deletes else again})
        if repeats:
            self._compare()  # so that the allowance below covers this one statement
            if self._is_known:
                self._note_known(writes)

        def note(_: object) -> None:
            steps = snapshot.steps()
            for step in steps:
                if not deletes and step.new is None and self.wanted(self._catalog[step.table]):
                    self.refuse_new_key(self._catalog[step.table])
            self._keep(steps)
            for table_id, count in repeats.items():
                self._repeats[self._catalog[table_id].root] += count
            if repeats:
                self._compare()

        self._pending = statement, note
        return statement

    def _insert(self, writes: list[Write], statement: Any, given: Parameters, options: Any) -> Any:
        table = writes[0].table
        own = InsertedRows(self._rows, table, statement)
        columns = images.types(table, images.PLACE if table.descendants else table.stored)
        targets = Targets(self._own, statement, options, columns)
        snapshot = None
        if dml.updates_on_conflict(statement):
            snapshot = Snapshot(self._catalog, self, table, table.stored, self._lock)
            keys = self._rehearsed(statement.returning(*own.columns), given, options, len(own.key))
            before = Targets(self._own, statement, options, snapshot.columns)
            snapshot.add(own.read(before, keys, self._lock))
        statement, read = own.prepare(self, self._watched, given)

        def note(result: CursorResult[Any]) -> None:
            steps = []
            for landed, rows in self._by_table(table, read(targets, result)):
                self.count(2 * len(rows), rows.size)
                if rows := snapshot.others(landed, rows) if snapshot else rows:
                    steps.append(Step(landed.id, landed.stored, None, rows))
            self._keep([*(snapshot.steps() if snapshot else ()), *steps])
            if steps and self._firing and table.children:
                self._compare(steps)

        self._pending = statement, note
        return statement

    def _by_table(self, table: Table, found: Columns) -> list[tuple[Table, Columns]]:
        """Groups new rows by table. A trigger may route them to one that inherits from `table`."""
        if not table.descendants:
            return [(table, found)]
        parts = images.placed(self._catalog, found, versioned=False)
        return parts if table.triggers else [each for each in parts if each[0] is table]

    def _rehearsed(self, upsert: Any, given: Parameters, options: Any, width: int) -> list[Any]:
        """The keys that `upsert` writes. Only running it tells which rows it conflicts with."""
        keys: list[Any] = []
        with contextlib.suppress(DBAPIError), self._rows.trial():  # The real one raises it again.
            found = self._own.execute(upsert, given, execution_options=options)
            keys = [tuple(row[-width:]) for row in found]
        return keys


def _write(table: Table, statement: Any, given: Parameters) -> Write:
    if isinstance(statement, Update):
        assigned = assigned_columns(statement, given, [*table.columns])
        return Write(table, "UPDATE", frozenset(assigned))
    return Write(table, "DELETE" if isinstance(statement, Delete) else "INSERT")
