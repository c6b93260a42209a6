"""The parts of an INSERT, UPDATE, DELETE or SELECT for which SQLAlchemy has no public name."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import (
    BinaryExpression,
    BindParameter,
    ColumnClause,
    ColumnElement,
    CursorResult,
    Delete,
    FromClause,
    Row,
    Select,
    TextClause,
    Update,
    inspect,
    null,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql import operators

_UPSERTS = (postgresql.dml.OnConflictDoUpdate, sqlite.dml.OnConflictDoUpdate)
_OR = re.compile(r"\bOR\s+(IGNORE|REPLACE)\b", re.IGNORECASE)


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


def writes_only_row(
    statement: Any, values: Mapping[str, Any], mapper: Any, identity: Sequence[Any]
) -> bool:
    """Whether it is an UPDATE or DELETE whose WHERE names the row of one mapped object."""
    if not isinstance(statement, Update | Delete):
        return False
    table, given = plain_table(statement), {}
    for term in (each for whole in conditions(statement) for each in _conjuncts(whole)):
        if not (isinstance(term, BinaryExpression) and isinstance(term.right, BindParameter)):
            return False  # It may be text with an OR in it.
        if term.operator is operators.eq and isinstance(term.left, ColumnClause):
            given[term.left._deannotate()] = values.get(term.right.key, term.right.value)
    return all(
        any(c.table is table and c in given and given[c] == value for c in its.columns)
        for its, value in zip(mapper._identity_key_props, identity, strict=True)
    )


def _conjuncts(term: Any) -> Sequence[Any]:
    is_and = getattr(term, "operator", None) is operators.and_ and hasattr(term, "clauses")
    return term.clauses if is_and else [term]


def with_conditions(statement: Any, new: Iterable[Any]) -> Any:
    changed = statement._generate()
    changed._where_criteria = tuple(new)
    return changed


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


def _conflict_clauses(statement: Any) -> Sequence[Any]:
    """SQLAlchemy 2.1 lets an INSERT have several."""
    clause = getattr(statement, "_post_values_clause", None)
    return () if clause is None else getattr(clause, "clauses", [clause])


def updates_on_conflict(statement: Any) -> bool:
    return any(isinstance(each, _UPSERTS) for each in _conflict_clauses(statement))


def set_on_conflict(insert: Any) -> list[str]:
    """The names of the columns that its DO UPDATE sets."""
    upserts = (each for each in _conflict_clauses(insert) if isinstance(each, _UPSERTS))
    keys: list[Any] = [key for each in upserts for key in dict(each.update_values_to_set)]
    columns = (insert.table.c.get(key, key) if isinstance(key, str) else key for key in keys)
    return [getattr(each, "name", each) for each in columns]


def resolutions(statement: Any) -> set[str]:
    """Which of "ignore", "replace" and "update" it does about a conflict."""
    prefixes = " ".join(str(prefix) for prefix, _ in statement._prefixes)
    clauses = _conflict_clauses(statement)
    found = {"update" if isinstance(each, _UPSERTS) else "ignore" for each in clauses}
    return found | set(map(str.lower, _OR.findall(prefixes)))


def with_blank_upsert(insert: Any) -> Any:
    """The same INSERT, except that its DO UPDATE sets NULLs and has no WHERE."""
    clauses = list(map(copy.copy, _conflict_clauses(insert)))
    for each in (each for each in clauses if isinstance(each, _UPSERTS)):
        given: Any = each.update_values_to_set  # a list of pairs, before SQLAlchemy 2.1
        each.update_values_to_set = type(given)((name, null()) for name in dict(given))
        each.update_whereclause = None
    changed, whole = insert._generate(), insert._post_values_clause
    changed._post_values_clause = type(whole)(clauses) if hasattr(whole, "clauses") else clauses[0]
    return changed


def text_of(element: Any) -> str | None:
    """The SQL of a `text()` or a `literal_column()`. None for any other element."""
    if isinstance(element, TextClause):
        return element.text
    return str(element.name) if getattr(element, "is_literal", False) else None


def is_default_keyword(value: Any) -> bool:
    return (text_of(value) or "").strip().upper() == "DEFAULT"


def filled_columns(insert: Any) -> list[str]:
    """The keys of the columns that were given to `from_select()`."""
    return list(insert._select_names)


def with_select(insert: Any, query: Any) -> Any:
    changed = insert._generate()
    changed.select = query
    return changed


class _Overriding(Select[Any]):
    inherit_cache = True


@compiles(_Overriding)
def _overriding(query: _Overriding, compiler: Any, **options: Any) -> str:
    words = "OVERRIDING SYSTEM VALUE " if options.get("insert_into") else ""
    return f"{words}{compiler.visit_select(query, **options)}"


def overriding_system_value(query: Select[Any]) -> Select[Any]:
    """Makes an INSERT from `query` say OVERRIDING SYSTEM VALUE, which SQLAlchemy has no API for."""
    changed = query._generate()
    changed.__class__ = _Overriding
    return changed


def has_added_ctes(statement: Any) -> bool:
    return bool(statement._independent_ctes)


def clause_across_rows(query: Any) -> str | None:
    """The name of a clause by which one of the result's rows depends on the others."""
    clauses = {
        "GROUP BY": query._group_by_clauses or query._having_criteria,
        "DISTINCT": query._distinct,
        "LIMIT": query._has_row_limiting_clause,
    }
    return next((name for name, present in clauses.items() if present), None)


def peek(result: CursorResult[Any]) -> Sequence[Row[Any]]:
    """All the rows of `result`, which the app can still fetch afterwards."""
    rows = result.all()
    result._rewind(rows)
    return rows


def consume(result: CursorResult[Any]) -> list[tuple[Any, ...]]:
    """Reads a RETURNING that Corral has added. The app still gets the right rowcount."""
    rows = [tuple(row) for row in result]
    vars(result)["rowcount"] = len(rows)
    return rows
