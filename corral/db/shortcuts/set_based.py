"""Sends a flush's many one-row INSERTs, UPDATEs or DELETEs to PostgreSQL as one statement.

It works below SQLAlchemy, on the finished SQL and its converted values, so ORM events, defaults
and custom types never notice. Wherever the database could tell the difference, it declines.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from corral.db.sql_text import folded

FEWEST_ROWS = 16

_NAME = r'(?:\w+|"[^"%]+")'
_TABLE = rf"{_NAME}(?:\.{_NAME})?"
_VALUE = r"%\((\w+)\)s(::[A-Z][A-Z ]*?(?:\(\d+(?:, \d+)?\))?)?(?=, |\)|$| AND | WHERE )"
_INSERT = re.compile(rf"(INSERT INTO ({_TABLE}) \({_NAME}(?:, {_NAME})*\)) VALUES \((.+)\)")
_ITEM = re.compile(rf"(?:{_VALUE}|(now\(\)|CURRENT_TIMESTAMP))(?:, |$)")
_CHANGE = re.compile(rf"(?:UPDATE ({_TABLE}) SET (.+)|DELETE FROM ({_TABLE})) WHERE (.+)")
_ASSIGNMENT = re.compile(rf"({_NAME})=(?:{_VALUE}|(now\(\)|CURRENT_TIMESTAMP))(?:, |$)")
_CONDITION = re.compile(rf"{_TABLE}\.({_NAME}) = {_VALUE}(?: AND |$)")
_SQL_TYPES = {
    bool: "bool",
    int: "int8",
    float: "float8",
    str: "text",
    Decimal: "numeric",
    UUID: "uuid",
    date: "date",
    datetime: "timestamp",
}

# For a table with no triggers, rules or other user code: its primary key, the columns whose update
# could depend on the rows' order, whether any foreign key refers to it, and whether its own does.
_CATALOG = """
    SELECT
      ARRAY(SELECT attname::text FROM pg_attribute JOIN pg_index ON indrelid = attrelid
            WHERE attrelid = c.oid AND indisprimary AND attnum = ANY (indkey)),
      ARRAY(SELECT attname::text FROM pg_attribute JOIN pg_index ON indrelid = attrelid
            WHERE attrelid = c.oid AND (indisunique OR indisexclusion)
              AND (attnum = ANY (indkey) OR indexprs IS NOT NULL OR indpred IS NOT NULL
                   OR EXISTS (SELECT FROM pg_attribute AS g
                              WHERE g.attrelid = c.oid AND g.attgenerated <> ''))),
      EXISTS (SELECT FROM pg_constraint WHERE confrelid = c.oid),
      EXISTS (SELECT FROM pg_constraint WHERE confrelid = c.oid AND conrelid = c.oid)
    FROM pg_class AS c
    WHERE oid = to_regclass(%s) AND relkind = 'r'
      AND NOT (relhasrules OR relrowsecurity OR relhassubclass)
      AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)
      AND NOT EXISTS (SELECT FROM pg_constraint AS k
                      JOIN pg_depend AS d ON classid = 'pg_constraint'::regclass AND objid = k.oid
                      WHERE conrelid = c.oid AND refclassid = 'pg_proc'::regclass)
      AND NOT EXISTS (SELECT FROM pg_attrdef AS a
                      JOIN pg_depend AS d ON classid = 'pg_attrdef'::regclass AND objid = a.oid
                      WHERE adrelid = c.oid AND refclassid = 'pg_proc'::regclass)
