"""The parts of an INSERT, UPDATE, DELETE or SELECT for which SQLAlchemy has no public name."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnClause, ColumnElement, CursorResult, FromClause, Row, inspect
from sqlalchemy.dialects.postgresql.dml import OnConflictDoUpdate


def assignments(update: Any) -> list[tuple[Any, Any]]:
    """Each target of `values()`, as a column, a column's key or an expression, with its value."""
    ordered = getattr(update, "_ordered_values", None)  # only SQLAlchemy 2.0 keeps these apart
    return list(ordered or (update._values or {}).items())


def conditions(statement: Any) -> list[Any]:
    """What was given to `where()`."""
    return list(statement._where_criteria)


def options(statement: Any) -> Sequence[Any]:
    """What was given to `options()`."""
    return tuple(statement._with_options)


def with_conditions(statement: Any, new: Iterable[Any]) -> Any:
    copy = statement._generate()
    copy._where_criteria = tuple(new)
    return copy


def subclass_condition(statement: Any) -> list[Any]:
    """What the ORM adds to an UPDATE or DELETE of a class that shares its table with others."""
    entity = statement.entity_description.get("entity")
    condition = None if entity is None else inspect(entity).mapper._single_table_criterion
    return [] if condition is None else [condition]


def plain_table(statement: Any) -> Any:
    return statement.table._deannotate()


def column_of(table: FromClause, name: str) -> ColumnElement[Any]:
    """The column that the database calls `name`, even if the model leaves it out."""
    declared = (each for each in table.columns if each.name == name)
    return next(declared, ColumnClause(name, _selectable=table))


def returned_columns(statement: Any) -> Sequence[Any]:
    return statement._all_selected_columns if statement._returning else ()


def returns_defaults(insert: Any) -> bool:
    return bool(insert._return_defaults)


def has_many_rows(insert: Any) -> bool:
    """Whether it has a SELECT, or a list of rows in `values()`."""
    return insert.select is not None or bool(insert._multi_values)


def has_on_conflict(insert: Any) -> bool:
    return insert._post_values_clause is not None


def updates_on_conflict(insert: Any) -> bool:
    return isinstance(insert._post_values_clause, OnConflictDoUpdate)


def filled_columns(insert: Any) -> list[str]:
    """The keys of the columns that were given to `from_select()`."""
    return list(insert._select_names)


def with_select(insert: Any, query: Any) -> Any:
    copy = insert._generate()
    copy.select = query
    return copy


def has_added_ctes(statement: Any) -> bool:
    return bool(statement._independent_ctes)


def has_order(query: Any) -> bool:
    return bool(query._order_by_clauses)


def clause_across_rows(query: Any) -> str | None:
    """The name of a clause by which one of the result's rows depends on the others."""
    clauses = {
        "GROUP BY": query._group_by_clauses or query._having_criteria,
        "DISTINCT": query._distinct,
        "LIMIT": query._has_row_limiting_clause,
    }
    return next((name for name, present in clauses.items() if present), None)


def peek(result: CursorResult[Any]) -> Sequence[Row[Any]]:
    """All the rows of `result`, which its owner can still fetch afterwards."""
    rows = result.all()
    result._rewind(rows)
    return rows


def consume(result: CursorResult[Any]) -> list[tuple[Any, ...]]:
    """The rows of a RETURNING that its owner did not ask for, who still gets the right rowcount."""
    rows = [tuple(row) for row in result]
    vars(result)["rowcount"] = len(rows)
    return rows
