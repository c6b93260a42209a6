"""Reads SQL as words, without parsing it. Wherever it errs, it errs on the side of doubt."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

_NAME = r'(?:\w+|"(?:[^"]|"")+")'
_PLACEHOLDER = re.compile(r"%\(\w+\)s")
_STRING = re.compile(r"""("[^"]*")|'[^']*'""")
_WORD = re.compile(r"[^\W\d][\w$]*")
_QUOTED = re.compile(r'(?="((?:[^"]|"")+)"|`([^`]+)`|\[([^\]]+)\])')
_CALL = re.compile(rf"({_NAME})\s*\(")
_UPDATE_SET = re.compile(
    rf"\bupdate\s+(?:(?:only\s+)?{_NAME}(?:\.{_NAME})?\s+(?:(?:as\s+)?{_NAME}\s+)?)?set\b",
    re.IGNORECASE,
)
_LASTING = re.compile(
    r"\b(?:set|reset|set_config|pg_settings|setseed|pragma|attach|create|alter|drop|discard|into\s+temp\w*"
    r"|execute|prepare|listen|(?:ref)?cursor|xmin|cmin|txid_\w+|pg_\w*xact_id\w*|pg_stat_xact\w+"
    r"|pg_(?:try_)?advisory_lock\w*|total_changes)\b",
    re.IGNORECASE,
)
_ORDINARY = re.compile(
    r"(?>[\s(]+|--[^\n]*\n|/\*.*?\*/)*+"
    r"(?:select|insert|update|delete|merge|replace|with|values|savepoint|release|rollback)\b",
    re.IGNORECASE | re.DOTALL,
)
_WRITING = re.compile(r"\b(?:insert|update|delete|merge|replace|defer\w*)\b", re.IGNORECASE)
_SELECT = re.compile(r"\bselect\b", re.IGNORECASE)
_WRITE = re.compile(rf"(INSERT|UPDATE|DELETE) (?:INTO |FROM )?(?:{_NAME}\.)?({_NAME}) ")
_ASSIGNED = re.compile(rf"({_NAME})=")
_MANY_VALUES = re.compile(r"\) SELECT (?=p0\b)")  # how SQLAlchemy inserts rows in a known order


@dataclass(frozen=True)
class Write:
    """An INSERT, UPDATE or DELETE, as a flush writes them, that has no subquery."""

    verb: str
    table: str
    assigned: frozenset[str]
    calls: frozenset[str]


@functools.lru_cache(maxsize=256)
def names(sql: str) -> frozenset[str]:
    """Every word that may name something, as it is written and in lower case."""
    sql = _PLACEHOLDER.sub("", sql)
    words = set(_WORD.findall(sql))
    quoted = {"".join(each).replace('""', '"') for each in _QUOTED.findall(sql)}
    return frozenset(words | quoted | {each.lower() for each in words})


@functools.lru_cache(maxsize=256)
def calls(sql: str) -> frozenset[str]:
    """The names that may be those of functions."""
    return frozenset(map(_unquoted, _CALL.findall(sql)))


def without_strings(sql: str) -> str:
    """It is for SQL that the database has printed, which has no comments and no escapes."""
    return _STRING.sub(lambda found: found[1] or "''", sql)


@functools.lru_cache(maxsize=256)
def may_last(code: str) -> bool:
    """Whether it may set, or tell apart, something that belongs to a transaction or connection."""
    return bool(_LASTING.search(_UPDATE_SET.sub("", _PLACEHOLDER.sub("", code))))


def is_ordinary(sql: str) -> bool:
    """Whether it is a statement that reads or writes rows, or one about a savepoint."""
    return bool(_ORDINARY.match(sql))


def selects(code: str) -> int:
    """How many queries it may hold."""
    return len(_SELECT.findall(code))


def may_write(code: str) -> bool:
    """Whether it may change rows, or put the checks of constraints off."""
    return bool(_WRITING.search(code))


@functools.lru_cache(maxsize=256)
def write(sql: str) -> Write | None:
    head = _WRITE.match(sql)
    if head is None or _SELECT.search(_MANY_VALUES.sub("", sql, count=1)):
        return None
    rest = _PLACEHOLDER.sub("", sql[head.end() :])
    assigned = _ASSIGNED.findall(rest) if head[1] == "UPDATE" else []
    columns = frozenset(_unquoted(each).lower() for each in assigned)
    return Write(head[1], _unquoted(head[2]), columns, calls(rest))


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name.lower()
