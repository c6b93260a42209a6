"""Reads SQLite's statements, triggers and indexes, of which its catalog keeps only the text."""

from __future__ import annotations

import functools
import re

from corral.db import sql_text
from corral.db.rows.catalog import Trigger
from corral.db.sql_text import SQLITE

_NAME = rf"(?:{sql_text.QUOTED_NAME}|`[^`]+`|\[[^\]]+\]|'[^']+'|[\w$]+)"
_SCHEMA = rf"(?:{_NAME}\s*\.\s*)?"
_WRITE = re.compile(
    rf"(?i)\b(INTO|UPDATE(?:\s*OR\b\s*\w+)?|DELETE\s*FROM)\b(?=\s*{_SCHEMA}({_NAME}))"
)
_ASSIGNED = re.compile(rf"(?i)(?:\bSET\b|,)\s*({_NAME})\s*=")
_EVENT = re.compile(
    rf"(?is)\bTRIGGER\b\s*{_SCHEMA}{_NAME}.*?\b(INSERT|UPDATE|DELETE)\b"
    rf"(?:\s*OF\b((?:\s*,?\s*(?!ON\b)(?>{_NAME}))+))?"
)
_REPLACES = re.compile(r"(?i)\b(?:(?:OR|CONFLICT)\s+REPLACE|REPLACE\s+INTO)\b")
_DIRECTION = re.compile(r"(?i)\b(?:ASC|DESC)\s*$")


def _plain(sql: str) -> str:
    return sql_text.without_comments(sql, SQLITE)


def _lower(name: str) -> str:
    return sql_text.unquoted(name).lower()


@functools.lru_cache(maxsize=256)
def written_by(sql: str) -> frozenset[str]:
    """Lower-case names, among which is each table that `sql` itself writes."""
    return frozenset(_lower(name) for _, name in _WRITE.findall(_plain(sql)))


def changed_by(sql: str) -> set[str]:
    """Those of `written_by` in which it may do more than add rows."""
    writes = [(verb.upper(), _lower(name)) for verb, name in _WRITE.findall(_plain(sql))]
    upserts = replaces(sql) or ("UPDATE", "set") in writes
    return {name for verb, name in writes if upserts or verb != "INTO"}


@functools.lru_cache(maxsize=256)
def assigned_by(sql: str) -> frozenset[str]:
    """The lower-case names of the columns that `sql` appears to set."""
    return frozenset(map(_lower, _ASSIGNED.findall(_plain(sql))))


def replaces(sql: str) -> bool:
    """Whether a statement or a table's definition deletes the rows that conflict with a new one."""
    return bool(_REPLACES.search(_plain(sql)))


def trigger(name: str, sql: str) -> Trigger:
    head = _EVENT.search(sql := _plain(sql))
    assert head is not None
    columns = frozenset(map(_lower, re.findall(_NAME, head[2] or "")))
    return Trigger(name, frozenset([head[1].upper()]), columns, sql[head.end() :])


def index_parts(sql: str) -> tuple[list[str], str]:
    """The terms and the condition of a CREATE INDEX."""
    bare = sql_text.code(sql, SQLITE).bare
    end = sql_text.end_of_parentheses(bare, start := bare.index("(") + 1)
    terms = sql_text.split(sql_text.tokens(sql[start : end - 1], SQLITE))
    return [_DIRECTION.sub("", each) for each in terms], _plain(sql[end:]).strip()[len("WHERE") :]
