"""Finds the session state that some SQL may leave on a connection after its transaction.

PostgreSQL can't list a session's custom settings, so their names are taken from the SQL that sets
them. The result is only a suspicion: `traces.py` has the server compare the values.
"""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from corral.db import sql_text

_FLAGS = re.IGNORECASE | re.DOTALL
# In PL/pgSQL, a statement may also follow one of these words.
_START = r"(?:^|;|\b(?:BEGIN|THEN|ELSE|LOOP)\b)\s*+"
_SET = re.compile(
    rf"{_START}(?:RESET\s++|SET\s++(?P<local>LOCAL\s++)?(?:SESSION\s++)?)(?P<rest>[^;]{{0,200}})",
    _FLAGS,
)
_NAME = re.compile(r"(TIME\s+ZONE|XML\s+OPTION|[\w$.]++)(?!\")", _FLAGS)
_SPELLED = {
    "time zone": ["timezone"],
    "xml option": ["xmloption"],
    "schema": ["search_path"],
    "names": ["client_encoding"],
    "characteristics": [
        f"default_transaction_{each}" for each in ("isolation", "read_only", "deferrable")
    ],
    "constraints": [],
    "transaction": [],
    **{f"transaction_{each}": [] for each in ("isolation", "read_only", "deferrable")},
}
_SET_CONFIG = re.compile(r'\bset_config"?\s*\(', _FLAGS)
_FIRST_ARGUMENT = re.compile(
    r"\s*(?:'(?P<name>[\w$.]+)'|%\((?P<key>\w+)\)s|\$(?P<number>\d+))(?:::\w+)?\s*,"
)
_IS_LOCAL = re.compile(r",\s*true\s*\)$", _FLAGS)
_PERMANENT = re.compile(
    rf"{_START}(?:PREPARE|LISTEN|LOAD|DEALLOCATE|DISCARD)\s++(?!END\b|ELSE\b|WHEN\b)[\w'\"]"
    r"|\bSESSION[\s_]+AUTHORIZATION\b|\bsetseed\s*\(|\bSET\s+SEED\b",
    _FLAGS,
)
_UNNAMED = re.compile(
    r"\b(?:CREATE\s+(?:OR\s+REPLACE\s+)?|INTO\s+)(?:(?:GLOBAL|LOCAL)\s+)?TEMP(?:ORARY)?\s+"
    r"(?!FROM\b)(?![^;]*\bON\s+COMMIT\s+DROP\b)\S|\b(?:CREATE|INTO)\b[^;(]*\bpg_temp\."
    r"|\bpg_(?:try_)?advisory_lock|\bUPDATE\s+(?:pg_catalog\.)?pg_settings\b"
    # The catalog is read as it was before the transaction, which knows nothing of new code.
    r"|\bCREATE\s+(?:OR\s+REPLACE\s+)?(?:FUNCTION|PROCEDURE|TRIGGER)\b",
    _FLAGS,
)
_EXECUTE = re.compile(rf"(?:{_START}|\b(?:QUERY|IN|FOR)\s++)EXECUTE\s", _FLAGS)
_BUILDS = r"[\s(]*(?:format\s*\(\s*)?(?:E?'|\$\w*\$)\s*"
_BUILDS_PLAIN_SQL = re.compile(rf"{_BUILDS}(?:SELECT|INSERT|UPDATE|DELETE|MERGE|WITH)\b", _FLAGS)
_BUILDS_LOCAL_SET = re.compile(rf"{_BUILDS}SET\s+LOCAL\s[^;']*['$]", _FLAGS)
_RUNS_A_TEXT = re.compile(r"\b(?:query_to_xml\w*|ts_stat|ts_rewrite)\s*\(", _FLAGS)
_DO = re.compile(r"(?:^|;)\s*DO\s", _FLAGS)
_DOLLAR_TAG = re.compile(sql_text.DOLLAR_TAG)


class Harm(enum.IntEnum):
    """What may be left besides settings whose names are known, from least to worst."""

    NONE = 0
    UNREAD = 1
    """The text sets nothing, but it runs code that can't be read, such as an extension's."""
    UNNAMED = 2
    """A temporary table, a session-level lock, or a setting whose name is computed."""
    PERMANENT = 3
    """Something that resetting the connection does not remove."""


