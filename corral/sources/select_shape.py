"""What is known of a select from its parts alone."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Select, SelectBase, Table, TableSample, inspect
from sqlalchemy.dialects import postgresql
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Mapper
from sqlalchemy.sql import elements, functions, visitors

from corral.db import sql_text
from corral.db.internals import dml
from corral.db.internals import select_parts as parts
from corral.model.errors import InvalidInput

_LAZY = ("select", True, "raise", "raise_on_sql", "dynamic", "write_only", "noload", None)
_LIMITS = re.compile(r"(\s*(LIMIT|OFFSET)\s+\d+)+\s*", re.IGNORECASE)
_CHANCE = re.compile(r"\b(random\w*|gen_random_uuid|tablesample)\b", re.IGNORECASE)
_ACROSS_ROWS = re.compile(r"\b(OVER|DISTINCT\s+ON)\b", re.IGNORECASE)
_OPERATIONS = (
    *(elements.BindParameter, elements.Null, elements.True_, elements.False_, elements.Case),
    *(elements.OperatorExpression, elements.UnaryExpression, elements.Grouping, elements.Tuple),
    *(elements.ClauseList, elements.Cast, elements.TypeClause, elements.TypeCoerce),
    *(elements.Extract, elements.CollationClause, functions.Function),
)


def entity_of(query: object) -> Any:
    """The mapped class or alias that `query` selects, or None if it selects columns.

    Refuses a statement that can't be a list.
    """
    if not isinstance(query, SelectBase):
        raise InvalidInput(
            "over needs a select, as in select(Account).where(...). For SQL text, write "
            "text(...).columns(), or select(Account).where(text(...))."
        )
    if any(getattr(each, "is_dml", False) for each in visitors.iterate(query)):
        raise InvalidInput("The select of over must only read. Make its changes in the handler.")
    described = query.column_descriptions if isinstance(query, Select) else []
    entities = [each["expr"] for each in described if each["expr"] is each.get("entity")]
    if not entities:
        return None
    assert isinstance(query, Select)
    if len(described) > 1:
        raise InvalidInput(
            "over needs a select of one whole mapped class, as in select(Account).join(...), "
            "or of columns only. Load the other objects in the handler."
        )
    if query.get_execution_options().get("schema_translate_map"):
        raise InvalidInput(
            "The select of over has a schema_translate_map, so its rows would be read from one "
            "schema and written to another. Give that option to the Engine instead."
        )
    if not all(map(_LIMITS.fullmatch, parts.suffixes(query))):
        raise InvalidInput(
            "The select of over has a suffix, so it can't be asked for one row at a time. "
            "Use limit() or with_for_update() in place of suffix_with()."
        )
    return entities[0]


def is_plain(query: Select[Any], entity: Any) -> bool:
    """Whether each row's own columns decide if it matches, and it is loaded with no other row."""
    mapper = inspect(entity)
    if not (isinstance(mapper, Mapper) and parts.is_simple(query)):
        return False
    family = mapper.self_and_descendants
    return (
        all(isinstance(each.local_table, Table) and not each.concrete for each in family)
        and all(link.lazy in _LAZY for each in family for link in each.relationships)
        and _uses_only(mapper.tables, dml.conditions(query))
        and all(_uses_only(each.tables, each.columns) for each in family)
    )


def has_plain_order(query: Select[Any], mapper: Mapper[Any]) -> bool:
    return _uses_only(mapper.tables, parts.order(query))


def _uses_only(tables: Iterable[Any], terms: Iterable[Any]) -> bool:
    return all(
        not each.is_literal and each.table in tables
        if isinstance(each, elements.ColumnClause)
        else isinstance(each, (*_OPERATIONS, elements.Label))
        and not hasattr(getattr(each, "operator", None), "opstring")
        for term in terms
        for each in visitors.iterate(term)
    )


def texts(terms: Iterable[Any]) -> list[str]:
    """The SQL that `terms` hold as text, which SQLAlchemy puts no parentheses around."""
    found = []
    for each in (each for term in terms for each in visitors.iterate(term)):
        if (text := dml.text_of(each)) is not None:
            found.append(text)
        elif isinstance(each, elements.BinaryExpression) and hasattr(each.operator, "opstring"):
            found.append(each.operator.opstring)
    return found


def compares_rows(query: Select[Any]) -> bool:
    """Whether it has a window or DISTINCT ON, in its loader options too."""
    dialect: Any = postgresql.dialect
    try:
        sql = str(query.compile(dialect=dialect()))
    except SQLAlchemyError:  # It has a construct that only another database knows.
        return True
    return bool(_ACROSS_ROWS.search(sql))


def draws_at_random(term: Any) -> bool:
    """Whether asking again would give another answer, though no row has changed."""
    written = (code.with_names for each in texts([term]) for code in sql_text.readings(each))
    return any(map(_CHANCE.search, written)) or any(
        isinstance(each, TableSample)
        or (isinstance(each, functions.Function) and _CHANCE.fullmatch(each.name))
        for each in visitors.iterate(term)
    )
