"""All that a world's tables hold at one moment, exactly as it is stored."""

import collections
from typing import NamedTuple

from tests.bulk.worlds import run_sql


class State(NamedTuple):
    rows: dict
    """For each row, by its table and key: its values by column. On SQLite, in the table's order."""
    logged: collections.Counter
    """The entries of the logs, without their ids."""
    counters: dict


def _tables(world):
    """Each table that stores rows, with the number of columns in its key, and all its columns."""
    for shape in world.shapes:
        for name in (shape.name, *shape.members):
            own = ["own"] * name.endswith(" kin")
            yield name, len(shape.key), [*shape.columns, *shape.extras, *own]
    yield world.twin, len(world.subject.key), world.subject.columns
    yield from ((name, 0, ["what"]) for name in world.logs)
    yield from ((name, 0, ["n"]) for name in world.tallies)


def reader(world):
    """PostgreSQL's function for `read`, which neither the caller's role nor settings affect."""
    selects = " UNION ALL ".join(
        f"""SELECT '{name}', ARRAY[{", ".join(f"ROW({each})::text" for each in columns)}]
            FROM ONLY "{name}" """
        for name, _, columns in _tables(world)
    )
    return f"""CREATE FUNCTION everything() RETURNS TABLE (name text, cells text[])
               LANGUAGE sql STABLE SECURITY DEFINER SET DateStyle = ISO SET TimeZone = UTC
               SET IntervalStyle = postgres SET bytea_output = hex SET extra_float_digits = 3
               AS $$ {selects} $$"""


def read(world, connection):
    found, state = collections.defaultdict(list), State({}, collections.Counter(), {})
    if world.on_postgres:
        for name, cells in run_sql(connection, "SELECT * FROM everything()"):
            found[name].append([cell[1:-1] or "NULL" for cell in cells])
    else:
        for name, _, columns in _tables(world):
            rows = run_sql(connection, f'SELECT {", ".join(columns)} FROM "{name}" NOT INDEXED')
            found[name] = [[repr(cell) for cell in row] for row in rows]
    for name, width, columns in _tables(world):
        for cells in found[name]:
            if width:
                state.rows[name, *cells[:width]] = dict(zip(columns, cells, strict=True))
            elif name in world.logs:
                state.logged[name, *cells] += 1
            else:
                state.counters[name] = cells
    return state


def without(rows, columns):
    return {
        key: {name: value for name, value in row.items() if name not in columns}
        for key, row in rows.items()
    }


def changes(before, after):
    """For each row that differs, its old and new values: None, all, or those that differ."""
    found = {}
    for key in before | after:
        old, new = before.get(key), after.get(key)
        if old and new:
            names = [name for name in old if old[name] != new[name]]
            old, new = ({name: row[name] for name in names} for row in (old, new))
        if old != new:
            found[key] = old, new
    return found


def assert_same(found, expected, claim):
    lines = [
        f"  {key}: {is_ or 'no row'}, and not {was or 'no row'}"
        for key, (was, is_) in changes(expected, found).items()
    ]
    if lines:
        raise AssertionError("\n".join([f"{claim}. Rows that differ: {len(lines)}.", *lines[:6]]))
