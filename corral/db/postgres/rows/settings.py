"""Pins, for one query, the session settings on which the text of a value depends."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

from sqlalchemy import Connection

from corral.db.postgres.rows.catalog import TEXT, run

SPELLED_ONE_WAY = frozenset(
    {
        *("smallint", "integer", "bigint", "numeric", "boolean", "uuid", "json", "jsonb"),
        *("text", "character varying", "tid", "oid"),
    }
)
"""Types whose cast to text is exact, and the same in every session."""

# NULL resets a setting to the database's own. lc_monetary needs that, as it scales the numbers.
_OUTPUT = {
    "DateStyle": "'ISO'",
    "IntervalStyle": "'postgres'",
    "extra_float_digits": "'1'",
    "bytea_output": "'hex'",
    "lc_monetary": "NULL",
}
# Any session reads the rest of that output correctly, so the app's triggers keep their settings.
_INPUT = {"lc_monetary": "NULL", "array_nulls": "'on'", "xmloption": "'content'"}
_READ_ONE_WAY = SPELLED_ONE_WAY | {
    *("date", "timestamp with time zone", "timestamp without time zone", "interval"),
    *("bytea", "real", "double precision", "bpchar"),
}


def _switch(wanted: Mapping[str, str]) -> str:
    """An expression that sets `wanted`. It gives each name, its former value and its new one."""
    each = (
        f"'{n}', current_setting('{n}'), set_config('{n}', {v}, true)" for n, v in wanted.items()
    )
    return f"ARRAY[{', '.join(each)}]"


TO_OUTPUT = _switch(_OUTPUT | _INPUT)
"""For a query that must switch part-way. `switch_back` takes this expression's value."""
_TO_INPUT = _switch(_INPUT)


def switch_back(connection: Connection, switched: Sequence[str]) -> None:
    found = zip(switched[::3], switched[1::3], switched[2::3], strict=True)
    if former := {name: before for name, before, now in found if before != now}:
        calls = (f"set_config('{name}', {TEXT}, true)" for name in former)
        run(connection, f"SELECT {', '.join(calls)}", *former.values())


def for_output(
    connection: Connection, types: Iterable[str]
) -> contextlib.AbstractContextManager[None]:
    """For a query that gives values of `types` as text. It may read such text too."""
    return _fixed(connection, None if SPELLED_ONE_WAY.issuperset(types) else TO_OUTPUT)


def for_input(
    connection: Connection, types: Iterable[str]
) -> contextlib.AbstractContextManager[None]:
    """For a statement that reads values of `types` from their text."""
    return _fixed(connection, None if _READ_ONE_WAY.issuperset(types) else _TO_INPUT)


@contextlib.contextmanager
def _fixed(connection: Connection, switch: str | None) -> Iterator[None]:
    """If the block's SQL fails, the rollback that must follow restores the settings."""
    switched = run(connection, f"SELECT {switch}").scalar_one() if switch else ()
    yield
    switch_back(connection, switched)
