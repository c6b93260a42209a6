"""Writes old values back on SQLite.

What the app's triggers wrote to recorded tables is among those values, and must not be done twice.
So the triggers fire, for the sake of the other tables, while temporary triggers on the recorded
tables ignore every write but the undo's own.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence

from corral.db.rows.access import Key, Wanted
from corral.db.rows.catalog import ForeignKey, Table, qualified, quoted
from corral.db.rows.restoring import Writer
from corral.db.rows.writes import VERBS, Step, Unrecordable
from corral.db.sqlite.rows.catalog import SQLiteCatalog
from corral.db.sqlite.rows.log import EVENTS, Log
from corral.db.sqlite.statement_text import written_by


def raw(alias: str, columns: Sequence[str]) -> str:
    """With a leading +, a value has no declared type, so the driver converts nothing."""
    return qualified(f"+{alias}", columns)


def _key(table: Table, alias: str) -> list[str]:
    pairs = zip(table.key, table.key_collations, strict=True)
    return [f"{alias}.{quoted(name)} COLLATE {quoted(collation)}" for name, collation in pairs]


def having_keys(catalog: SQLiteCatalog, table: Table, alias: str, keys: Sequence[Key]) -> str:
    staged, values = catalog.staged(keys)
    return f"({', '.join(_key(table, alias))}) IN (SELECT {', '.join(values)} FROM {staged})"


class SQLiteWriter(Writer):
    def __init__(self, catalog: SQLiteCatalog, tables: Sequence[Table], recorded: Wanted) -> None:
        self._catalog, self._run = catalog, catalog.run
        reached, triggers = catalog.reach(frozenset(table.name.lower() for table in tables))
        by_triggers = sorted(set().union(*(written_by(each.source) for each in triggers)))
        triggered = list(filter(None, map(catalog.find, by_triggers)))
        cascaded = [
            catalog[each.child]
            for table in filter(None, map(catalog.find, sorted(reached)))
            for each in table.children
            if each.cascades
        ]
        self._log = Log(catalog, "corral_written", lambda table: table.key)
        self._log.watch(dict.fromkeys([*triggered, *cascaded]))
        self._guarded = [
            table
            for table in triggered
            if table in tables or (recorded(table) and not catalog.is_only_added_to(table))
        ]
        self._guard()
        self._own: set[tuple[Table, Key]] = set()
        self._linking: dict[ForeignKey, set[Key]] = defaultdict(set)
        """The keys of the written rows that must have a parent."""
        self._linked: dict[ForeignKey, set[Key]] = defaultdict(set)
        """The values by which children referred to the rows that were changed or deleted."""

    def _guard(self) -> None:
        """`corral_turn` holds the one write to let through, and the row that triggers may set."""
        if self._guarded:
            self._run("CREATE TEMP TABLE corral_turn (number, event, row)")
            self._run("INSERT INTO corral_turn VALUES (NULL, NULL, NULL)")
        for (number, table), event in itertools.product(enumerate(self._guarded), EVENTS):
            key = _spelled([qualified("old", [name]) for name in table.key])
            row = f"row = {key}" if event == "UPDATE" and key else "0"
            self._run(
                f"""CREATE TEMP TRIGGER corral_guard_{event}_{number} BEFORE {event} ON {table.id}
                    BEGIN
                      SELECT RAISE(IGNORE) FROM corral_turn
                      WHERE (number = {number} AND (event = '{event}' OR {row})) IS NOT TRUE;
                      UPDATE corral_turn SET event = NULL;
                    END"""
            )

    def close(self) -> None:
        self._log.drop()
        for number, event in itertools.product(range(len(self._guarded)), EVENTS):
            self._run(f"DROP TRIGGER temp.corral_guard_{event}_{number}")
        if self._guarded:
            self._run("DROP TABLE temp.corral_turn")

    def write(self, steps: Sequence[Step], *, corrects: bool = False) -> None:
        for step in steps:
            table = self._catalog[step.table]
            rows, width = step.new or step.rows, len(table.key)
            keys = [tuple(row[:width]) for row in rows]
            self._note_links(table, step, keys)
            if table in self._log.tables:
                self._own.update((table, key) for key in keys)
            sql, places = self._statement(table, step)
            given = [tuple([row[at] for at in places]) for row in rows]
            if table not in self._guarded:
                self._catalog.connection.exec_driver_sql(sql, given)
                continue
            event, number = EVENTS[VERBS.index(step.verb)], self._guarded.index(table)
            row = "NULL" if corrects else _spelled(["?"] * width)
            turn = f"UPDATE corral_turn SET number = {number}, event = '{event}', row = {row}"
            for key, values in zip(keys, given, strict=True):
                self._run(turn, *(() if corrects else key))
                self._run(sql, *values)
            self._run("UPDATE corral_turn SET number = NULL")

    def _statement(self, table: Table, step: Step) -> tuple[str, list[int]]:
        """The SQL for one row, and the place in the row of each of its parameters."""
        width, columns = len(table.key), [quoted(name) for name in step.columns]
        match = " AND ".join(f"{each} = ?" for each in _key(table, quoted(table.name)))
        abort = " OR ABORT" if "CONFLICT" in self._catalog.source(table).upper() else ""
        if step.verb == "deleted":
            return f"DELETE FROM {table.id} WHERE {match}", [*range(width)]
        if step.verb == "changed":
            changes = ", ".join(f"{name} = ?" for name in columns[width:])
            sql = f"UPDATE{abort} {table.id} SET {changes} WHERE {match}"
            return sql, [*range(width, len(columns)), *range(width)]
        values, places = [], []
        if_free = f"(SELECT ? WHERE NOT EXISTS (SELECT 1 FROM {table.id} WHERE rowid = ?))"
        for at, name in enumerate(step.columns):
            values.append(if_free if table.columns[name].hidden else "?")
            places += [at] * (2 if table.columns[name].hidden else 1)
        sql = f"INSERT{abort} INTO {table.id} ({', '.join(columns)}) VALUES ({', '.join(values)})"
        return sql, places

    def _note_links(self, table: Table, step: Step, keys: list[Key]) -> None:
        assigned = step.columns[len(table.key) :]
        is_enforced = self._catalog.schema.enforces_foreign_keys
        for each in table.parents if step.new and is_enforced else ():
            if step.verb == "inserted" or table.may_change(each.columns, assigned):
                self._linking[each].update(keys)
        for each in table.children if step.old else ():
            if step.verb == "deleted" or table.may_change(each.referenced, assigned):
                found = self._run(
                    f"SELECT {raw('c', each.columns)} FROM {table.id} AS p "
                    f"JOIN {each.child} AS c ON {each.join} "
                    f"WHERE {having_keys(self._catalog, table, 'p', keys)}"
                )
                self._linked[each].update(map(tuple, found))

    def check_deferred(self) -> None:
        """Only a commit would find a row with no parent, and only if foreign keys are enforced."""
        for foreign_key, keys in self._linking.items():
            child = self._catalog[foreign_key.child]
            self._check_parents(foreign_key, having_keys(self._catalog, child, "c", list(keys)))
        for foreign_key, values in self._linked.items():
            if values:
                staged, given = self._catalog.staged(list(values))
                among = f"SELECT {', '.join(given)} FROM {staged}"
                self._check_parents(
                    foreign_key, f"({qualified('c', foreign_key.columns)}) IN ({among})"
                )

    def _check_parents(self, foreign_key: ForeignKey, condition: str) -> None:
        parent, child = self._catalog[foreign_key.parent], self._catalog[foreign_key.child]
        given = " AND ".join(f"c.{quoted(name)} IS NOT NULL" for name in foreign_key.columns)
        orphan = self._run(
            f"SELECT {raw('c', foreign_key.columns)} FROM {child.id} AS c "
            f"WHERE {condition} AND {given} AND NOT EXISTS "
            f"(SELECT 1 FROM {parent.id} AS p WHERE {foreign_key.join}) LIMIT 1"
        ).first()
        if orphan:
            raise Unrecordable(
                f"A row of {child.name} would break its foreign key, since "
                f"{parent.name} would have no row {', '.join(map(repr, orphan))}."
            )

    def others(self) -> dict[Table, tuple[int, ...]]:
        counts: dict[Table, Counter[str]] = defaultdict(Counter)
        for table, verb, keys in self._log.entries():
            for key in keys[::2] if verb == "changed" else keys:
                counts[table][verb] += (table, tuple(key)) not in self._own
        return {table: tuple(its[verb] for verb in VERBS) for table, its in counts.items()}


def _spelled(values: Sequence[str]) -> str:
    return " || ',' || ".join(f"quote({each})" for each in values)
