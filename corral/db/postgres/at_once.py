"""Corral's own statements that read or write many rows in one round trip. The rows go as JSON."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Select, Update

from corral.db.database import Database
from corral.db.link import Link
from corral.db.shortcuts.prepared import Query, literal, numbered
from corral.model.tables import Moment

# A kept plan must not be one that suits only a small table. A plain index scan also marks the dead
# entries at the front of a busy line, which a bitmap scan would read again and again. After a
# vacuum during a burst's transaction, every index looks empty, and it looks cheapest to sort all of
# the shallowest. With sorts off, one that is needed looks dear enough to compile, so JIT goes too.
_BY_INDEX = (
    "SET LOCAL enable_seqscan = off",
    "SET LOCAL enable_bitmapscan = off",
    "SET LOCAL enable_sort = off",
    "SET LOCAL jit = off",
    "SET LOCAL plan_cache_mode = force_generic_plan",
)


def first_row(
    db: Database, opening: Sequence[str], sql: str, names: Sequence[str], values: Mapping[str, Any]
) -> list[Any]:
    """Runs one statement as the transaction that `opening` begins."""
    given = [values[name] for name in names]
    return db.on_a_link(lambda link: link.ask(sql, given, (*opening, *_BY_INDEX)))


def rows(
    db: Database, opening: Sequence[str], statement: Update | Select[Any], values: Mapping[str, Any]
) -> list[Mapping[Any, Any]]:
    """As `first_row`, for all the rows that the statement gives."""
    sql, names = numbered(statement, () if isinstance(statement, Update) else None)
    sql = f"WITH found AS ({sql}) SELECT json_agg(found) FROM found"
    (found,) = first_row(db, opening, sql, names, values)
    moments = _moments(statement)
    for row in found or ():
        for name in moments:
            row[name] = row[name] and datetime.fromisoformat(row[name]).astimezone(UTC)
    return list(found or ())


@functools.lru_cache(maxsize=64)
def _moments(statement: Update | Select[Any]) -> list[str]:
    columns = statement.exported_columns.items()
    return [str(name) for name, each in columns if isinstance(each.type, Moment)]


def update_each(
    link: Link, update: Update, key: Sequence[str], given: Sequence[Mapping[str, Any]]
) -> int:
    """The values are in its text, so that it is planned for the size that the table has now."""
    table: Any = update.table
    dialect, unique = link.own.dialect, key[0]
    types = (
        f"{name} {table.c[name.removeprefix('its_')].type.compile(dialect)}" for name in given[0]
    )
    assigned = (f"{name} = given.{name}" for name in given[0] if not name.startswith("its_"))
    matched = (f"its.{name} = given.its_{name}" for name in key)
    content = literal(json.dumps(given, default=datetime.isoformat))
    listed = ", ".join(literal(row[f"its_{unique}"]) for row in given)
    sql = f"""
        WITH hit AS (
            UPDATE {table.fullname} AS its SET {", ".join(assigned)}
            FROM pg_catalog.json_to_recordset({content}) AS given({", ".join(types)})
            WHERE its.{unique} IN ({listed}) AND {" AND ".join(matched)} RETURNING 1)
        SELECT count(*) FROM hit"""
    return int(link.send(Query(sql))[0])
