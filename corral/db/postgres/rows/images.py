"""Rows as PostgreSQL's own text for each value, which is exact for every type.

They travel as one JSON document in each direction, so that a driver converts nothing, and ten
thousand rows cost one round trip.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pydantic_core import from_json, to_json
from sqlalchemy import Connection

from corral.db.postgres.rows.catalog import TEXT, run
from corral.db.rows.catalog import ForeignKey, Table, quoted
from corral.db.rows.writes import Columns, Row

VERSION = "ctid"
"""A system column that changes with each write to a row."""

ELEMENTS = f"jsonb_array_elements(CAST({TEXT} AS jsonb)) AS given"
"""A FROM item with a row for each element of a parameter made by `encoded`."""


def encoded(rows: Sequence[Row]) -> str:
    return to_json(list(rows)).decode()


def decoded(document: str) -> Columns:
    return Columns(from_json(document, cache_strings=False))


def document(values: Iterable[str]) -> str:
    """An aggregate that gives `values` for all the query's rows, in the form for `decoded`."""
    return f"to_json(ARRAY[{', '.join(f'array_agg({each}::text)' for each in values)}])::text"


def each_name(alias: str, columns: Sequence[str]) -> list[str]:
    return [f"{alias}.{quoted(name)}" for name in columns]


def names(alias: str, columns: Sequence[str]) -> str:
    return ", ".join(each_name(alias, columns))


def typed(table: Table, columns: Sequence[str]) -> list[str]:
    """Each of `columns` as it is read from a row of `ELEMENTS`."""
    types = (table.columns[name].type for name in columns)
    return [f"CAST(given.value ->> {at} AS {each})" for at, each in enumerate(types)]


def having_keys(table: Table, alias: str, keys: Sequence[Row]) -> tuple[str, str]:
    """A condition and its one parameter. `keys` may be whole rows."""
    if table.has_integer_key:
        array = "{" + ",".join(map(str, Columns.of(keys).lists[0])) + "}"
        return f"{names(alias, table.key)} = ANY (CAST({TEXT} AS int8[]))", array
    given = f"SELECT {', '.join(typed(table, table.key))} FROM {ELEMENTS}"
    width = len(table.key)
    return f"({names(alias, table.key)}) IN ({given})", encoded(
        Columns(Columns.of(keys).lists[:width])
    )


def fetch(connection: Connection, values: Sequence[str], rest: str, *given: str) -> Columns:
    """The text of `values` in the rows of a query, of which `rest` is all from FROM on."""
    places = [f"c{at}" for at in range(len(values))]
    query = f"(SELECT {', '.join(values)} {rest}) AS found({', '.join(places)})"
    return decoded(run(connection, f"SELECT {document(places)} FROM {query}", *given).scalar())


def read(
    connection: Connection, table: Table, columns: Sequence[str], keys: Sequence[Row], lock: bool
) -> Columns:
    condition, value = having_keys(table, "t", keys)
    rest = f"FROM {table.id} AS t WHERE {condition}{' FOR UPDATE' * lock}"
    return fetch(connection, each_name("t", columns), rest, value)


def joined(foreign_key: ForeignKey) -> str:
    """The FROM clause of children `c` with their parents `p`."""
    return (
        f"{foreign_key.child} AS c JOIN {foreign_key.parent} AS p "
        f"ON ({names('c', foreign_key.columns)}) = ({names('p', foreign_key.referenced)})"
    )
