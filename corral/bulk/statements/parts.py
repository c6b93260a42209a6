"""Takes a statement apart, and refuses the kinds that can't be applied a range at a time."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    Alias,
    BindParameter,
    ColumnClause,
    Delete,
    Insert,
    Join,
    Select,
    TableClause,
    TextClause,
    Update,
    and_,
    literal,
    literal_column,
    select,
    type_coerce,
)
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.sql import operators
from sqlalchemy.sql.elements import BooleanClauseList, Grouping
from sqlalchemy.types import NullType

from corral.db.internals import dml
from corral.db.rows.access import Rows, untyped
from corral.db.rows.catalog import Table
from corral.db.rows.plans import Resolution
from corral.model.errors import InvalidInput

ONE: Any = literal_column("1")
_RESOLUTIONS: tuple[Resolution, ...] = ("replace", "update", "ignore")  # the most harmful first


class NotAccepted(InvalidInput):
    """The database does not know the statement's table, or refuses its SQL."""


@dataclass(frozen=True)
class Parts:
    statement: Any
    target: Table
    """The table that is written."""
    source: Table
    """The table whose rows are the run's items. It differs from `target` only in a copy."""
    key: list[Any]
    """The columns of the source's primary key."""
    own: Select[Any]
    """A select from the source alone."""
    joined: Select[Any]
    """A select from all the statement's tables, with no WHERE."""
    conditions: list[Any]
    """The terms of the WHERE, which must all hold."""
    values: list[tuple[str, Any]]
    """The name of each column that is set, with its value."""
    defaulted: frozenset[str]
    """Those that are set to DEFAULT. Their values are the columns' default expressions."""
    implied: dict[str, Any]
    """What the model's `onupdate` or `default` gives other columns. None is a function's value."""
    resolution: Resolution | None
    options: dict[str, Any]
    """The execution options that a query of these tables needs."""

    @property
    def copies(self) -> bool:
        return isinstance(self.statement, Insert)

    @property
    def deletes(self) -> bool:
        return isinstance(self.statement, Delete)

    def is_own(self, *expressions: Any) -> bool:
        """Whether `expressions` need no table in the FROM but the source."""
        query = self.own.where(*expressions)
        return len(query.get_final_froms()) == 1

    @property
    def has_joins(self) -> bool:
        first, *others = self.joined.get_final_froms()
        return bool(others) or isinstance(first, Join)

    @property
    def values_need_joins(self) -> bool:
        own = self.is_own(*(untyped(value).is_(None) for _, value in self.values))
        return self.has_joins and (self.copies or not own)

    def old(self, name: str) -> Any:
        """A column of the source."""
        return dml.column_of(self.own.get_final_froms()[0], name)

    def matching(self, *columns: Any) -> Select[Any]:
        """A select of `columns`, labelled by position, from the rows that match the WHERE."""
        query = self.joined.with_only_columns(*labelled(columns)).where(*self.conditions)
        return query.execution_options(**self.options)

    def having(self, conditions: list[Any]) -> Any:
        """The statement, with `conditions` in place of its own."""
        if not self.copies:
            return dml.with_conditions(self.statement, conditions)
        # With no WHERE, SQLite would take the ON of an ON CONFLICT for that of a join.
        query = dml.with_conditions(self.statement.select, conditions or [ONE == ONE])
        return dml.with_select(self.statement, query)


def labelled(expressions: Iterable[Any]) -> list[Any]:
    return [each.label(f"corral_{at}") for at, each in enumerate(expressions)]


def parts_of(rows: Rows, statement: Any, translation: dict[Any, Any]) -> Parts:
    """`translation` is the connection's schema_translate_map."""
    copies = isinstance(statement, Insert) and statement.select is not None
    if not (copies or isinstance(statement, Update | Delete)):
        raise InvalidInput(
            "A statement's function must return update(...), delete(...) or "
            f"insert(...).from_select(...), not this {type(statement).__name__}."
        )
    if dml.returned_columns(statement) or dml.has_added_ctes(statement):
        raise InvalidInput("A statement can't have returning() or add_cte(). Leave that out.")
    translation = statement.get_execution_options().get("schema_translate_map", translation)
    target = _shape(rows, statement.table, translation)
    if copies:
        query = _plain_select(statement.select)
        clause, filtered = _leftmost(query), query
        joined = dml.with_conditions(query, []).order_by(None)
        joined = joined.with_only_columns(ONE, maintain_column_froms=True)
        names = (statement.table.c[key].name for key in dml.filled_columns(statement))
        given = list(query.selected_columns)
        if len(given) != len(dml.filled_columns(statement)):
            raise InvalidInput(
                "from_select() needs one column of the select for each name, and no text() or *."
            )
        values = list(zip(names, given, strict=True))
        source = _shape(rows, clause.element if isinstance(clause, Alias) else clause, translation)
        extra = []
    else:
        clause, filtered, source = dml.plain_table(statement), statement, target
        values = [] if isinstance(statement, Delete) else _assignments(statement, target)
        joined = select(ONE).select_from(clause)
        extra = dml.subclass_condition(statement)
    for name, _ in values:
        if name not in target.columns:
            raise InvalidInput(f"The table {target.name} has no column {name}.")
    defaulted = frozenset(name for name, value in values if dml.is_default_keyword(value))
    values = [
        (name, default_of(rows, target, name) if name in defaulted else _expression(value))
        for name, value in values
    ]
    conditions = _split([*dml.conditions(filtered), *extra])
    everything = joined.where(*conditions).add_columns(*(value for _, value in values))
    joined = select(ONE).select_from(*everything.get_final_froms())
    check_key(source)
    key = [dml.column_of(clause, name) for name in source.key]
    own = select(ONE).select_from(clause)
    implied = _implied(statement, target.columns.keys() - dict(values).keys())
    ways = {*dml.resolutions(statement), rows.planner.resolution(target)} if values else ()
    resolution = next((each for each in _RESOLUTIONS if each in ways), None)
    options = {"schema_translate_map": translation} if translation else {}
    shape = (statement, target, source, key, own, joined, conditions)
    return Parts(*shape, values, defaulted, implied, resolution, options)


