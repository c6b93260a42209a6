"""Pieces of SQL from the command line, kept inside the place for which they were given."""

from __future__ import annotations

import re
from typing import Any

from sqlalchemy import ColumnElement, literal_column

from corral.db.rows.access import Rows
from corral.model.errors import InvalidInput

_ASSIGNMENT = re.compile(r"""\s*(?:"((?:[^"]|"")+)"|`([^`]+)`|([\w$]+))\s*=(.*)""", re.DOTALL)
_PART = r"""(?:"((?:[^"]|"")+)"|`([^`]+)`|([^."`]+))"""
_TABLE = re.compile(rf"(?:{_PART}\.)?{_PART}")
_CLOSES = {")": "(", "]": "["}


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
        name = sides[1].replace('""', '"') if sides[1] else sides[2] or sides[3]
        is_default = sides[4].strip().upper() == "DEFAULT"
        found.append((name, None if is_default else _enclosed(sides[4], "--set")))
    return found


def table_name(written: str) -> tuple[str, str | None]:
    """The name and the schema in `name` or `schema.name`, of which each may be in quotes."""
    if not (found := _TABLE.fullmatch(written)):
        raise InvalidInput(f'Write a table as name, schema.name or "any name", not as: {written}')
    schema, name = (
        quoted.replace('""', '"') if quoted else ticked or plain
        for quoted, ticked, plain in (found.groups()[:3], found.groups()[3:])
    )
    return name, schema


def _enclosed(sql: str, option: str) -> ColumnElement[Any]:
    if not sql.strip():
        raise InvalidInput(f"{option} needs some SQL, and was given none.")
    return literal_column(f"({sql.strip()})")


def _parts(rows: Rows, sql: str, option: str) -> list[str]:
    """`sql` without its comments, cut at the commas that stand outside all brackets."""

    def refuse(fault: str) -> InvalidInput:
        return InvalidInput(f"{option} {fault}, which is not allowed: {sql}")

    if "\x00" in sql:
        raise refuse("holds a NUL character")
    parts, opened, at = [""], [], 0
    while at < len(sql):
        if quoting := rows.QUOTING.match(sql, at):
            is_comment = quoting[0].startswith(("--", "/*"))
            parts[-1] += " " if is_comment else rows.strict_name(quoting[0])
            at = quoting.end()
            continue
        character = sql[at]
        if character == ";":
            raise refuse("holds a semicolon, and so a second statement")
        if character in "'\"`" or sql.startswith("/*", at):
            raise refuse("leaves a quote or a comment open")
        if character in "([":
            opened.append(character)
        elif character in _CLOSES and (not opened or opened.pop() != _CLOSES[character]):
            raise refuse("closes parentheses that it did not open")
        if character == "," and not opened:
            parts.append("")
        else:
            parts[-1] += character
        at += 1
    if opened:
        raise refuse("leaves parentheses open")
    return parts
