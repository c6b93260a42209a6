"""What the app's tables hold now: the names of changed rows, and the keys of unique values.

A run records only the columns that it changes, so these are read when somebody looks.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from sqlalchemy import column, or_, select, table
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql import quoted_name

from corral.bulk.diff.reading import Diff
from corral.bulk.diff.writes import Identity, Write
from corral.db.rows.access import Rows
from corral.db.rows.catalog import Table
from corral.db.rows.values import search_form
from corral.engine import previewing
from corral.engine.transaction import Transaction
from corral.model.errors import CorralError
from corral.model.text import shorten
from corral.tasks.registry import Registry

T = TypeVar("T")

# Only these are shown. Any other unique column might hold a secret, such as a token.
_NAMES = (
    *(("name",), ("title",), ("display_name",), ("full_name",), ("first_name", "last_name")),
    *(("label",), ("subject",)),
)
_CODES = ("sku", "code", "number", "reference", "slug", "username", "email")
_MOST = 100


class Present:
    def __init__(self, registry: Registry, diff: Diff) -> None:
        self._registry, self._diff = registry, diff
        self.unread: set[str] = set()
        """The names of the tables that could not be read."""

    def names(self, writes: Iterable[Write]) -> dict[Identity, str]:
        """A row that is new or gone has its name from what was recorded."""
        by_table, found = defaultdict(list), {}
        for write in writes:
            by_table[write.table_id].append(write)
        for table_id, its in by_table.items():
            keys = [tuple(each.key) for each in its if each.old and each.new]
            now = self._read(table_id, functools.partial(_naming_values, keys)) if keys else None
            for write in its:
                values = (now or {}).get(tuple(map(search_form, write.key)), {})
                found[write.identity] = _name(values | (write.old or write.new or {}), write)
        return found

    def having(self, text: str, table_ids: Sequence[str]) -> list[tuple[str, Sequence[Any]]]:
        """The table's id and the key of the rows that have `text` in a unique column."""
        look = functools.partial(_keys_having, text)
        return [(each, key) for each in table_ids for key in self._read(each, look) or ()]

    def _read(self, table_id: str, look: Callable[[Rows, Table], T]) -> T | None:
        """Under row security, it reads as the run did, with the app's hooks and carried values."""
        db, run = self._diff.db, self._diff.run
        with self._diff.catalog() as catalog:
            shape = catalog.get(table_id)
        if shape is None:
            return None

        def as_the_run(transaction: Transaction, *_: object) -> T:
            return look(db.rows(transaction.own), shape)

        with contextlib.suppress(DBAPIError, CorralError):
            if shape.has_policies:
                return previewing.look_as(self._registry, db, run, as_the_run)
            with db.read() as connection:
                return look(db.rows(connection), shape)
        self.unread.add(shape.name)
        return None


def _naming_columns(names: Iterable[str], key: Sequence[str]) -> list[list[str]]:
    """The columns of a row's name, and that of its code."""
    known = {name.lower(): name for name in names if name not in key}
    parts = next((each for each in _NAMES if known.keys() >= set(each)), ())
    code = [known[each] for each in _CODES if each in known][:1]
    return [[known[each] for each in parts], code]


def _name(values: Mapping[str, Any], write: Write) -> str:
    parts = (
        " ".join(str(values[name]) for name in names if values[name] is not None)
        for names in _naming_columns(values, write.key_names)
    )
    return " · ".join(shorten(each, 80) for each in parts if each)


def _clause(shape: Table) -> Any:
    columns: list[Any] = [column(quoted_name(each, True)) for each in shape.columns]
    return table(quoted_name(shape.bare_name, True), *columns, schema=shape.schema)


def _listed(rows: Rows, shape: Table, clause: Any, names: Iterable[str]) -> Any:
    return select(*(rows.listed(clause.c[each], shape.columns[each]).label(None) for each in names))


def _naming_values(
    keys: list[tuple[Any, ...]], rows: Rows, shape: Table
) -> dict[tuple[str, ...], dict[str, Any]]:
    names = [name for each in _naming_columns(shape.columns, shape.key) for name in each]
    if not names:
        return {}
    clause, width = _clause(shape), len(shape.key)
    is_one = rows.one_of(shape, [clause.c[each] for each in shape.key], keys)
    found = rows.connection.execute(
        _listed(rows, shape, clause, [*shape.key, *names]).where(is_one)
    )
    return {
        tuple(map(search_form, row[:width])): dict(zip(names, row[width:], strict=True))
        for row in found
    }


def _keys_having(text: str, rows: Rows, shape: Table) -> list[tuple[Any, ...]]:
    clause = _clause(shape)
    spellings = itertools.product(shape.identifying, {text, text.upper(), text.lower()})
    tests = [rows.spelled_as(clause.c[n], shape.columns[n], each) for n, each in spellings]
    if not (tests and shape.key):
        return []
    query = _listed(rows, shape, clause, shape.key).where(or_(*tests)).limit(_MOST)
    return list(map(tuple, rows.connection.execute(query)))
