"""Fixes, for one query, the session's settings on which the text of a value depends."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping

from sqlalchemy import Connection

from corral.db.postgres.rows.catalog import TEXT, run

SPELLED_ONE_WAY = frozenset(
    {
        *("smallint", "integer", "bigint", "numeric", "boolean", "uuid", "json", "jsonb"),
        *("text", "character varying", "tid", "oid"),
    }
)
"""Types whose cast to text is exact, and the same in every session."""

# NULL stands for the database's own setting, since that of money also says what the numbers mean.
_OUTPUT = {
    "DateStyle": "'ISO'",
    "IntervalStyle": "'postgres'",
    "extra_float_digits": "'1'",
    "bytea_output": "'hex'",
    "lc_monetary": "NULL",
}
# Any session reads the rest of that output rightly, so the app's triggers keep their settings.
_INPUT = {"lc_monetary": "NULL", "array_nulls": "'on'", "xmloption": "'content'"}
_READ_ONE_WAY = SPELLED_ONE_WAY | {
    *("date", "timestamp with time zone", "timestamp without time zone", "interval"),
    *("bytea", "real", "double precision", "bpchar"),
}


def for_output(
    connection: Connection, types: Iterable[str]
) -> contextlib.AbstractContextManager[None]:
    """For a query that gives values of `types` as text. It may read such text too."""
    is_needed = not SPELLED_ONE_WAY.issuperset(types)
    return _fixed(connection, _OUTPUT | _INPUT if is_needed else {})


def for_input(
    connection: Connection, types: Iterable[str]
) -> contextlib.AbstractContextManager[None]:
    """For a statement that reads values of `types` from their text."""
    return _fixed(connection, {} if _READ_ONE_WAY.issuperset(types) else _INPUT)


@contextlib.contextmanager
def _fixed(connection: Connection, wanted: Mapping[str, str]) -> Iterator[None]:
    """If the block's SQL fails, the rollback that must follow restores the settings."""
    former = {}
    if wanted:
        both = (f"current_setting('{n}'), set_config('{n}', {v}, true)" for n, v in wanted.items())
        found = run(connection, f"SELECT {', '.join(both)}").one()
        pairs = zip(wanted, found[::2], found[1::2], strict=True)
        former = {name: before for name, before, now in pairs if before != now}
    yield
    if former:
        calls = (f"set_config('{name}', {TEXT}, true)" for name in former)
        run(connection, f"SELECT {', '.join(calls)}", *former.values())
