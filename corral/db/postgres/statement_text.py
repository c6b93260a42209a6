"""What the text of one of the app's statements tells about it.

These readings only ever make Corral more careful. The server is what refuses a commit.
"""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import Any

from corral.db import sql_text

_FLAGS = re.IGNORECASE | re.DOTALL
_ENDS = re.compile(
    r"(?:^|;)\s*+(ROLLBACK(?!\s+(?:WORK\s+|TRANSACTION\s+)?TO\b)|ABORT)\b|^\s*+(COMMIT|END)\b",
    _FLAGS,
)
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
    """The keyword, such as COMMIT, with which it would end the transaction."""
    deallocates: bool
    """psycopg may drop every prepared statement after it."""
    locking: str | None
    """A SELECT that locks the rows which it writes, for a retry after a conflict."""


def read(sql: str) -> Reading:
    return _remembered(sql) if len(sql) < _LONGEST_REMEMBERED else _read(sql)


def _read(sql: str) -> Reading:
    ends = next(filter(None, (_ENDS.search(each.bare) for each in sql_text.readings(sql))), None)
    locking = sql if _LOCKS.fullmatch(sql) else None
    if ";" not in sql and (write := _WRITES.fullmatch(sql)):
        table = write["table"] or write["of"]
        locking = f"SELECT 1 FROM {table} WHERE {write['where']} FOR NO KEY UPDATE"
    return Reading(
        ends=ends and (ends[1] or ends[2]).upper(),
        deallocates=bool(_DEALLOCATES.search(sql)),
        locking=locking,
    )


_remembered = functools.lru_cache(maxsize=1024)(_read)


def with_used_parameters(sql: str, parameters: Any) -> tuple[str, Any]:
    """Drops the parameters that `sql` no longer names, which asyncpg would refuse."""
    if isinstance(parameters, dict):
        return sql, {name: value for name, value in parameters.items() if f"%({name})" in sql}
    used = sorted({int(each) for each in _PLACEHOLDER.findall(sql)})
    if not isinstance(parameters, tuple | list) or not used:
        return sql, parameters
    renumbered = _PLACEHOLDER.sub(lambda found: f"${used.index(int(found[1])) + 1}", sql)
    return renumbered, tuple(parameters[each - 1] for each in used)
