"""Records a transaction's writes on SQLite, through temporary triggers.

They see raw SQL, cascades and the app's triggers too, and leave the file's schema alone. A table
gets them just before the first statement that could reach it, so a large schema costs nothing.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import re

from corral.db.rows.access import Wanted
from corral.db.rows.catalog import Table, quoted
from corral.db.rows.writes import Columns, Recorder, Step, same
from corral.db.sqlite.rows.catalog import SQLiteCatalog, written_by

_REPLACES = re.compile(r"\b(?:(?:OR|CONFLICT)\s+REPLACE|REPLACE\s+INTO)\b", re.IGNORECASE)
_EVENTS = ("INSERT", "UPDATE", "DELETE")
_SIDES = (("new",), ("old", "new"), ("old",))


class SQLiteRecorder(Recorder):
    def __init__(self, catalog: SQLiteCatalog, wanted: Wanted) -> None:
        super().__init__(wanted)
        catalog.refresh()
        self._catalog, self._run, self._schema = catalog, catalog.run, catalog.schema
        self._log = f"corral_log_{self._schema.widest}"
        self._watched: list[Table] = []
        self._closed = self._made_recursive = False

    def records_triggers_of(self, table: Table) -> bool:
        return table.has_triggers

    def before_sql(self, sql: str) -> None:
        if self._closed or not written_by(sql):
            return
        names, triggers = self._catalog.reach(written_by(sql))
        for name in names & self._schema.unwatchable.keys():
            if self.wanted(table := _unwatchable(self._schema.unwatchable[name])):
                self.refuse(table.name, "it is a virtual table, or in an attached file")
        found = (self._catalog.find(name) for name in sorted(names))
        tables = [table for table in found if table and self.wanted(table)]
        self._watch([table for table in tables if table not in self._watched])

        # REPLACE deletes rows unseen unless triggers are recursive, which would alter the app's.
        replacing = (each.source for each in triggers if _REPLACES.search(each.source))
        targets = names if _REPLACES.search(sql) else set().union(*map(written_by, replacing))
        replaced = [
            table
            for table in tables
            if table.name.lower() in targets or _REPLACES.search(self._catalog.source(table))
        ]
        self._restore_pragma()
        if replaced and not self._run("PRAGMA recursive_triggers").scalar():
            if triggers:
                cause = "REPLACE deletes rows unseen where there are triggers"
                self.refuse(replaced[0].name, cause, "Use ON CONFLICT DO UPDATE")
            self._run("PRAGMA recursive_triggers = ON")
            self._made_recursive = True

    def _restore_pragma(self) -> None:
        if self._made_recursive:
            self._made_recursive = False
            self._run("PRAGMA recursive_triggers = OFF")

    def _watch(self, more: list[Table]) -> None:
        """Also makes again the triggers that a rollback to a savepoint has taken with it."""
        first = len(self._watched)
        newest = "SELECT 1 FROM temp.sqlite_master WHERE name = ?"
        if first and not self._run(newest, f"corral_log_DELETE_{first - 1}").scalar():
            first = 0
        self._watched += more
        if first == 0 and self._watched:
            places = "".join(f", c{at}" for at in range(self._schema.widest))
            self._run(f"CREATE TEMP TABLE IF NOT EXISTS {self._log} (kind{places})")
        for number in range(first, len(self._watched)):
            for trigger in _triggers(self._watched[number], number, self._log):
                self._run(trigger)

    def take(self) -> list[Step]:
        if not self._watched:
            return []
        self._restore_pragma()
        self._watch([])
        widest = max(len(table.stored) for table in self._watched)
        places = "".join(f", c{at}" for at in range(widest))
        logged = self._run(f"SELECT kind{places} FROM {self._log} ORDER BY rowid").all()
        self._run(f"DELETE FROM {self._log}")
        steps = []
        for kind, entries in itertools.groupby(logged, lambda entry: entry[0]):
            table, event = self._watched[kind // 3], _EVENTS[kind % 3]
            values = Columns.of(list(entries)).lists[1 : 1 + len(table.stored)]
            steps.append(self._step(table, event, Columns(values)))
        return steps

    def _step(self, table: Table, event: str, rows: Columns) -> Step:
        width = len(table.key)
        if not width:
            self.refuse_keyless(table)
        if not table.has_integer_key and any(None in each for each in rows.lists[:width]):
            self.refuse(table.name, "a row's primary key is NULL", "Give the row a key")
        if event == "INSERT":
            return Step(table.id, table.stored, None, rows)
        if event == "DELETE":
            return Step(table.id, table.stored, rows, None)
        old, new = rows[::2], rows[1::2]
        for at in range(width):
            if not all(map(same, old.lists[at], new.lists[at])):
                self.refuse_new_key(table)
        return Step(table.id, table.stored, old, new)

    def finish(self) -> None:
        if self.refusal:
            raise self.refusal
        if self._catalog.version() != self._schema.version:
            cause = "it was made by CREATE, ALTER or DROP"
            self.refuse("the schema", cause, "Change the schema outside the run")
        self._closed = True
        for number, event in itertools.product(range(len(self._watched)), _EVENTS):
            self._run(f"DROP TRIGGER IF EXISTS temp.corral_log_{event}_{number}")

    def close(self) -> None:
        self._closed = True
        with contextlib.suppress(Exception):  # a connection that has failed is not used again
            self._restore_pragma()


def _unwatchable(name: str) -> Table:
    return Table(quoted(name), name, None, name, quoted(name))


@functools.lru_cache(maxsize=256)
def _triggers(table: Table, number: int, log: str) -> list[str]:
    places = "".join(f", c{at}" for at in range(len(table.stored)))
    made = []
    for kind, (event, sides) in enumerate(zip(_EVENTS, _SIDES, strict=True), 3 * number):
        rows = (", ".join(f"{side}.{quoted(name)}" for name in table.stored) for side in sides)
        made.append(
            f"CREATE TEMP TRIGGER IF NOT EXISTS corral_log_{event}_{number} "
            f"AFTER {event} ON {table.id} BEGIN INSERT INTO {log} (kind{places}) "
            f"VALUES {', '.join(f'({kind}, {row})' for row in rows)}; END"
        )
    return made
