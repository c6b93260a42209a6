"""The app's rows on SQLite."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    CursorResult,
    Integer,
    and_,
    collate,
    literal,
    literal_column,
    select,
    text,
    tuple_,
    type_coerce,
)
from sqlalchemy.types import NullType

from corral.db import sql_text
from corral.db.rows.access import Key, Rows
from corral.db.rows.catalog import Table, quoted
from corral.db.sqlite.rows.catalog import SQLiteCatalog
from corral.db.sqlite.rows.observer import SQLiteObserver
from corral.db.sqlite.rows.plans import SQLitePlanner


class SQLiteRows(Rows):
    catalog: SQLiteCatalog

    HAS_DEFAULT_KEYWORD = False
    UPSERTS_TWICE = True

    def __init__(self, connection: Connection, cache: dict[Any, Any] | None = None) -> None:
        super().__init__(SQLiteCatalog(connection, cache))
        self._run = self.catalog.run
        self.planner = SQLitePlanner(self.catalog)
        self.observer = SQLiteObserver(self.catalog, self.trial)

    def tokens(self, sql: str) -> Iterator[sql_text.Token]:
        """SQLite takes "prise" for a string if there is no such column, but not `prise`."""
        for kind, token in sql_text.tokens(sql, sql_text.SQLITE):
            if kind == "name" and token.startswith('"'):
                token = "`" + sql_text.unquoted(token).replace("`", "``") + "`"
            yield kind, token

    def identity(self, table: Table, columns: Sequence[Any]) -> list[ColumnElement[Any]]:
        if not self._may_collate(table):
            return list(columns)
        typeless = (type_coerce(each, NullType()) for each in columns)
        return list(map(collate, typeless, table.key_collations))

    def _may_collate(self, table: Table) -> bool:
        """Whether a column of the key may compare in another way than the key does."""
        return not table.has_integer_key and "COLLATE" in self.catalog.source(table).upper()

    def among(
        self, table: Table, columns: Sequence[ColumnElement[Any]], keys: Sequence[Key]
    ) -> ColumnElement[bool]:
        if table.has_integer_key and keys[-1][0] - keys[0][0] + 1 == len(keys):
            return columns[0].between(literal(keys[0][0], Integer), literal(keys[-1][0], Integer))
        staged, values = self.catalog.staged(keys)
        given: Any = select(*map(literal_column, values)).select_from(text(staged))
        if not self._may_collate(table):
            return tuple_(*columns).in_(given)
        # For several columns, only the plain form can use an index.
        return and_(tuple_(*columns).in_(given), tuple_(*self.identity(table, columns)).in_(given))

    def written(self, result: CursorResult[Any]) -> int:
        """The driver gives no count for a statement that begins with WITH."""
        return result.rowcount if result.rowcount >= 0 else self._run("SELECT changes()").scalar()

    def create_like(self, source: Table, name: str, schema: str | None = None) -> None:
        name = name if schema in (None, "main") else f"{schema}.{name}"
        shown = (each for each in source.columns.values() if not each.hidden)
        columns = ", ".join(f"{quoted(each.name)} {each.declared_type}" for each in shown)
        key = ", ".join(map(quoted, source.key))
        query = "SELECT strict FROM pragma_table_list(?) WHERE schema = 'main'"
        # Only in such a table does the type ANY keep each value as it is.
        strict = " STRICT" * self.catalog.run(query, source.bare_name).scalar_one()
        self._run(f"CREATE TABLE main.{quoted(name)} ({columns}, PRIMARY KEY ({key})){strict}")
        self.catalog.refresh()
