"""The app's rows, addressed by table and primary key, as statements and undo need them."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, CursorResult, Select, func, literal, null, tuple_
from sqlalchemy.types import NullType

from corral.db.rows.catalog import Catalog, Column, Table
from corral.db.rows.observing import Observer
from corral.db.rows.plans import Planner
from corral.db.rows.writes import Columns, Row
from corral.db.sql_text import Token

Key = tuple[Any, ...]
Wanted = Callable[[Table], bool]


def untyped(expression: ColumnElement[Any]) -> ColumnElement[Any]:
    """The raw value, which neither SQLAlchemy's type nor a driver's converter changes."""
    return func.coalesce(expression, null(), type_=NullType())


class Rows(ABC):
    HAS_DEFAULT_KEYWORD: bool
    """Whether an UPDATE can say `SET a = DEFAULT`."""
    UPSERTS_TWICE: bool
    """Whether one upsert may write the same row more than once."""
    planner: Planner
    observer: Observer

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.connection: Connection = catalog.connection

    # For statements.

    @abstractmethod
    def tokens(self, sql: str) -> Iterator[Token]:
        """Tokenizes a user's SQL, quoting names so that none can be taken for a string."""

    def listed(self, expression: ColumnElement[Any], column: Column) -> ColumnElement[Any]:
        """A value of `column` in the form that lists and samples store, and that `among` takes."""
        return untyped(expression)

    def misread(self, expression: ColumnElement[Any], column: Column) -> ColumnElement[Any] | None:
        """A condition that the `listed` form reads back as another value. None if it can't."""
        return None

    def identity(self, table: Table, columns: Sequence[Any]) -> list[ColumnElement[Any]]:
        """The key's `columns`, in a form that compares as the primary key itself does."""
        return list(columns)

    def assigned(self, expression: ColumnElement[Any], column: Column) -> ColumnElement[Any]:
        """The value that `column` would hold after being set to `expression`."""
        return untyped(expression)

    @abstractmethod
    def among(
        self, table: Table, columns: Sequence[ColumnElement[Any]], keys: Sequence[Key]
    ) -> ColumnElement[bool]:
        """A condition that the key's `columns` are one of `keys`, which must be sorted.

        It is valid only until the next call of any of this object's methods.
        """

    def one_of(
        self, table: Table, columns: Sequence[ColumnElement[Any]], keys: Sequence[Key]
    ) -> ColumnElement[bool]:
        """As `among`, for some hundreds of keys in any order, in a transaction that only reads."""
        return tuple_(*columns).in_([tuple_(*map(literal, key)) for key in keys])

    def spelled_as(
        self, expression: ColumnElement[Any], column: Column, text: str
    ) -> ColumnElement[bool]:
        """A condition that `column` has the value which a person has typed. No text is an error."""
        return expression.op("=", is_comparison=True)(literal(text))

    def overriding(self, query: Select[Any]) -> Select[Any]:
        """Marks the select of an INSERT, so that identity columns accept its values too."""
        return query

    def written(self, result: CursorResult[Any]) -> int:
        """How many rows the last statement wrote, not counting triggers and cascades."""
        return result.rowcount

    @abstractmethod
    def create_like(self, source: Table, name: str, schema: str | None = None) -> None:
        """Makes an empty table with the columns and the primary key of `source`."""

    # For dry runs and undo.

    @contextlib.contextmanager
    def savepoint(self, *, keep: bool = True) -> Iterator[None]:
        """An error rolls the block's writes back, and no counter then counts them."""
        send, discount, has_ended = self.connection.exec_driver_sql, self._discount(), False
        send("SAVEPOINT corral_trial")
        try:
            yield
            has_ended = True
        finally:
            if not (keep and has_ended):
                send("ROLLBACK TO corral_trial")
                discount()
            send("RELEASE corral_trial")

    def trial(self) -> contextlib.AbstractContextManager[None]:
        """A savepoint that is rolled back in any case."""
        return self.savepoint(keep=False)

    def limit_lock_waits(self) -> None:
        """Sets a short lock timeout for the rest of the transaction."""
        return

    def _discount(self) -> Callable[[], None]:
        """Gives a function that removes all writes made from now on from the counts."""
        return lambda: None


def as_items(table: Table, keys: Sequence[Row]) -> list[Any]:
    """Each key as plain JSON, the way a failure lists it: one value, or a list of them."""
    if table.has_integer_key:
        return list(map(int, keys.lists[0] if isinstance(keys, Columns) else (k[0] for k in keys)))
    whole = [table.columns[name].integer for name in table.key]
    pairs = (zip(key, whole, strict=False) for key in keys)
    items = [[int(value) if is_int else _plain(value) for value, is_int in each] for each in pairs]
    return [item for (item,) in items] if len(whole) == 1 else items


def as_keys(table: Table, items: Sequence[Any]) -> list[Key]:
    if table.has_integer_key:
        return [(item,) for item in items]
    keys = [[item] for item in items] if len(table.key) == 1 else items
    return [
        tuple([bytes.fromhex(each["blob"]) if isinstance(each, dict) else each for each in key])
        for key in keys
    ]


def _plain(value: Any) -> Any:
    return {"blob": value.hex()} if isinstance(value, bytes) else value