"""


@dataclass(frozen=True)
class _Shape:
    table: str
    assigned: frozenset[str]
    keys: Mapping[str, str]  # the parameter of each column in the WHERE; none in an INSERT
    casts: Mapping[str, str]  # of each parameter
    template: str


def execute(raw: Any, cursor: Any, sql: object, rows: Sequence[Mapping[str, Any]]) -> bool:
    """Does what `cursor.executemany` would, or nothing. True if it did."""
    if not (isinstance(sql, str) and isinstance(rows, list | tuple)) or len(rows) < FEWEST_ROWS:
        return False
    shape = _parse(sql)
    if shape is None or not _is_plain(raw, shape):
        return False
    columns = {name: [row[name] for row in rows] for name in shape.casts}
    types = [_sql_type(columns[name], cast) for name, cast in shape.casts.items()]
    keys = [columns[name] for name in shape.keys.values()]
    if None in types or (keys and len(set(zip(*keys, strict=True))) < len(rows)):
        return False
    statement = shape.template.replace("%ARRAYS", ", ".join(f"%s::{each}[]" for each in types))
    if keys and None not in keys[0] and type(keys[0][0]) is int:
        # Without the bounds, PostgreSQL scans all of a medium-sized table for each batch.
        statement += f' AND t."{next(iter(shape.keys))}" BETWEEN {min(keys[0])} AND {max(keys[0])}'
    # Never prepared: a plan kept from a small table would scan it whole once it has grown.
    cursor.execute(statement, [array(values) for values in columns.values()], prepare=False)
    return True


def _is_plain(raw: Any, shape: _Shape) -> bool:
    """It asks each time, since a migration may have added a trigger a moment ago."""
    if (facts := raw.execute(_CATALOG, [shape.table]).fetchone()) is None:
        return False
    primary_key, ordered, referenced, refers_to_itself = facts
    if not shape.keys:
        return not refers_to_itself
    if set(primary_key) != set(shape.keys):
        return False
    return shape.assigned.isdisjoint(ordered) if shape.assigned else not referenced


@functools.lru_cache(maxsize=256)
def _parse(sql: str) -> _Shape | None:
    casts = dict(re.findall(_VALUE, sql))
    if len(casts) != sql.count("%("):
        return None
    value = {name: f"v.c{place}{cast}" for place, (name, cast) in enumerate(casts.items())}
    source = f"unnest(%ARRAYS) AS v({', '.join(f'c{place}' for place in range(len(casts)))})"
    if (insert := _INSERT.fullmatch(sql)) and casts and not _ITEM.sub("", insert[3]):
        items = ", ".join(value.get(name, fixed) for name, _, fixed in _ITEM.findall(insert[3]))
        return _Shape(
            insert[2], frozenset(), {}, casts, f"{insert[1]} SELECT {items} FROM {source}"
        )
    if not (statement := _CHANGE.fullmatch(sql)):
        return None
    updated, assignments, deleted, conditions = statement.groups(default="")
    if _ASSIGNMENT.sub("", assignments) or _CONDITION.sub("", conditions):
        return None
    sets, wheres = _ASSIGNMENT.findall(assignments), _CONDITION.findall(conditions)
    changes = ", ".join(f"{column} = {value.get(name, fixed)}" for column, name, _, fixed in sets)
    head = (
        f"UPDATE {updated} AS t SET {changes} FROM"
        if updated
        else f"DELETE FROM {deleted} AS t USING"
    )
    match = " AND ".join(f"t.{column} = {value[name]}" for column, name, _ in wheres)
    return _Shape(
        table=updated or deleted,
        assigned=frozenset(folded(column) for column, *_ in sets),
        keys={folded(column): name for column, name, _ in wheres},
        casts=casts,
        template=f"{head} {source} WHERE {match}",
    )


def _sql_type(values: list[Any], cast: str) -> str | None:
    """The type that psycopg would give each of `values` alone, if they agree on one."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds and cast:
        return "text"
    if len(kinds) != 1 or (kind := kinds.pop()) not in _SQL_TYPES:
        return None
    if kind is str and not (cast and "\x00" not in "".join(filter(None, values))):
        return None  # with no cast, text takes the column's type, which may be an enum
    if kind is int and not all(-(2**63) <= each < 2**63 for each in filter(None, values)):
        return None
    if kind is datetime:
        aware = {each.tzinfo is not None for each in values if each is not None}
        return None if len(aware) > 1 else "timestamptz" if aware.pop() else "timestamp"
    return _SQL_TYPES[kind]


def array(values: Sequence[Any]) -> str:
    """An array literal of plain values of one type: several times faster than psycopg's lists."""
    if None not in values and type(values[0]) is not str and type(values[0]) is not datetime:
        return "{" + ",".join(map(str, values)) + "}"
    if None not in values and type(values[0]) is str and not re.search(r'["\\]', "".join(values)):
        return '{"' + '","'.join(values) + '"}'
    quoted = (
        "NULL" if each is None else '"' + str(each).replace("\\", "\\\\").replace('"', '\\"') + '"'
        for each in values
    )
    return "{" + ",".join(quoted) + "}"
