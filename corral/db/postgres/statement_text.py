"""What the text of one of the app's statements tells about it.

These readings only ever make Corral more careful. The server is what refuses a commit.
"""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import Any

_GAP = r"(?>\s+|--[^\n]*\n|/\*.*?\*/)*+"
_FLAGS = re.IGNORECASE | re.DOTALL
_ENDS = re.compile(
    r"(?:^|;)\s*+(ROLLBACK(?!\s+(?:WORK\s+|TRANSACTION\s+)?TO\b)|ABORT)\b|^\s*+(COMMIT|END)\b",
    _FLAGS,
)
_NOT_CODE = re.compile(
    r"""(?<![\w$])E'(?:[^'\\]|\\.|'')*+'|'[^']*+'|"[^"]*+"|--[^\n\r]*+"""
    r"|(?<![\w$])(?P<tag>\$(?:[^\W\d]\w*+)?\$)|(?P<comment>/\*)",
    _FLAGS,
)
_COMMENT_MARKS = re.compile(r"/\*|\*/")
_LASTS = re.compile(
    rf"(?:^|;){_GAP}(?:PREPARE|LISTEN|LOAD|DEALLOCATE|DISCARD)\b|\bSESSION\s+AUTHORIZATION\b",
    _FLAGS,
)
_MAY_SET = re.compile(
    r"\w\(|set_config|\bTEMP|^(?!\s*(?:SELECT|INSERT|UPDATE|DELETE|WITH)\b)", _FLAGS
)
_SWITCHES_ROLE = re.compile(r"\b(?:SET|LOCAL|SESSION)\s+ROLE\b|set_config", _FLAGS)
_DEALLOCATES = re.compile(r"\b(?:ROLLBACK|DROP|ALTER|DISCARD|DEALLOCATE)\b", _FLAGS)
_TABLE = r"(?:ONLY\s+)?[\w.\"]+(?:\s+(?:AS\s+)?(?!SET\b|WHERE\b)\w+)?"
_WRITES = re.compile(
    rf"\s*(?:UPDATE\s+(?P<table>{_TABLE})\s+SET\s.*?|DELETE\s+FROM\s+(?P<of>{_TABLE}))"
    r"\s+WHERE\s(?P<where>.*?)(?:\sRETURNING\s.*)?",
    _FLAGS,
)
_LOCKS = re.compile(r"\s*SELECT\b.*\bFOR\s+(?:NO\s+KEY\s+)?UPDATE\b[^;]*", _FLAGS)
_PLACEHOLDER = re.compile(r"\$(\d+)")
_LONGEST_REMEMBERED = 20_000


@dataclass(frozen=True)
class Reading:
    ends: str | None
    """The word with which it would end the transaction."""
    lasts: bool
    """It leaves something on the connection that a reset does not take back."""
    may_set: bool
    """It is more than plain reading and writing, so it might change a setting."""
    switches_role: bool
    deallocates: bool
    """psycopg may drop every prepared statement after it."""
    locking: str | None
    """A query that locks the rows that it writes."""


def read(sql: str) -> Reading:
    return _remembered(sql) if len(sql) < _LONGEST_REMEMBERED else _read(sql)


def _read(sql: str) -> Reading:
    ends, locking = _ENDS.search(_code(sql)), sql if _LOCKS.fullmatch(sql) else None
    if ";" not in sql and (write := _WRITES.fullmatch(sql)):
        table = write["table"] or write["of"]
        locking = f"SELECT 1 FROM {table} WHERE {write['where']} FOR NO KEY UPDATE"
    return Reading(
        ends=ends and (ends[1] or ends[2]).upper(),
        lasts=bool(_LASTS.search(sql)),
        may_set=bool(_MAY_SET.search(sql)),
        switches_role=bool(_SWITCHES_ROLE.search(sql)),
        deallocates=bool(_DEALLOCATES.search(sql)),
        locking=locking,
    )


_remembered = functools.lru_cache(maxsize=1024)(_read)


def _code(sql: str) -> str:
    """`sql` without its comments, texts and quoted names, in which any word is harmless."""
    kept, at = [], 0
    while found := _NOT_CODE.search(sql, at):
        kept.append(sql[at : found.start()])
        at = found.end()
        if tag := found["tag"]:
            at = end + len(tag) if (end := sql.find(tag, at)) >= 0 else len(sql)
        elif found["comment"]:
            depth = 1  # PostgreSQL's comments nest.
            while depth and (mark := _COMMENT_MARKS.search(sql, at)):
                depth, at = depth + (1 if mark[0] == "/*" else -1), mark.end()
    return " ".join([*kept, sql[at:]])


def with_used_parameters(sql: str, parameters: Any) -> tuple[str, Any]:
    """Drops the parameters that `sql` no longer names, which asyncpg would refuse."""
    if isinstance(parameters, dict):
        return sql, {name: value for name, value in parameters.items() if f"%({name})" in sql}
    used = sorted({int(each) for each in _PLACEHOLDER.findall(sql)})
    if not isinstance(parameters, tuple | list) or not used:
        return sql, parameters
    renumbered = _PLACEHOLDER.sub(lambda found: f"${used.index(int(found[1])) + 1}", sql)
    return renumbered, tuple(parameters[each - 1] for each in used)
