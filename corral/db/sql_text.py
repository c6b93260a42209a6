"""The one reader of SQL text. It tells code from strings, quoted names and comments.

It does not parse, so its answers are cautious: "may" means that the text does not rule it out.
Questions about one database's own statements are in `statement_text.py` of that database's folder.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

Syntax = re.Pattern[str]
"""A database's rules for quoting. Each group of the pattern is named after a kind of token."""
Token = tuple[str, str]
"""A kind and its text. The kinds are code, string, name, comment and unclosed."""

QUOTED_NAME = r'"(?:[^"]|"")+"'
DOLLAR_TAG = r"\$(?:[^\W\d]\w*+)?\$"
_PLAIN_STRING = r"(?:'[^']*+')++"
_ESCAPING_STRING = r"'(?:[^'\\]|\\.|''|'[^\S\n]*+\n\s*+')*+'"  # It may go on in the next line.


def _postgres(string: str) -> Syntax:
    return re.compile(
        rf"""(?P<string>(?<![\w$])[eE]{_ESCAPING_STRING}|{string})|(?P<name>(?:"[^"]*+")++)"""
        rf"|(?P<comment>--[^\n\r]*+)|(?P<nesting>/\*)|(?<![\w$])(?P<tag>{DOLLAR_TAG})"
        r"""|(?P<unclosed>['"])""",
        re.DOTALL,
    )


POSTGRES = _postgres(_PLAIN_STRING)
POSTGRES_ESCAPING = _postgres(_ESCAPING_STRING)
"""With `standard_conforming_strings = off`, a backslash escapes a quote in any string."""
SQLITE = re.compile(
    rf"""(?P<string>{_PLAIN_STRING})|(?P<name>(?:"[^"]*+")++|(?:`[^`]*+`)++|\[[^\]]*+\])"""
    r"""|(?P<comment>--[^\n]*+|/\*.*?\*/)|(?P<unclosed>['"`]|/\*.*)""",
    re.DOTALL,
)

_COMMENT_MARK = re.compile(r"/\*|\*/")
_PARENTHESIS = re.compile(r"[()]")
_OPENERS = {")": "(", "]": "["}
_NAME = rf"(?:\w+|{QUOTED_NAME})"
_PLACEHOLDER = re.compile(r"%\(\w+\)s")
_WORD = re.compile(r"[^\W\d][\w$]*")
_QUOTED = re.compile(rf"(?=({QUOTED_NAME}|`[^`]+`|\[[^\]]+\]))")
_CALL = re.compile(rf"({_NAME})\s*\(")
_UPDATE_SET = re.compile(
    rf"(?i)\bupdate\s+(?:(?:only\s+)?{_NAME}(?:\.{_NAME})?\s+(?:(?:as\s+)?{_NAME}\s+)?)?set\b"
)
_LASTING_WORDS = re.compile(
    r"(?i)\b(?:set|reset|pragma|attach|create|alter|drop|discard|into\s+temp\w*|execute|prepare"
    r"|listen|(?:ref)?cursor|truncate|refresh)\b"
)
_LASTING_NAMES = re.compile(
    r"(?i)\b(?:set_config|pg_settings|setseed|xmin|cmin|txid_\w+|pg_\w*xact_id\w*|pg_stat_xact\w+"
    r"|pg_(?:try_)?advisory_lock\w*|total_changes)\b"
)
_ORDINARY = re.compile(
    r"(?i)[\s(]*+"
    r"(?:select|insert|update|delete|merge|replace|with|values|savepoint|release|rollback)\b"
)
_SAVEPOINT = re.compile(
    r'(?i)\s*(savepoint|release|rollback\s+(?:\w+\s+)??to)\b\s*(?:savepoint\s+)?"?([^\s";]+)'
)
_WRITING = re.compile(r"(?i)\b(?:insert|update|delete|merge|replace|defer\w*|constraints)\b")
_SETTING = re.compile(r"(?i)(?<=current_setting\()'[\w.]+'")
_CATCHING = re.compile(r"(?i)\bexception\s+when\b")
_REPLACING = re.compile(r"(?i)\bor\s+replace\b|\breplace\s+into\b")
_RUNS_STRINGS = re.compile(r"(?i)\b(?:execute|do)\b")
_SELECT = re.compile(r"(?i)\bselect\b")
_WRITE = re.compile(rf"(INSERT|UPDATE|DELETE) (?:INTO |FROM )?(?:{_NAME}\.)?({_NAME}) ")
_ASSIGNED = re.compile(rf"({_NAME})=")
_MANY_VALUES = re.compile(r"\) SELECT (?=p0\b)")  # how SQLAlchemy inserts rows in a known order


