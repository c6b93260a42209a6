"""Rows as PostgreSQL's own text for each value, which is exact for every type.

They travel as one JSON document in each direction, so that a driver converts nothing, and ten
thousand rows cost one round trip.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import Connection

from corral.db.postgres.rows.catalog import TEXT, run
from corral.db.rows.catalog import ForeignKey, Table, quoted
from corral.db.rows.writes import Row

VERSION = "ctid"
"""A system column that changes with each write to a row."""

ELEMENTS = f"jsonb_array_elements(CAST({TEXT} AS jsonb)) AS given"
"""A FROM item with a row for each element of a parameter made by `encoded`."""


def encoded(rows: Sequence[Row]) -> str:
    return to_json(rows).decode()


def decoded(document: str | None) -> list[Any]:
    rows: list[Any] = from_json(document or "[]", cache_strings=False)
    return rows


def image(alias: str, columns: Sequence[str]) -> str:
    return f"ARRAY[{', '.join(f'{alias}.{quoted(name)}::text' for name in columns)}]"


def names(alias: str, columns: Sequence[str]) -> str:
    return ", ".join(f"{alias}.{quoted(name)}" for name in columns)


def typed(table: Table, columns: Sequence[str]) -> list[str]:
    """Each of `columns` as it is read from a row of `ELEMENTS`."""
    types = (table.columns[name].type for name in columns)
    return [f"CAST(given.value ->> {at} AS {each})" for at, each in enumerate(types)]


def having_keys(table: Table, alias: str, keys: Sequence[Row]) -> tuple[str, str]:
    """A condition and its one parameter. `keys` may be whole rows."""
    if table.has_integer_key:
        array = "{" + ",".join([str(key[0]) for key in keys]) + "}"
        return f"{names(alias, table.key)} = ANY (CAST({TEXT} AS int8[]))", array
    given = f"SELECT {', '.join(typed(table, table.key))} FROM {ELEMENTS}"
    width = len(table.key)
    return f"({names(alias, table.key)}) IN ({given})", encoded([key[:width] for key in keys])


def fetch(connection: Connection, query: str, *values: str) -> list[Any]:
    """The one column of `query`, for all its rows."""
    whole = f"SELECT json_agg(image)::text FROM ({query}) AS found(image)"
    return decoded(run(connection, whole, *values).scalar())


def read(
    connection: Connection, table: Table, columns: Sequence[str], keys: Sequence[Row], lock: bool
) -> list[Any]:
    condition, value = having_keys(table, "t", keys)
    query = f"SELECT {image('t', columns)} FROM {table.id} AS t WHERE {condition}"
    return fetch(connection, query + " FOR UPDATE" * lock, value)


def joined(foreign_key: ForeignKey) -> str:
    """The FROM clause of children `c` with their parents `p`."""
    return (
        f"{foreign_key.child} AS c JOIN {foreign_key.parent} AS p "
        f"ON ({names('c', foreign_key.columns)}) = ({names('p', foreign_key.referenced)})"
    )
