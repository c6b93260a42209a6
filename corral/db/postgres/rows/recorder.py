"""Records a transaction's writes on PostgreSQL, from the statements that SQLAlchemy sends.

Raw SQL, triggers and functions write unseen. So the recorded rows are compared with the
database's own counts, and any difference fails the item.
"""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from sqlalchemy import Connection, CursorResult, Delete, Insert, TableClause, Update, event
from sqlalchemy.exc import DBAPIError

from corral.db.internals import dml
from corral.db.postgres.rows.catalog import PostgresCatalog, run
from corral.db.postgres.rows.counter import PostgresCounter
from corral.db.postgres.rows.snapshots import Snapshot
from corral.db.postgres.rows.targets import Parameters, Targets, assigned_columns
from corral.db.rows.access import Rows, Wanted
from corral.db.rows.catalog import Table
from corral.db.rows.writes import VERBS, Recorder, SchemaChanged, Step, Unrecordable

_SAVEPOINT = re.compile(
    r"\s*(SAVEPOINT|RELEASE|ROLLBACK(?:\s+\w+)?\s+TO)\s+(?:SAVEPOINT\s+)?\"?([^\s\";]+)",
    re.IGNORECASE,
)
_SETTINGS = """
    SELECT current_setting('transaction_isolation') = 'read committed',
           EXISTS (SELECT FROM pg_trigger WHERE tgdeferrable AND NOT tgisinternal),
           current_setting('track_counts')::bool AND current_setting('DateStyle') ~ '^ISO'
             AND current_setting('extra_float_digits')::int > 0
"""