class Malformed(ValueError):
    """Its message completes a sentence whose subject is the SQL."""


class Code(NamedTuple):
    """SQL whose comments and strings are blanked out. Everything else keeps its position."""

    bare: str
    """Quoted names are blanked too."""
    with_names: str


@dataclass(frozen=True)
class Write:
    """An INSERT, UPDATE or DELETE without subqueries, in the form in which a flush sends it."""

    verb: str
    table: str
    assigned: frozenset[str]
    calls: frozenset[str]


def tokens(sql: str, syntax: Syntax = POSTGRES) -> Iterator[Token]:
    """Joined, they give `sql` again. A quote or comment that never ends is of kind unclosed."""
    at = 0
    while found := syntax.search(sql, at):
        yield "code", sql[at : found.start()]
        kind, at = found.lastgroup or "", found.end()
        if kind == "tag":
            end = sql.find(found[0], at)
            kind, at = ("string", end + len(found[0])) if end >= 0 else ("unclosed", len(sql))
        elif kind == "nesting":
            depth = 1
            while depth and (mark := _COMMENT_MARK.search(sql, at)):
                depth, at = depth + (1 if mark[0] == "/*" else -1), mark.end()
            kind, at = ("unclosed", len(sql)) if depth else ("comment", at)
        yield kind, sql[found.start() : at]
    yield "code", sql[at:]


def code(sql: str, syntax: Syntax = POSTGRES) -> Code:
    bare, with_names = [], []
    for kind, text in tokens(sql, syntax):
        if kind == "string":
            text = f"'{' ' * (len(text) - 2)}'"
        elif kind == "comment":
            text = " " * len(text)
        bare.append(f'"{"_" * (len(text) - 2)}"' if kind == "name" else text)
        with_names.append(text)
    return Code("".join(bare), "".join(with_names))


def readings(sql: str) -> list[Code]:
    """Its code under each value of `standard_conforming_strings`, which any statement may change.

    The server would refuse a reading that leaves a quote open, so the second is dropped then.
    """
    if "\\'" in sql and all(kind != "unclosed" for kind, _ in tokens(sql, POSTGRES_ESCAPING)):
        return list(dict.fromkeys([code(sql), code(sql, POSTGRES_ESCAPING)]))
    return [code(sql)]


def without_comments(sql: str, syntax: Syntax = POSTGRES) -> str:
    if "--" not in sql and "/*" not in sql:
        return sql
    return "".join(" " if kind == "comment" else text for kind, text in tokens(sql, syntax))


def split(some: Iterable[Token]) -> list[str]:
    """The parts between the commas that stand outside all brackets, without their comments."""
    parts, opened = [""], []
    for kind, text in some:
        if kind == "unclosed" or (kind == "code" and "`" in text):
            raise Malformed("leaves a quote or a comment open")
        for piece in text if kind == "code" else [" " if kind == "comment" else text]:
            if piece == ";":
                raise Malformed("holds a semicolon, and so a second statement")
            if piece in ("(", "["):
                opened.append(piece)
            elif piece in _OPENERS and (not opened or opened.pop() != _OPENERS[piece]):
                raise Malformed("closes parentheses that it did not open")
            if piece == "," and not opened:
                parts.append("")
            else:
                parts[-1] += piece
    if opened:
        raise Malformed("leaves parentheses open")
    return parts


def end_of_parentheses(bare: str, inside: int) -> int:
    """The position after the `)` that closes those around `inside`, or else `inside` itself."""
    depth = 1
    for found in _PARENTHESIS.finditer(bare, inside):
        if not (depth := depth + (1 if found[0] == "(" else -1)):
            return found.end()
    return inside