@dataclass(frozen=True)
class Leftovers:
    harm: Harm = Harm.NONE
    settings: frozenset[str] = frozenset()
    """The settings that it may change for the whole session."""
    local: frozenset[str] = frozenset()
    """Those that it sets until the transaction ends. `ANY` stands for a computed name."""
    parameters: frozenset[str | int] = frozenset()
    """The names or positions of the bound parameters that hold further settings' names."""

    def __or__(self, other: Leftovers) -> Leftovers:
        return Leftovers(
            max(self.harm, other.harm),
            self.settings | other.settings,
            self.local | other.local,
            self.parameters | other.parameters,
        )


NOTHING = Leftovers()
ANY = "*"


@functools.lru_cache(maxsize=256)
def of_statement(sql: str) -> tuple[Leftovers, frozenset[str]]:
    """What a statement may leave, and the names of the tables and functions that it may use."""
    readings = sql_text.readings(sql)
    found = [each for code in readings for each in _read(sql, code, has_parameters=True)]
    if any(_DO.search(code.bare) for code in readings):
        block = of_routine(_DOLLAR_TAG.sub(";", sql) if _DOLLAR_TAG.search(sql) else "RESET ALL")
        return _joined([block, *found]), sql_text.names(sql)
    named = (sql if _RUNS_A_TEXT.search(code.bare) else code.with_names for code in readings)
    # The view pg_settings has a rule that sets a value, which only an UPDATE fires.
    return _joined(found), sql_text.names(" ".join(named)) - {"pg_settings"}


@functools.lru_cache(maxsize=256)
def of_routine(body: str) -> Leftovers:
    """What the code of a function, trigger, policy or the like may leave."""
    return _joined(each for code in sql_text.readings(body) for each in _read(body, code))


def _joined(some: Iterable[Leftovers]) -> Leftovers:
    return functools.reduce(Leftovers.__or__, some, NOTHING)


def _read(sql: str, blanked: sql_text.Code, has_parameters: bool = False) -> Iterator[Leftovers]:
    code = blanked.bare
    runs_texts = bool(_RUNS_A_TEXT.search(code))
    for found in _EXECUTE.finditer(code):
        if _BUILDS_LOCAL_SET.match(sql, found.end()):
            yield _setting(None, is_local=True)
            continue
        runs_texts = True
        yield Leftovers(Harm.UNREAD if _BUILDS_PLAIN_SQL.match(sql, found.end()) else Harm.UNNAMED)
    if runs_texts:
        is_plain = not (_UNNAMED.search(sql) or _in_texts(sql, code))
        yield Leftovers(Harm.UNREAD if is_plain else Harm.UNNAMED)
    if _PERMANENT.search(code):
        yield Leftovers(Harm.PERMANENT)
    if _UNNAMED.search(code):
        yield Leftovers(Harm.UNNAMED)
    for found in _SET.finditer(code):
        name = _NAME.match(found["rest"])
        yield _setting(name and " ".join(name[1].lower().split()), bool(found["local"]))
    for found in _SET_CONFIG.finditer(blanked.with_names):
        first = _FIRST_ARGUMENT.match(sql, found.end())
        if first and not first["name"] and has_parameters:
            yield Leftovers(parameters=frozenset([first["key"] or int(first["number"]) - 1]))
        else:
            end = sql_text.end_of_parentheses(code, found.end())
            is_local = bool(_IS_LOCAL.search(code, found.end(), end))
            yield _setting(first["name"].lower() if first and first["name"] else None, is_local)


def _in_texts(sql: str, code: str) -> bool:
    """Whether one of its strings calls set_config."""
    return len(_SET_CONFIG.findall(sql)) > len(_SET_CONFIG.findall(code))


def _setting(name: str | None, is_local: bool) -> Leftovers:
    if name is None or name == "all":
        return Leftovers(local=frozenset([ANY])) if is_local else Leftovers(Harm.UNNAMED)
    names = frozenset(_SPELLED.get(name, [name]))
    return Leftovers(local=names) if is_local else Leftovers(settings=names)
