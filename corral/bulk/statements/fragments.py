"""Parses --where, --set and table names, so that no piece of SQL can escape from its clause."""

from __future__ import annotations

import re
from typing import Any

from sqlalchemy import ColumnElement, literal_column

from corral.db import sql_text
from corral.db.rows.access import Rows
from corral.db.sql_text import QUOTED_NAME, unquoted
from corral.model.errors import InvalidInput

_ASSIGNMENT = re.compile(rf"\s*({QUOTED_NAME}|`[^`]+`|[\w$]+)\s*=(.*)", re.DOTALL)
_PART = rf'(?:({QUOTED_NAME}|`[^`]+`)|([^."`]+))'
_TABLE = re.compile(rf"(?:{_PART}\.)?{_PART}")


def expression(rows: Rows, sql: str, option: str) -> ColumnElement[Any]:
    parts = _parts(rows, sql, option)
    if len(parts) > 1:
        raise InvalidInput(f"{option} must be one condition. Join several with AND: {sql}")
    return _enclosed(parts[0], option)


def assignments(rows: Rows, sql: str) -> list[tuple[str, ColumnElement[Any] | None]]:
    """Each column's name and new value in `a = 1, b = 2`. None stands for DEFAULT."""
    found = []
    for part in _parts(rows, sql, "--set"):
        if not (sides := _ASSIGNMENT.fullmatch(part)):
            raise InvalidInput(f'Write --set as "column = value", not as: {sql}')
        is_default = sides[2].strip().upper() == "DEFAULT"
        found.append((unquoted(sides[1]), None if is_default else _enclosed(sides[2], "--set")))
    return found


def table_name(written: str) -> tuple[str, str | None]:
    """The name and the schema in `name` or `schema.name`, of which each may be in quotes."""
    if not (found := _TABLE.fullmatch(written)):
        raise InvalidInput(f'Write a table as name, schema.name or "any name", not as: {written}')
    schema, name = (unquoted(found[at]) if found[at] else found[at + 1] for at in (1, 3))
    return name, schema


def _enclosed(sql: str, option: str) -> ColumnElement[Any]:
    if not sql.strip():
        raise InvalidInput(f"{option} needs some SQL, and was given none.")
    return literal_column(f"({sql.strip()})")


def _parts(rows: Rows, sql: str, option: str) -> list[str]:
    try:
        if "\x00" in sql:
            raise sql_text.Malformed("holds a NUL character")
        return sql_text.split(rows.tokens(sql))
    except sql_text.Malformed as fault:
        raise InvalidInput(f"{option} {fault}, which is not allowed: {sql}") from None
