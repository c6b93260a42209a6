"""The app's rows on PostgreSQL."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any
from uuid import UUID

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Text,
    and_,
    any_,
    case,
    cast,
    false,
    func,
    literal,
    literal_column,
    select,
    tuple_,
)
from sqlalchemy.types import UserDefinedType

from corral.db import sql_text
from corral.db.internals import dml
from corral.db.postgres.rows import counter, images
from corral.db.postgres.rows.catalog import PostgresCatalog, id_of, run
from corral.db.postgres.rows.observer import PostgresObserver
from corral.db.postgres.rows.plans import PostgresPlanner
from corral.db.rows.access import Key, Rows, untyped
from corral.db.rows.catalog import Column, Table, quoted
from corral.db.rows.values import reader

_FLOATS = {"real", "double precision"}
_DATES = {"date", "timestamp without time zone", "timestamp with time zone"}
_EXACT = {*_FLOATS, *_DATES, "text", "character varying", "bpchar", "uuid", "numeric", "boolean"}
"""The types whose `listed` form reads back as the same value under any settings."""
_EVERY_DIGIT: Any = literal_column("'9.99999999999999999EEEE'")
_HAS_ISO_DATES: Any = literal_column("starts_with(current_setting('DateStyle'), 'ISO')")


class _Named(UserDefinedType[Any]):
    cache_ok = True

    def __init__(self, name: str) -> None:
        self.name = name

    def get_col_spec(self, **_: Any) -> str:
        return self.name


def _as(value: object, type_name: str) -> ColumnElement[Any]:
    return cast(cast(literal(str(value), Text), Text), _Named(type_name))


class PostgresRows(Rows):
    catalog: PostgresCatalog

    HAS_DEFAULT_KEYWORD = True
    UPSERTS_TWICE = False

    def __init__(self, connection: Connection, cache: dict[Any, Any] | None = None) -> None:
        super().__init__(PostgresCatalog(connection, cache))
        self.planner = PostgresPlanner(self.catalog)
        self.observer = PostgresObserver(self.catalog, self.trial)

    def tokens(self, sql: str) -> Iterator[sql_text.Token]:
        setting = "SHOW standard_conforming_strings"
        escapes = "\\" in sql and run(self.connection, setting).scalar() == "off"
        return sql_text.tokens(sql, sql_text.POSTGRES_ESCAPING if escapes else sql_text.POSTGRES)

    def listed(self, expression: ColumnElement[Any], column: Column) -> ColumnElement[Any]:
        """Plain text won't do: the session's settings may round a float or garble a date."""
        text = cast(expression, _Named(column.type if column.integer else "text"))
        if column.type in _FLOATS:
            is_exact = cast(text, _Named(column.type)).op("=", is_comparison=True)(expression)
            return case((is_exact, text), else_=func.ltrim(func.to_char(expression, _EVERY_DIGIT)))
        if column.type in _DATES:
            iso = func.to_json(expression).op("#>>")(literal_column("'{}'"))
            return case((_HAS_ISO_DATES, text), else_=iso)
        return text

    def lists_exactly(self, column: Column) -> bool:
        return column.integer or column.type in _EXACT

    def misread(self, expression: ColumnElement[Any], column: Column) -> ColumnElement[Any] | None:
        if self.lists_exactly(column):
            return None
        again = cast(self.listed(expression, column), _Named(column.type))
        return again.op("<>", is_comparison=True)(expression)

    def assigned(self, expression: ColumnElement[Any], column: Column) -> ColumnElement[Any]:
        return untyped(cast(expression, _Named(column.declared_type)))

    def among(
        self, table: Table, columns: Sequence[ColumnElement[Any]], keys: Sequence[Key]
    ) -> ColumnElement[bool]:
        # The bounds keep the planner from reading the whole table for each range.
        types = [table.columns[name].type for name in table.key]
        first, last = (tuple_(*map(_as, key, types)) for key in (keys[0], keys[-1]))
        bounds = and_(tuple_(*columns).op(">=")(first), tuple_(*columns).op("<=")(last))
        if table.has_integer_key and keys[-1][0] - keys[0][0] + 1 == len(keys):
            return bounds
        if table.has_integer_key:
            array = "{" + ",".join([str(key) for (key,) in keys]) + "}"
            return and_(bounds, columns[0].op("=")(any_(_as(array, "int8[]"))))
        return and_(bounds, self.one_of(table, columns, keys))

    def one_of(
        self, table: Table, columns: Sequence[ColumnElement[Any]], keys: Sequence[Key]
    ) -> ColumnElement[bool]:
        """It takes any number of keys."""
        elements = func.jsonb_array_elements(_as(images.encoded(keys), "jsonb")).alias("given")
        given: Any = select(*map(literal_column, images.typed(table, table.key)))
        return tuple_(*columns).in_(given.select_from(elements))

    def spelled_as(
        self, expression: ColumnElement[Any], column: Column, text: str
    ) -> ColumnElement[bool]:
        """It compares in the column's own type where the text fits that, so an index is used."""
        value, equals = reader(column.type)(text), expression.op("=", is_comparison=True)
        if column.integer:
            fits = isinstance(value, int) and abs(value) < 2**63
            return equals(_as(value, "int8")) if fits else false()
        if isinstance(value, UUID) or column.type in ("text", "character varying", "citext"):
            return equals(_as(value, column.type))
        return false() if column.type == "uuid" else cast(expression, Text) == text

    def overriding(self, query: Select[Any]) -> Select[Any]:
        return dml.overriding_system_value(query)

    def create_like(self, source: Table, name: str, schema: str | None = None) -> None:
        target = id_of(schema, name) if schema else quoted(name)
        key = ", ".join(map(quoted, source.key))
        run(self.connection, f"CREATE TABLE {target} (LIKE {source.id}, PRIMARY KEY ({key}))")

    def limit_lock_waits(self) -> None:
        self.connection.exec_driver_sql("SET LOCAL lock_timeout = '500ms'")

    def _discount(self) -> Callable[[], None]:
        return counter.discount(self.connection)
