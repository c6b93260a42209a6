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
_LASTING_WORDS = re.compile(
    r"\b(?:set|reset|pragma|attach|create|alter|drop|discard|into\s+temp\w*|execute|prepare|listen"
    r"|(?:ref)?cursor)\b",
    re.IGNORECASE,
)
_LASTING_NAMES = re.compile(
    r"\b(?:set_config|pg_settings|setseed|xmin|cmin|txid_\w+|pg_\w*xact_id\w*|pg_stat_xact\w+"
    r"|pg_(?:try_)?advisory_lock\w*|total_changes)\b",
    re.IGNORECASE,
)
_NOT_CODE = re.compile(
    r"""(?<![\w$])E'(?:[^'\\]|\\.|'')*+'|'[^']*+'|(?P<name>"[^"]*+")|(?P<line>--[^\n\r]*+)"""
    r"|(?<![\w$])(?P<tag>\$(?:[^\W\d]\w*+)?\$)|(?P<comment>/\*)",
    re.IGNORECASE | re.DOTALL,
)
_COMMENT_MARKS = re.compile(r"/\*|\*/")
_ORDINARY = re.compile(
    r"(?>[\s(]+|--[^\n]*\n|/\*.*?\*/)*+"
    r"(?:select|insert|update|delete|merge|replace|with|values|savepoint|release|rollback)\b",
    re.IGNORECASE | re.DOTALL,
)
_WRITING = re.compile(r"\b(?:insert|update|delete|merge|replace|defer\w*)\b", re.IGNORECASE)
_RUNS_STRINGS = re.compile(r"\b(?:execute|do)\b", re.IGNORECASE)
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


def code(sql: str, *, quoted_names: bool = False) -> str:
    """`sql` with its comments, strings and quoted names blanked. All else keeps its place.

    It follows PostgreSQL's rules, under which comments nest.
    """
    kept, at = [], 0
    while found := _NOT_CODE.search(sql, at):
        kept.append(sql[at : found.start()])
        at = found.end()
        if tag := found["tag"]:
            at = end + len(tag) if (end := sql.find(tag, at)) >= 0 else len(sql)
        elif found["comment"]:
            depth = 1
            while depth and (mark := _COMMENT_MARKS.search(sql, at)):
                depth, at = depth + (1 if mark[0] == "/*" else -1), mark.end()
        inside = at - found.start() - 2
        if found["name"]:
            kept.append(found[0] if quoted_names else f'"{"_" * inside}"')
        else:
            kept.append(
                " " * (inside + 2) if found["comment"] or found["line"] else f"'{' ' * inside}'"
            )
    return "".join([*kept, sql[at:]])


def without_strings(sql: str) -> str:
    """It is for SQL that the database has printed, which has no comments and no escapes."""
    return _STRING.sub(lambda found: found[1] or "''", sql)


@functools.lru_cache(maxsize=256)
def may_last(sql: str) -> bool:
    """Whether it may set, or tell apart, something that belongs to a transaction or connection.

    A function's name counts even in a string, which some functions run as a query.
    """
    sql = _PLACEHOLDER.sub("", sql)
    return bool(_LASTING_NAMES.search(sql) or _LASTING_WORDS.search(_UPDATE_SET.sub("", code(sql))))


def is_ordinary(sql: str) -> bool:
    """Whether it is a statement that reads or writes rows, or one about a savepoint."""
    return bool(_ORDINARY.match(sql))


def selects(sql: str) -> int:
    """How many queries it may hold."""
    return len(_SELECT.findall(sql))


def may_write(sql: str) -> bool:
    """Whether it may change rows, or put the checks of constraints off."""
    words = code(sql)
    return bool(_WRITING.search(sql if _RUNS_STRINGS.search(words) else words))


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
