"""Rows as PostgreSQL's own text for each value, which is exact for every type.

They travel as one JSON document in each direction, so that a driver converts nothing, and ten
thousand rows cost one round trip.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from pydantic_core import from_json, to_json
from sqlalchemy import Connection

from corral.db.postgres.rows import settings
from corral.db.postgres.rows.catalog import TEXT, PostgresCatalog, run
from corral.db.rows.catalog import ForeignKey, Table, qualified
from corral.db.rows.writes import Columns, Row, TooLarge
from corral.model import limits

VERSION = "ctid"
"""A system column that changes with each write to a row."""

PLACE = ("tableoid", VERSION)
"""The system columns that say where a row is, among tables that inherit from each other."""

_SYSTEM = {"tableoid": "oid", VERSION: "tid"}

ELEMENTS = f"jsonb_array_elements(CAST({TEXT} AS jsonb)) AS given"
"""A FROM item with a row for each element of a parameter made by `encoded`."""


def encoded(rows: Sequence[Row]) -> str:
    return to_json(list(rows)).decode()


def decoded(document: str | None) -> Columns:
    """Parses what `document` aggregated. None means that `bounded` found it too large."""
    if document is None:
        raise TooLarge
    return Columns(from_json(document, cache_strings=False), len(document))


def document(kinds: Sequence[str]) -> str:
    """An aggregate of the columns c0, c1 and so on, of the types `kinds`, for `decoded`."""
    texts = (_text(f"c{at}", kind) for at, kind in enumerate(kinds))
    return f"to_json(ARRAY[{', '.join(f'array_agg({each})' for each in texts)}])::text"


def _text(value: str, kind: str) -> str:
    """A cast may lose data, as bpchar's drops spaces. `concat` uses the type's output function."""
    if kind in settings.SPELLED_ONE_WAY:
        return f"{value}::text"
    return f"CASE WHEN num_nulls({value}) = 0 THEN concat({value}) END"


def bounded(most: int | None) -> str:
    """The column `document`, unless it has more than `most` bytes."""
    return f"CASE WHEN octet_length(document) <= {most} THEN document END" if most else "document"


def types(table: Table, columns: Sequence[str]) -> dict[str, str]:
    return {name: _SYSTEM.get(name) or table.columns[name].type for name in columns}


def only(table: Table) -> str:
    """The table in SQL, without the rows of those that inherit from it."""
    return f"ONLY {table.id}" if table.descendants else table.id


def typed(table: Table, columns: Sequence[str]) -> list[str]:
    """Each of `columns` as it is read from a row of `ELEMENTS`."""
    types = (table.columns[name].type for name in columns)
    return [f"CAST(given.value ->> {at} AS {each})" for at, each in enumerate(types)]


def having_keys(table: Table, alias: str, keys: Sequence[Row]) -> tuple[str, str]:
    """A condition that a row has one of `keys`, and its one parameter. `keys` may be whole rows."""
    if table.has_integer_key:
        array = "{" + ",".join(map(str, Columns.of(keys).lists[0])) + "}"
        return f"{qualified(alias, table.key)} = ANY (CAST({TEXT} AS int8[]))", array
    given = f"SELECT {', '.join(typed(table, table.key))} FROM {ELEMENTS}"
    value = encoded(Columns(Columns.of(keys).lists[: len(table.key)]))
    return f"({qualified(alias, table.key)}) IN ({given})", value


def fetch(
    connection: Connection, kinds: Iterable[str], query: str, given: str, most: int | None = None
) -> Columns:
    """The text of the rows of `query`, whose columns have the types `kinds`."""
    kinds = list(kinds)
    places = ", ".join(f"c{at}" for at in range(len(kinds)))
    whole = f"SELECT {document(kinds)} AS document FROM ({query}) AS found({places})"
    with settings.for_output(connection, kinds):
        found = run(connection, f"SELECT {bounded(most)} FROM ({whole}) AS whole", given).scalar()
    return decoded(found)


def read(
    connection: Connection,
    table: Table,
    columns: Sequence[str],
    keys: Sequence[Row],
    most: int | None,
    lock: bool = False,
) -> Columns:
    condition, value = having_keys(table, "t", keys)
    query = f"SELECT {qualified('t', columns)} FROM {only(table)} AS t WHERE {condition}"
    kinds = types(table, columns).values()
    return fetch(connection, kinds, query + " FOR UPDATE" * lock, value, most)


def placed(
    catalog: PostgresCatalog, places: Columns, versioned: bool
) -> list[tuple[Table, Columns]]:
    """Reads the whole rows at `places`, which are `PLACE` values, grouped by their tables."""
    by_table, parts = defaultdict(list), []
    for oid, place in places:
        by_table[oid].append(place)
    for oid, its in by_table.items():
        name = run(catalog.connection, f"SELECT CAST({TEXT} AS oid)::regclass::text", oid).scalar()
        if table := catalog.get(name):
            columns = [*table.stored, *[VERSION] * versioned]
            query = f"""SELECT {qualified("t", columns)} FROM ONLY {table.id} AS t
                WHERE ctid = ANY (ARRAY(SELECT json_array_elements_text({TEXT}::json)::tid))"""
            kinds = types(table, columns).values()
            rows = fetch(catalog.connection, kinds, query, encoded(its), limits.UNDO_BYTES)
            parts.append((table, rows))
    return parts


def children(
    catalog: PostgresCatalog,
    foreign_key: ForeignKey,
    parents: Sequence[Row],
    columns: Sequence[str],
    lock: bool,
) -> Columns:
    """The rows that refer to `parents`. The server stops as soon as it is past the size limits."""
    condition, value = having_keys(catalog[foreign_key.parent], "p", parents)
    kinds = list(types(catalog[foreign_key.child], columns).values())
    places = [f"c{at}" for at in range(len(columns))]
    size = " + ".join(f"octet_length(concat({each}))" for each in places)
    query = f"""
        SELECT {", ".join(places)} FROM (
          SELECT *, sum({size}) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS so_far
          FROM (SELECT {qualified("c", columns)} FROM {joined(catalog, foreign_key)}
                WHERE {condition}
                LIMIT {limits.UNDO_ROWS + 1}{" FOR UPDATE OF c" * lock}) AS c({", ".join(places)})
        ) AS sized WHERE coalesce(so_far, 0) <= {limits.UNDO_BYTES}"""
    return fetch(catalog.connection, kinds, query, value, limits.UNDO_BYTES)


def joined(catalog: PostgresCatalog, foreign_key: ForeignKey) -> str:
    """The FROM clause of children `c` with their parents `p`."""
    child, parent = (only(catalog[each]) for each in (foreign_key.child, foreign_key.parent))
    return f"{child} AS c JOIN {parent} AS p ON {foreign_key.join}"
