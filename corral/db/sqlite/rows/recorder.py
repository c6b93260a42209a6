"""Records a transaction's writes on SQLite, from a log that temporary triggers keep.

A table gets them just before the first statement that could reach it, so a large schema costs
nothing.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from corral.db.rows.access import Wanted
from corral.db.rows.catalog import Table, Write, quoted
from corral.db.rows.writes import Columns, Recorder, Step, TriggerWrites, Verb, same
from corral.db.sqlite.rows import merging
from corral.db.sqlite.rows.catalog import SQLiteCatalog
from corral.db.sqlite.rows.log import Entries, Log
from corral.db.sqlite.statement_text import assigned_by, replaces, written_by


class SQLiteRecorder(Recorder):
    def __init__(self, catalog: SQLiteCatalog, wanted: Wanted) -> None:
        super().__init__(wanted)
        catalog.refresh()
        self._catalog, self._run, self._schema = catalog, catalog.run, catalog.schema
        self._log = Log(catalog, "corral_log", lambda table: table.stored)
        self._statements: list[str | None] = []
        """By the number of its mark in the log, each statement that may write a row twice."""
        self._made_recursive = False

    def records_triggers_of(self, table: Table) -> bool:
        """Rows that triggers only add to other tables are not recorded."""
        written = {name for each in table.triggers for name in written_by(each.source)}
        others = map(self._catalog.find, written)
        return any(
            not each or each.id == table.id or not self._catalog.is_only_added_to(each)
            for each in others
        )

    def before_sql(self, sql: str) -> None:
        if self._closed or not written_by(sql):
            return
        names, triggers = self._catalog.reach(written_by(sql))
        found = (self._catalog.find(name) for name in sorted(names))
        tables = [table for table in found if table and self.wanted(table)]
        for key in names & self._schema.unwatchable.keys():
            self._refuse_unwatchable(self._schema.unwatchable[key], key in written_by(sql), tables)
        self._log.watch(tables)
        nests = triggers or (assigned_by(sql) and any(map(self._cascades_to_itself, tables)))
        if self._log.tables and (nests or self._statements):
            self._log.mark(len(self._statements))
            self._statements.append(sql if nests else None)

        # REPLACE fires delete triggers only with recursive_triggers, which would affect the app's
        # too.
        replacing = (each.source for each in triggers if replaces(each.source))
        targets = names if replaces(sql) else set().union(*map(written_by, replacing))
        replaced = [
            table
            for table in tables
            if table.name.lower() in targets or replaces(self._catalog.source(table))
        ]
        self._restore_pragma()
        if replaced and not self._run("PRAGMA recursive_triggers").scalar():
            if triggers:
                cause = "REPLACE deletes rows unseen where there are triggers"
                self.refuse(replaced[0].name, cause, "Use ON CONFLICT DO UPDATE")
            self._run("PRAGMA recursive_triggers = ON")
            self._made_recursive = True

    def _cascades_to_itself(self, table: Table) -> bool:
        """Whether a foreign key may carry an update of one of its rows back to that row."""
        write = Write(table, "UPDATE", frozenset(table.stored[len(table.key) :]))
        cascades = map(self._catalog.cascade, self._catalog.following(write))
        return any(each.table is table for writes in cascades for each in writes)

    def _refuse_unwatchable(self, name: str, is_direct: bool, others: list[Table]) -> None:
        if not self.wanted(Table(quoted(name), name, None, name, quoted(name))):
            return
        if is_direct:
            self.refuse(name, "it is a virtual table, or in an attached file")
        fact = f"A trigger writes to the virtual table {name}, which can't be recorded for an undo."
        self.fail(TriggerWrites(fact, name, (each.name for each in others)))

    def _restore_pragma(self) -> None:
        if self._made_recursive:
            self._made_recursive = False
            self._run("PRAGMA recursive_triggers = OFF")

    def take(self) -> list[Step]:
        if not self._log.tables:
            return []
        self._restore_pragma()
        self.count(*self._log.size())
        parts: list[tuple[str | None, list[Entries]]] = [(None, [])]
        for each in self._log.take():
            if isinstance(each, int):
                parts.append((self._statements[each], []))
            else:
                parts[-1][1].append(each)
        self._statements.clear()
        return [step for sql, entries in parts for step in self._steps(sql, entries)]

    def _steps(self, sql: str | None, entries: list[Entries]) -> Iterator[Step]:
        """`sql` is the one statement that wrote `entries`, if it may have written a row twice."""
        if sql is None:
            return (self._step(*each) for each in entries)
        direct = written_by(sql)
        grown = {table.id for table, verb, _ in entries if verb == "inserted"}
        steps = []
        for table, verb, rows in entries:
            is_added = verb == "inserted" and table.name.lower() not in direct
            # An undo must delete the children of a new row too, so those are recorded.
            is_tied = any(each.parent in grown - {table.id} for each in table.parents)
            if is_added and not is_tied and self._catalog.is_only_added_to(table):
                self.added.add(table.name)
            else:
                steps.append(self._step(table, verb, rows))
        return merging.merged(self._catalog, steps, direct, assigned_by(sql))

    def _step(self, table: Table, verb: Verb, rows: Columns) -> Step:
        width = len(table.key)
        if not width:
            self.refuse_keyless(table)
        if not table.has_integer_key and any(None in each for each in rows.lists[:width]):
            self.refuse(table.name, "a row's primary key is NULL", "Give the row a key")
        if verb == "inserted":
            return Step(table.id, table.stored, None, rows)
        if verb == "deleted":
            return Step(table.id, table.stored, rows, None)
        old, new = rows[::2], rows[1::2]
        for at in range(width):
            if not all(map(same, old.lists[at], new.lists[at])):
                self.refuse_new_key(table)
        return Step(table.id, table.stored, old, new)

    def finish(self) -> None:
        self.verify()
        if self._catalog.version() != self._schema.version:
            cause = "it was made by CREATE, ALTER or DROP"
            self.refuse("the schema", cause, "Change the schema outside the run")
        self._closed = True
        self._log.drop()

    def close(self) -> None:
        super().close()
        with contextlib.suppress(Exception):  # a connection that has failed is not used again
            self._restore_pragma()
