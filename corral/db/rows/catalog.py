"""What the database itself says of the app's tables. Statements and undo trust this, not models."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection

from corral.model.errors import InvalidInput

Action = Literal["cascade", "set", "refuse"]
"""What a foreign key does to child rows. "set" stands for SET NULL and SET DEFAULT."""


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    """Without length or precision, so that a cast to it never cuts a value short."""
    declared_type: str
    default: str | None = None
    generated: bool = False
    integer: bool = False
    """It can hold nothing but whole numbers."""
    hidden: bool = False
    """SQLite's rowid, where that is not the primary key. It only fixes the order of the rows."""


@dataclass(frozen=True)
class ForeignKey:
    child: str
    columns: tuple[str, ...]
    parent: str
    referenced: tuple[str, ...]
    on_delete: Action
    on_update: Action


@dataclass(frozen=True, eq=False)
class Table:
    id: str
    """Its quoted name with its schema, by which foreign keys and old values refer to it."""
    name: str
    """As people write it: with its schema only where the search path would not find it."""
    schema: str | None
    bare_name: str
    columns: dict[str, Column]
    key: tuple[str, ...]
    uniques: tuple[tuple[str, ...], ...]
    """The columns of each unique index other than the primary key."""
    checked_by_row: frozenset[str]
    """Columns whose uniqueness is checked after each row, so that the order of writes matters."""
    parents: tuple[ForeignKey, ...]
    children: tuple[ForeignKey, ...]
    has_triggers: bool

    @functools.cached_property
    def stored(self) -> list[str]:
        """The columns that make up a whole row, with the key's first."""
        rest = (name for name, each in self.columns.items() if not each.generated)
        return list(dict.fromkeys((*self.key, *rest)))

    @functools.cached_property
    def has_integer_key(self) -> bool:
        return len(self.key) == 1 and self.columns[self.key[0]].integer


class Catalog(ABC):
    """Reads the catalog through `connection`. Catalogs that share `cache` read a table once."""

    def __init__(self, connection: Connection, cache: dict[Any, Any] | None = None) -> None:
        self.connection = connection
        self.cache = {} if cache is None else cache

    @abstractmethod
    def find(self, name: str, schema: str | None = None) -> Table | None:
        """None for a view, for one of Corral's own tables, and for a name that is not there."""

    @abstractmethod
    def get(self, table_id: str) -> Table | None: ...

    @abstractmethod
    def names(self) -> list[str]:
        """The `name` of each of the app's tables."""

    def __getitem__(self, table_id: str) -> Table:
        if (table := self.get(table_id)) is None:
            raise InvalidInput(f"The table {table_id} no longer exists.")
        return table

    def named(self, name: str) -> Table | None:
        """The table that a person means by `name` or `schema.name`."""
        schema, _, bare_name = name.partition(".")
        return self.find(name) or (self.find(bare_name, schema) if bare_name else None)
