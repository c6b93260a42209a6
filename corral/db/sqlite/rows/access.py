"""The app's rows on SQLite."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import (
    ClauseElement,
    ColumnElement,
    Connection,
    Integer,
    literal,
    literal_column,
    select,
    text,
    tuple_,
)

from corral.db.rows.access import Explain, Key, Plan, Rows, untyped
from corral.db.rows.catalog import Column, Table, quoted
from corral.db.rows.writes import WriteCounter
from corral.db.sqlite.rows.catalog import SQLiteCatalog
from corral.db.sqlite.rows.counter import SQLiteCounter

_VOLATILE = ("random(", "randomblob(")


class SQLiteRows(Rows):
    catalog: SQLiteCatalog

    QUOTING = re.compile(
        r"""'[^']*'|"(?:[^"]|"")*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/""", re.DOTALL
    )

    def __init__(self, connection: Connection, cache: dict[Any, Any] | None = None) -> None:
        super().__init__(SQLiteCatalog(connection, cache))
        self._run = self.catalog.run

    def plan(self, query: ClauseElement, options: Mapping[str, Any]) -> Plan:
        # The driver keeps a compiled EXPLAIN by its text, even past a change of the schema.
        explain = Explain(f"EXPLAIN /* {self.catalog.version()} */", query)
        program = self.connection.execute(explain, execution_options=options).all()
        roots = dict(self._run("SELECT rootpage, tbl_name FROM main.sqlite_master").all())
        opened = (roots.get(op[3], "") for op in program if op[1] == "OpenRead" and op[4] == 0)
        scans = Counter(table.id for name in opened if (table := self.catalog.find(name)))
        volatile = any(op[1] == "Function" and op[5].startswith(_VOLATILE) for op in program)
        return Plan(scans, volatile)

    def strict_name(self, token: str) -> str:
        """SQLite takes "prise" for a string if there is no such column, but not `prise`."""
        if token.startswith('"'):
            return "`" + token[1:-1].replace('""', '"').replace("`", "``") + "`"
        return token

    def listed(self, expression: ColumnElement[Any], column: Column) -> ColumnElement[Any]:
        return untyped(expression)

    def assigned(self, expression: ColumnElement[Any], column: Column) -> ColumnElement[Any]:
        return untyped(expression)

    def among(
        self, table: Table, columns: Sequence[ColumnElement[Any]], keys: Sequence[Key]
    ) -> ColumnElement[bool]:
        if table.has_integer_key and keys[-1][0] - keys[0][0] + 1 == len(keys):
            return columns[0].between(literal(keys[0][0], Integer), literal(keys[-1][0], Integer))
        staged, values = self.catalog.staged(keys)
        return tuple_(*columns).in_(select(*map(literal_column, values)).select_from(text(staged)))

    def create_like(self, source: Table, name: str) -> None:
        shown = (each for each in source.columns.values() if not each.hidden)
        columns = ", ".join(f"{quoted(each.name)} {each.declared_type}" for each in shown)
        key = ", ".join(map(quoted, source.key))
        query = "SELECT strict FROM pragma_table_list(?) WHERE schema = 'main'"
        # Only in such a table does the type ANY keep each value as it is.
        strict = " STRICT" * self.catalog.run(query, source.bare_name).scalar_one()
        self._run(f"CREATE TABLE main.{quoted(name)} ({columns}, PRIMARY KEY ({key})){strict}")
        self.catalog.refresh()

    def counter(self) -> WriteCounter:
        return SQLiteCounter(self.catalog)
