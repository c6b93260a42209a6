"""Writes old values back on SQLite."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection

from corral.db.rows.access import Key, Wanted
from corral.db.rows.catalog import Column, ForeignKey, Table, quoted
from corral.db.rows.restoring import Restorer
from corral.db.rows.writes import Recorder, Row, Step, Unrecordable
from corral.db.sqlite.rows.catalog import SQLiteCatalog, written_by
from corral.db.sqlite.rows.recorder import SQLiteRecorder


def _names(alias: str, columns: Sequence[str], sign: str = "") -> str:
    """With the sign +, a value has no declared type, so that the driver converts nothing."""
    return ", ".join(f"{sign}{alias}.{quoted(name)}" for name in columns)


class SQLiteRestorer(Restorer):
    catalog: SQLiteCatalog

    def _having(self, table: Table, alias: str, keys: Sequence[Key]) -> str:
        staged, values = self.catalog.staged(keys)
        return f"({_names(alias, table.key)}) IN (SELECT {', '.join(values)} FROM {staged})"

    def recorder(self, watched: Connection, wanted: Wanted) -> Recorder:
        return SQLiteRecorder(self.catalog, wanted)

    def lock(self, table: Table, keys: Sequence[Key]) -> list[Row]:
        columns, condition = _names("t", table.stored, "+"), self._having(table, "t", keys)
        return list(self.catalog.run(f"SELECT {columns} FROM {table.id} AS t WHERE {condition}"))

    def respelled(self, table: Table, columns: Sequence[str], rows: list[Row]) -> list[Row]:
        return rows

    def default(self, column: Column) -> Any:
        """The value goes through a column of the same type, which may convert it."""
        definition = f"value {column.declared_type} DEFAULT {_default_of(column)}"
        self.catalog.run(f"CREATE TEMP TABLE corral_default ({definition})")
        self.catalog.run("INSERT INTO corral_default DEFAULT VALUES")
        (value,) = self.catalog.run("SELECT +value FROM corral_default").scalars()
        self.catalog.run("DROP TABLE corral_default")
        return value

    def children(self, foreign_key: ForeignKey, parents: Sequence[Key]) -> list[tuple[Key, Key]]:
        parent, child = self.catalog[foreign_key.parent], self.catalog[foreign_key.child]
        keys = filter(None, [_names("p", parent.key, "+"), _names("c", child.key, "+")])
        found = self.catalog.run(
            f"SELECT {', '.join(keys)} FROM {parent.id} AS p JOIN {child.id} AS c "
            f"ON {_joining(foreign_key)} WHERE {self._having(parent, 'p', parents)}"
        )
        return [(each[: len(parent.key)], each[len(parent.key) :]) for each in found]

    @contextlib.contextmanager
    def restoring(
        self, tables: Sequence[Table], recorded: Wanted
    ) -> Iterator[Callable[[list[Step]], None]]:
        """A trigger whose writes were recorded must not fire, since they are taken back as well.

        SQLite can't disable one. But with one writer, nobody sees it dropped and made again.
        """
        names = self.catalog.reach(frozenset(table.name.lower() for table in tables))[0]
        triggers = [
            each
            for each in self.catalog.run("SELECT * FROM main.sqlite_master WHERE type = 'trigger'")
            if each.tbl_name.lower() in names
        ]
        held = [
            each
            for each in triggers
            if any(map(recorded, filter(None, map(self.catalog.find, written_by(each.sql)))))
        ]
        for each in held:
            self.catalog.run(f"DROP TRIGGER main.{quoted(each.name)}")
        self.catalog.run("PRAGMA defer_foreign_keys = ON")  # which ends with the transaction
        linked: dict[ForeignKey, list[Key]] = {}
        yield functools.partial(self._write, linked)
        for foreign_key, keys in (
            linked.items() if self.catalog.schema.enforces_foreign_keys else ()
        ):
            self._check_parents(foreign_key, keys)
        for each in triggers if held else ():  # all, since they fire in the order of their making
            self.catalog.run(f"DROP TRIGGER IF EXISTS main.{quoted(each.name)}")
            self.catalog.run(each.sql)

    def _write(self, linked: dict[ForeignKey, list[Key]], steps: list[Step]) -> None:
        for step in steps:
            table = self.catalog[step.table]
            sql, places = self._statement(table, step)
            rows = step.new or step.rows
            given = [tuple([row[at] for at in places]) for row in rows]
            if self.connection.exec_driver_sql(sql, given).rowcount < len(rows) and step.new:
                raise Unrecordable(
                    f"A trigger or a cascade kept a row of {table.name} from being restored."
                )
            for each in table.parents if step.new else ():
                if not set(each.columns).isdisjoint(step.columns):
                    linked.setdefault(each, []).extend(tuple(r[: len(table.key)]) for r in rows)

    def _statement(self, table: Table, step: Step) -> tuple[str, list[int]]:
        """The SQL for one row, and the place in the row of each of its parameters."""
        width, columns = len(table.key), [quoted(name) for name in step.columns]
        match = " AND ".join(f"{name} = ?" for name in columns[:width])
        abort = " OR ABORT" if "CONFLICT" in self.catalog.source(table).upper() else ""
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

    def _check_parents(self, foreign_key: ForeignKey, keys: list[Key]) -> None:
        """The commit would find this too, but a dry run would not, and it names no table."""
        parent, child = self.catalog[foreign_key.parent], self.catalog[foreign_key.child]
        given = " AND ".join(f"c.{quoted(name)} IS NOT NULL" for name in foreign_key.columns)
        orphan = self.catalog.run(
            f"SELECT {_names('c', foreign_key.columns, '+')} FROM {child.id} AS c "
            f"WHERE {self._having(child, 'c', keys)} AND {given} AND NOT EXISTS "
            f"(SELECT 1 FROM {parent.id} AS p WHERE {_joining(foreign_key)}) LIMIT 1"
        ).first()
        if orphan:
            raise Unrecordable(
                f"A restored row of {child.name} would break its foreign key, since "
                f"{parent.name} no longer has the row {', '.join(map(repr, orphan))}."
            )


def _joining(foreign_key: ForeignKey) -> str:
    return f"({_names('p', foreign_key.referenced)}) = ({_names('c', foreign_key.columns)})"


def _default_of(column: Column) -> str:
    """The catalog drops the parentheses of an expression, and a bare word must have none."""
    default = column.default or "NULL"
    return default if re.fullmatch(r'\w+|"[^"]*"', default) else f"({default})"
