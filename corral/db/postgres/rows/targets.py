"""Finds the rows that one of SQLAlchemy's statements will write."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import (
    BinaryExpression,
    BindParameter,
    ColumnClause,
    Connection,
    Integer,
    Select,
    Text,
    any_,
    bindparam,
    cast,
    func,
    literal_column,
    null,
    select,
    tuple_,
)
from sqlalchemy.sql import operators
from sqlalchemy.sql.elements import BooleanClauseList
from sqlalchemy.types import ARRAY, BigInteger

from corral.db.internals import dml
from corral.db.postgres.rows import images, settings
from corral.db.rows.catalog import qualified, quoted
from corral.db.rows.writes import Columns, Row, TooLarge
from corral.model import limits

Parameters = Sequence[Mapping[str, Any]]

_KEYS_A_QUERY = 1000
_SWITCHED: Any = literal_column(settings.TO_OUTPUT).label("switched")
_IS_COUNTED: Any = literal_column("switch.size > 0")


def assigned_columns(update: Any, parameters: Parameters, everything: Sequence[str]) -> set[str]:
    """The names of the columns that `update` sets, or `everything` where that is unclear."""
    declared = update.table.c
    names = {each.name for each in declared if getattr(each, "onupdate", None) is not None}
    names.update(declared[key].name for key in parameters[0] if key in declared)
    for target, _ in dml.assignments(update):
        column = declared.get(target) if isinstance(target, str) else target
        if not isinstance(column, ColumnClause):
            return set(everything)
        names.add(column.name)
    return names if names.issubset(everything) else set(everything)


class Targets:
    """Reads rows of the statement's table, under the statement's `schema_translate_map`.

    `columns` maps the name of each column to read to its type.
    """

    def __init__(
        self,
        connection: Connection,
        statement: Any,
        options: Mapping[str, Any],
        columns: Mapping[str, str],
    ) -> None:
        self._connection, self._statement = connection, statement
        self._table, self._columns = dml.plain_table(statement), columns
        self._options = {"schema_translate_map": options.get("schema_translate_map")}

    def matching(self, parameters: Parameters, lock: bool) -> tuple[Columns, int]:
        """A superset of the rows that the WHERE matches, and how many matches are repeats."""
        condition = self._statement.whereclause
        pairs = _equalities(condition, self._table, parameters[0]) if len(parameters) > 1 else []
        if len(parameters) == 1:
            return self.read(condition, parameters[0], lock), 0
        if not pairs:
            found = _joined(self.read(condition, each, lock) for each in parameters)
            return found, len(found) - len({row[-1] for row in found})
        values = Columns([[each[name] for each in parameters] for _, name in pairs])
        rows = self.having([column for column, _ in pairs], values, lock)
        return rows, max(0, len(values) - len(rows))

    def having(self, columns: Sequence[Any], values: Sequence[Any], lock: bool) -> Columns:
        """The rows whose `columns` equal one of `values`, which are the app's Python values."""
        whole = len(columns) == 1 and isinstance(columns[0].type, Integer)
        if whole and all(type(value) is int for (value,) in values):
            array = "{" + ",".join([str(value) for (value,) in values]) + "}"
            return self.read(_in_array(columns[0]), {"corral_keys": array}, lock)
        parts = (values[at : at + _KEYS_A_QUERY] for at in range(0, len(values), _KEYS_A_QUERY))
        if len(columns) == 1:
            conditions = [columns[0].in_([value for (value,) in part]) for part in parts]
        else:
            conditions = [tuple_(*columns).in_(list(part)) for part in parts]
        return _joined(self.read(each, {}, lock) for each in conditions)

    def read(self, condition: Any, parameters: Mapping[str, Any], lock: bool) -> Columns:
        names, types = tuple(self._columns), tuple(self._columns.values())
        query = _query(self._table, names, lock)
        query = query if condition is None else query.where(condition)
        query = _as_document(query, types)
        result = self._connection.execute(query, parameters, execution_options=self._options)
        document, switched = result.one()
        settings.switch_back(self._connection, switched or ())
        return images.decoded(document)


def _as_document(query: Select[Any], types: tuple[str, ...]) -> Any:
    """Gives the text of the rows, and the value of `settings.TO_OUTPUT` if that was needed.

    The app's WHERE must see the session's own settings. So they are switched only after the rows
    have been counted, and the text is made by a subquery that depends on the count.
    """
    if settings.SPELLED_ONE_WAY.issuperset(types):
        whole = select(_document(types)).select_from(query.subquery("found"))
        return select(_bounded(), null()).select_from(whole.subquery("whole"))
    found = query.cte("corral_found").prefix_with("MATERIALIZED")
    switch = select(func.count().label("size"), _SWITCHED).select_from(found).subquery("switch")
    whole = select(_document(types)).select_from(found).where(_IS_COUNTED)
    text = select(_bounded()).select_from(whole.subquery("whole")).scalar_subquery()
    return select(text, switch.c.switched)


def _joined(parts: Iterable[Columns]) -> Columns:
    rows, size = list[Row](), 0
    for part in parts:
        rows += part
        if (size := size + part.size) > limits.UNDO_BYTES:
            raise TooLarge
    return Columns(Columns.of(rows).lists, size)


@functools.lru_cache(maxsize=256)
def _document(types: tuple[str, ...]) -> Any:
    return literal_column(images.document(types)).label("document")


def _bounded() -> Any:
    return literal_column(images.bounded(limits.UNDO_BYTES)).label("bounded")


@functools.lru_cache(maxsize=256)
def _query(table: Any, columns: tuple[str, ...], lock: bool) -> Any:
    values = (qualified(quoted(table.name), [name]) for name in columns)
    labelled: list[Any] = [literal_column(each).label(f"c{at}") for at, each in enumerate(values)]
    query = select(*labelled).select_from(table)
    return query.with_for_update(of=table) if lock else query


@functools.lru_cache(maxsize=256)
def _in_array(column: Any) -> Any:
    array = cast(cast(bindparam("corral_keys", type_=Text), Text), ARRAY(BigInteger))
    return column == any_(array)


def _equalities(condition: Any, table: Any, given: Mapping[str, Any]) -> list[tuple[Any, str]]:
    """Each column that the WHERE requires to equal a parameter, with the parameter's name."""
    if isinstance(condition, BooleanClauseList) and condition.operator is operators.and_:
        return [pair for each in condition.clauses for pair in _equalities(each, table, given)]
    if isinstance(condition, BinaryExpression) and condition.operator is operators.eq:
        column, value = condition.left, condition.right
        if isinstance(value, BindParameter) and value.key in given:
            return [(column, value.key)] if table.c.contains_column(column) else []
    return []