class PostgresRecorder(Recorder):
    def __init__(self, rows: Rows, watched: Connection, wanted: Wanted) -> None:
        super().__init__(wanted)
        self._rows, catalog = rows, rows.catalog
        assert isinstance(catalog, PostgresCatalog)
        self._catalog, self._own, self._watched = catalog, catalog.connection, watched
        if "settings" not in catalog.cache:
            catalog.cache["settings"] = tuple(run(self._own, _SETTINGS).one())
        # At stricter levels, a row that changes between a read and a write is a conflict anyway.
        self._lock, self._triggers_defer, exact = catalog.cache["settings"]
        if not exact:
            raise Unrecordable(
                "Old values can't be recorded exactly under this database's settings. Undo needs "
                "PostgreSQL's defaults for track_counts, DateStyle and extra_float_digits."
            )
        self._counter = PostgresCounter(self._own)
        self._steps: list[Step] = []
        self._taken = 0
        self._savepoints = [("", 0)]
        self._expected: Counter[tuple[str, str]] = Counter()
        self._repeats: Counter[str] = Counter()
        self._pending: tuple[object, Callable[[CursorResult[Any]], None]] | None = None
        self._rolled_back = self._closed = False
        event.listen(watched, "before_execute", self._before_execute, retval=True)
        event.listen(watched, "after_execute", self._after_execute)

    def before_sql(self, sql: str) -> None:
        if self._closed:
            return
        found = _SAVEPOINT.match(sql)
        verb, name = (found[1].upper(), found[2].lower()) if found else ("", "")
        places = [at for at, (each, _) in enumerate(self._savepoints) if each == name]
        if verb.startswith("ROLLBACK"):  # a savepoint from before the recording is the first
            del self._savepoints[max(places, default=0) + 1 :]
            del self._steps[self._savepoints[-1][1] :]
            self._rolled_back = True
            return
        self._catch_up()
        if verb == "RELEASE" and places:
            del self._savepoints[places[-1] :]
        elif verb == "SAVEPOINT":
            self._verify()  # since the counts up to here can't be had after a rollback
            self._savepoints.append((name, len(self._steps)))

    def take(self) -> list[Step]:
        steps, self._taken = self._steps[self._taken :], len(self._steps)
        return steps

    def finish(self) -> None:
        if self.refusal:
            raise self.refusal
        self._catch_up()
        if self._triggers_defer:
            self._counter.check_deferred()
        self._verify()
        self.close()

    def close(self) -> None:
        self._closed = True

    def records_triggers_of(self, table: Table) -> bool:
        return False

    def _catch_up(self) -> None:
        """The database's counts include what was rolled back, so they start afresh after that."""
        if self._rolled_back:
            self._counter.lap()
            self._expected.clear()
            self._repeats.clear()
            self._rolled_back = False

    def _verify(self) -> None:
        written = self._counter.lap()
        for schema, name in self._counter.altered() if self._counter.saw_ddl else ():
            table = self._catalog.find(name, schema) if name else None
            if table is None or self.wanted(table):
                cause = "it was made by TRUNCATE, CREATE, ALTER or DROP"
                self.refuse(name or "a table", cause, "Use insert(), update() and delete()")
        for oid, each in written.items():
            table = self._catalog.get(oid)
            if table is None or not self.wanted(table):
                continue
            if each.width != self._catalog.width(table):
                raise SchemaChanged
            if not table.key:
                self.refuse_keyless(table)
            inserted, changed, deleted = (
                count - self._expected[oid, verb]
                for count, verb in zip(each.counts, VERBS, strict=True)
            )
            if inserted or deleted or not 0 <= changed <= self._repeats[oid]:
                self.refuse(
                    table.name,
                    "it was made by raw SQL, a trigger or a function, which Corral can't record",
                    "Make it with the ORM or with insert(), update() or delete()",
                )
        self._expected.clear()
        self._repeats.clear()

    def _before_execute(
        self, _: Connection, statement: Any, many: Any, one: Any, options: Mapping[str, Any]
    ) -> tuple[Any, Any, Any]:
        writes = isinstance(statement, Insert | Update | Delete)
        if writes and not self._closed and isinstance(statement.table, TableClause):
            self._catch_up()
            schema = statement.table.schema
            schema = (options.get("schema_translate_map") or {}).get(schema, schema)
            table = self._catalog.find(statement.table.name, schema)
            if table and table.key:
                prepare = self._insert if isinstance(statement, Insert) else self._change
                statement = prepare(table, statement, many or [one], options)
        return statement, many, one

    def _after_execute(self, _: Connection, statement: Any, *rest: Any) -> None:
        if self._pending and self._pending[0] is statement:
            note, self._pending = self._pending[1], None
            note(rest[-1])

    def _note(self, steps: list[Step]) -> None:
        for step in steps:
            if self.wanted(table := self._catalog[step.table]):
                self._expected[table.root, step.verb] += len(step.rows)
                self._steps.append(step)

    def _change(self, table: Table, statement: Any, given: Parameters, options: Any) -> Any:
        if not (self.wanted(table) or table.children):
            return statement
        deletes = isinstance(statement, Delete)
        assigned = None if deletes else assigned_columns(statement, given, [*table.columns])
        snapshot = Snapshot(self._catalog, table, assigned, self._lock)
        targets = Targets(self._own, statement, options, snapshot.columns)
        rows, again = targets.matching(given, self._lock)
        snapshot.add(rows)
        repeats = snapshot.repeats + Counter({table.id: 0 if deletes else again})
        if repeats:
            self._verify()  # so that the allowance below covers this one statement

        def note(_: object) -> None:
            steps = snapshot.steps()
            for step in steps:
                if not deletes and step.new is None and self.wanted(self._catalog[step.table]):
                    self.refuse_new_key(self._catalog[step.table])
            self._note(steps)
            for table_id, count in repeats.items():
                self._repeats[self._catalog[table_id].root] += count
            if repeats:
                self._verify()

        self._pending = statement, note
        return statement

    def _insert(self, table: Table, statement: Any, given: Parameters, options: Any) -> Any:
        if not self.wanted(table):
            return statement
        key = [dml.column_of(dml.plain_table(statement), name) for name in table.key]
        targets = Targets(self._own, statement, options, table.stored)
        snapshot = None
        if dml.updates_on_conflict(statement):
            snapshot = Snapshot(self._catalog, table, table.stored, self._lock)
            keys = self._rehearsed(statement.returning(*key), given, options, len(key))
            before = Targets(self._own, statement, options, snapshot.columns)
            snapshot.add(before.having(key, keys, self._lock))
        statement, keys_of = self._reporting_keys(table, statement, given, key)

        def note(result: CursorResult[Any]) -> None:
            rows = targets.having(key, keys_of(result), lock=False)
            if snapshot:
                rows = snapshot.others(rows)
                self._note(snapshot.steps())
            self._note([Step(table.id, table.stored, None, rows)] if rows else [])

        self._pending = statement, note
        return statement

    def _rehearsed(self, upsert: Any, given: Parameters, options: Any, width: int) -> list[Any]:
        """The keys that `upsert` writes. Only running it tells which rows it conflicts with."""
        keys: list[Any] = []
        with contextlib.suppress(DBAPIError), self._rows.trial():  # The real one raises it again.
            found = self._own.execute(upsert, given, execution_options=options)
            keys = [tuple(row[-width:]) for row in found]
        return keys

    def _reporting_keys(
        self, table: Table, insert: Any, given: Parameters, key: list[Any]
    ) -> tuple[Any, Callable[[CursorResult[Any]], list[Any]]]:
        """`insert`, with RETURNING if it needs that, and the way to get the keys that it wrote."""
        returned = [getattr(each, "name", None) for each in dml.returned_columns(insert)]
        plain = not (dml.has_many_rows(insert) or dml.has_on_conflict(insert))
        if plain and all(each.get(column.key) is not None for each in given for column in key):
            return insert, lambda _: [tuple(each[column.key] for column in key) for each in given]
        if returned and set(table.key).issubset(returned):
            places = [returned.index(name) for name in table.key]
            return insert, lambda result: _picked(dml.peek(result), places)
        if returned:
            cause = "the INSERT does not return the primary key"
            self.refuse(table.name, cause, "Add the key to returning()")
        declared = [column.name for column in insert.table.primary_key]
        single = len(given) == 1 and not dml.has_many_rows(insert)
        if set(declared) == set(table.key) and (single or dml.returns_defaults(insert)):
            places = [declared.index(name) for name in table.key]
            counts: list[int] = []
            if single and dml.has_on_conflict(insert):  # It reports its key even if it did nothing.
                event.listen(
                    self._watched,
                    "after_cursor_execute",
                    lambda _, cursor, *__: counts.append(cursor.rowcount),
                    once=True,
                )
            return (
                insert,
                lambda result: (
                    [] if counts == [0] else _picked(result.inserted_primary_key_rows, places)
                ),
            )
        return insert.returning(*key), dml.consume


def _picked(rows: Any, places: list[int]) -> list[Any]:
    return [tuple(row[at] for at in places) for row in rows if row is not None]