def default_of(rows: Rows, table: Table, name: str) -> Any:
    return literal_column(f"({rows.planner.default(table, name)})")


def _implied(statement: Any, unset: set[str]) -> dict[str, Any]:
    fills = isinstance(statement, Insert) and statement.include_insert_from_select_defaults
    option = "default" if fills else "onupdate" if isinstance(statement, Update) else ""
    implied = {}
    for column in statement.table.columns:
        if column.name in unset and (given := getattr(column, option, None)) is not None:
            value = _expression(given.arg) if given.is_clause_element else None
            implied[column.name] = literal(given.arg, column.type) if given.is_scalar else value
    return implied


def check_key(source: Table) -> None:
    if not source.key:
        raise InvalidInput(
            f"The table {source.name} has no primary key, by which Corral could list its rows. "
            "Give it one."
        )


def _shape(rows: Rows, clause: Any, translation: dict[Any, Any]) -> Table:
    if not isinstance(clause, TableClause):
        raise InvalidInput(
            "A statement must write a table, and a copy's select must begin with a table, not with "
            "an alias, a join or a subquery. Put the subquery in where(), or join it to the table."
        )
    schema = (translation or {}).get(clause.schema, clause.schema)
    if (found := rows.catalog.find(clause.name, schema)) is None:
        name = f"{schema}.{clause.name}" if schema else clause.name
        raise NotAccepted(f"The database has no table {name}. A view has no key to list rows by.")
    return found


def _plain_select(query: Any) -> Select[Any]:
    clause = dml.clause_across_rows(query) if isinstance(query, Select) else "UNION or text()"
    if clause or not query.get_final_froms():
        raise InvalidInput(
            f"A select with {clause or 'no table'} can't be copied a range at a time. Select from "
            "one table, and put the rest in a subquery, as in where(Order.id.in_(...))."
        )
    assert isinstance(query, Select)
    return query


def _leftmost(query: Select[Any]) -> Any:
    clause: Any = query.get_final_froms()[0]
    while isinstance(clause, Join):
        if clause.full:
            raise InvalidInput("A select with a FULL JOIN can't be copied a range at a time.")
        clause = clause.left
    return clause


def _assignments(update: Any, table: Table) -> list[tuple[str, Any]]:
    values = []
    for target, value in dml.assignments(update):
        column = update.table.c.get(target, target) if isinstance(target, str) else target
        if isinstance(value, BindParameter) and not isinstance(column, str):
            value = type_coerce(value, column.type)
        while not isinstance(column, ColumnClause | str):  # an element of an array, as in tags[1]
            column = column.left
        values.append((column if isinstance(column, str) else column.name, value))
    if not values:
        raise InvalidInput("The UPDATE sets no column. Give it values(), or --set.")
    for name, _ in values:
        if name in table.key:
            raise InvalidInput(
                f"{name} is in the primary key of {table.name}, by which Corral lists the rows, so "
                "it can't be changed. Copy the rows with their new keys, and delete the old ones."
            )
    return values


def _expression(value: Any) -> Any:
    return type_coerce(Grouping(value), NullType()) if isinstance(value, TextClause) else value


def _split(conditions: list[Any]) -> list[Any]:
    """The terms of the AND. It is not split if a term is raw text, which may hold a bare OR."""
    terms = []
    for each in conditions:
        is_and = isinstance(each, BooleanClauseList) and each.operator is operators.and_
        terms += list(each.clauses) if is_and else [each]
    if len(terms) > 1 and any(dml.text_of(each) is not None for each in terms):
        terms = [and_(*terms)]
    return [Grouping(each) for each in terms]


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    """Turns an error in the user's SQL into `NotAccepted`. A lost connection passes through."""
    try:
        yield
    except SQLAlchemyError as error:
        if getattr(error, "connection_invalidated", False):
            raise
        cause = getattr(error, "orig", None) or error
        lines = [line for line in str(cause).splitlines() if line.startswith("HINT")]
        said = " ".join([str(cause).partition("\n")[0].rstrip(".") + ".", *lines])
        raise NotAccepted(f"The database refuses the statement: {said}") from error