def unquoted(name: str) -> str:
    quote = name[0]
    if quote in "\"`'":
        return name[1:-1].replace(2 * quote, quote)
    return name[1:-1] if quote == "[" else name


def folded(name: str) -> str:
    """The name as PostgreSQL's catalog has it: in lower case, unless it is quoted."""
    return unquoted(name) if name.startswith('"') else name.lower()


@functools.lru_cache(maxsize=256)
def names(sql: str) -> frozenset[str]:
    """Every word that may name something, in strings too, as it is written and in lower case."""
    sql = _PLACEHOLDER.sub("", sql)
    words = _WORD.findall(sql)
    return frozenset([*words, *map(str.lower, words), *map(unquoted, _QUOTED.findall(sql))])


@functools.lru_cache(maxsize=256)
def calls(sql: str) -> frozenset[str]:
    """The names that may be those of functions."""
    return frozenset(map(folded, _CALL.findall(sql)))


@functools.lru_cache(maxsize=256)
def may_last(sql: str) -> bool:
    """Whether it may set or read state of the transaction or connection, such as a setting.

    A function's name counts even in a string, because some functions run a string as a query.
    """
    sql = _PLACEHOLDER.sub("", sql)
    words = " ; ".join(_UPDATE_SET.sub("", each.bare) for each in readings(sql))
    return bool(_LASTING_NAMES.search(sql) or _LASTING_WORDS.search(words))


@functools.lru_cache(maxsize=256)
def may_write(sql: str) -> bool:
    """Whether it may change rows, or when constraints are checked."""
    words = " ; ".join(each.bare for each in readings(sql))
    return bool(_WRITING.search(sql if _RUNS_STRINGS.search(words) else words))


@functools.lru_cache(maxsize=256)
def may_replace(sql: str) -> bool:
    """Whether it may delete rows by SQLite's REPLACE, for which no trigger fires."""
    return bool(_REPLACING.search(without_comments(sql, SQLITE)))


def may_catch(sql: str) -> bool:
    """Whether the body of a function may catch an error."""
    return any(_CATCHING.search(each.bare) for each in readings(sql))


def without_columns_or_settings(sql: str, tables: Iterable[str]) -> str:
    """`sql` without placeholders, names of settings, and columns that one of `tables` qualifies."""
    sql = _SETTING.sub("", _PLACEHOLDER.sub("", sql))
    for table in tables:
        sql = re.sub(rf'(?i)(?<![\w$])"?{_spelled(table)}"?\.{_NAME}(?: AS {_NAME})?', "", sql)
    return sql


def _spelled(name: str) -> str:
    return re.escape(name).replace('"', '""').replace("%", "%+")


def mentions(sql: str, table: str) -> int:
    """How often it may read or write `table`. A name before a dot only qualifies a column."""
    return len(re.findall(rf'(?i)(?<![\w$]){_spelled(table)}(?![\w$]|"?\.)', sql))


def is_ordinary(sql: str) -> bool:
    """Whether it is a statement that reads or writes rows, or one about a savepoint."""
    return all(_ORDINARY.match(without_comments(sql, each)) for each in (POSTGRES, SQLITE))


@functools.lru_cache(maxsize=256)
def savepoint(sql: str) -> tuple[str, str]:
    """SAVEPOINT, RELEASE or ROLLBACK, and the savepoint's name. Both are empty for other SQL."""
    found = _SAVEPOINT.match(without_comments(sql))
    return (found[1].split()[0].upper(), found[2].lower()) if found else ("", "")


def selects(sql: str) -> int:
    """How many queries it may hold."""
    return len(_SELECT.findall(sql))


@functools.lru_cache(maxsize=256)
def write(sql: str) -> Write | None:
    head = _WRITE.match(sql)
    if head is None or _SELECT.search(_MANY_VALUES.sub("", sql, count=1)):
        return None
    rest = _PLACEHOLDER.sub("", sql[head.end() :])
    assigned = _ASSIGNED.findall(rest) if head[1] == "UPDATE" else []
    columns = frozenset(unquoted(each).lower() for each in assigned)
    return Write(head[1], folded(head[2]), columns, calls(rest))
