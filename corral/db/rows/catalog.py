"""The app's tables as the database describes them. Statements and undo trust this, not models."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar, cast

from sqlalchemy import Connection

from corral.model.errors import InvalidInput

T = TypeVar("T")

Action = Literal["cascade", "set", "refuse"]
"""What a foreign key does to child rows. "set" stands for SET NULL and SET DEFAULT."""


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def qualified(alias: str, columns: Iterable[str]) -> str:
    return ", ".join(f"{alias}.{quoted(name)}" for name in columns)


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

    @property
    def cascades(self) -> bool:
        """Whether a delete or an update of the parent may write the child."""
        return {self.on_delete, self.on_update} != {"refuse"}

    @property
    def join(self) -> str:
        """Joins `c` and `p`. The parent is on the left, so that SQLite uses its collation."""
        return f"({qualified('p', self.referenced)}) = ({qualified('c', self.columns)})"


@dataclass(frozen=True)
class Trigger:
    """A trigger or a rule that is enabled."""

    name: str
    events: frozenset[str]
    """Some of INSERT, UPDATE and DELETE."""
    columns: frozenset[str]
    """Those of its UPDATE OF, in lower case. With none, any update fires it."""
    source: str

    def fires(self, event: str, assigned: Iterable[str] = ()) -> bool:
        is_narrow = event == "UPDATE" and self.columns
        misses = is_narrow and self.columns.isdisjoint(map(str.lower, assigned))
        return event in self.events and not misses


@dataclass(frozen=True, eq=False)
class Table:
    id: str
    """Its quoted name with its schema, by which foreign keys and old values refer to it."""
    name: str
    """As people write it: with its schema only where the search path would not find it."""
    schema: str | None
    bare_name: str
    root: str
    """The id of the partitioned table of which it is a part, or else its own."""
    columns: dict[str, Column] = field(default_factory=dict)
    key: tuple[str, ...] = ()
    """Its primary key. A table that inherits and has none uses its parent's."""
    key_collations: tuple[str, ...] = ()
    """On SQLite, the collation under which each column of the key is unique."""
    uniques: tuple[tuple[str, ...], ...] = ()
    """The columns of each unique index other than the primary key."""
    checked_by_row: frozenset[str] = frozenset()
    """Columns whose uniqueness is checked after each row, so that the order of writes matters."""
    parents: tuple[ForeignKey, ...] = ()
    children: tuple[ForeignKey, ...] = ()
    """The foreign keys that refer to it, or to any table of its tree of partitions."""
    descendants: tuple[str, ...] = ()
    """The ids of all the tables that inherit from it. Its key is not unique across them."""
    relatives: tuple[str, ...] = ()
    """The ids of the tables from which it inherits, or of those in its tree of partitions."""
    triggers: tuple[Trigger, ...] = ()
    has_rules: bool = False
    has_policies: bool = False
    """Row security is enabled on it."""
    unchecked: frozenset[str] = frozenset()
    """Columns that may hold values which a constraint would refuse if they were written now."""

    def may_change(self, columns: Iterable[str], assigned: Collection[str]) -> bool:
        """Whether setting `assigned` may change one of `columns`, by a trigger or formula too."""
        return any(
            name in assigned
            or self.columns[name].generated
            or (self.triggers and name not in self.key)
            for name in columns
        )

    def stores_as_given(self, columns: Iterable[str]) -> bool:
        """Whether any values that `columns` have held can be written again, and are then kept."""
        return not (self.triggers or self.has_policies) and self.unchecked.isdisjoint(columns)

    @functools.cached_property
    def stored(self) -> list[str]:
        """The columns that make up a whole row, with the key's first."""
        rest = (name for name, each in self.columns.items() if not each.generated)
        return list(dict.fromkeys((*self.key, *rest)))

    @functools.cached_property
    def identifying(self) -> list[str]:
        """The columns by which a person may know a row, such as a SKU that is unique in a shop."""
        references = {name for key in self.parents for name in key.columns}
        return list(
            dict.fromkeys(
                name
                for names in self.uniques
                for name in names
                if len(names) == 1 or not (name in references or name.endswith("_id"))
            )
        )

    @functools.cached_property
    def has_integer_key(self) -> bool:
        return len(self.key) == 1 and self.columns[self.key[0]].integer


@dataclass(frozen=True)
class Write:
    """A kind of write to a table, by a statement or by one of its cascades."""

    table: Table
    event: str
    """INSERT, UPDATE or DELETE."""
    columns: frozenset[str] = frozenset()

    @property
    def fires(self) -> bool:
        return any(each.fires(self.event, self.columns) for each in self.table.triggers)


class Catalog(ABC):
    """Reads the catalog through `connection`. Catalogs that share `cache` read a table once."""

    def __init__(self, connection: Connection, cache: dict[Any, Any] | None = None) -> None:
        self.connection = connection
        self.cache = {} if cache is None else cache

    def cached(self, key: object, read: Callable[[], T]) -> T:
        if key not in self.cache:
            self.cache[key] = read()
        return cast(T, self.cache[key])

    @abstractmethod
    def find(self, name: str, schema: str | None = None) -> Table | None:
        """None for a view, for one of Corral's own tables, and for a name that is not there."""

    @abstractmethod
    def get(self, table_id: str) -> Table | None: ...

    @abstractmethod
    def names(self) -> list[str]:
        """The `name` of each of the app's tables."""

    @abstractmethod
    def written_by(self, trigger: Trigger) -> Iterator[tuple[str, Table]]:
        """The tables that a trigger appears to write, each with INSERT, UPDATE or DELETE."""

    def __getitem__(self, table_id: str) -> Table:
        if (table := self.get(table_id)) is None:
            raise InvalidInput(f"The table {table_id} no longer exists.")
        return table

    def whole(self, table: Table) -> Table:
        """A partition's root if both have one key, or else `table`. It gives a row one identity."""
        root = self.get(table.root)
        return root if root and root.key == table.key else table

    def following(self, write: Write) -> Iterator[Write]:
        """The writes that ON DELETE and ON UPDATE actions may make directly because of `write`."""
        table, deletes = write.table, write.event == "DELETE"
        for key in table.children if write.event != "INSERT" else ():
            action = key.on_delete if deletes else key.on_update
            is_set = any(n in write.columns or table.columns[n].generated for n in key.referenced)
            if action != "refuse" and (deletes or is_set) and (child := self.get(key.child)):
                if deletes and action == "cascade":
                    yield Write(child, "DELETE")
                else:
                    yield Write(child, "UPDATE", frozenset(key.columns))

    def cascade(self, first: Write) -> list[Write]:
        """`first`, and all the writes that it may cause through inheritance and foreign keys."""
        writes = [first]
        for write in writes:  # The list grows meanwhile.
            descendants = filter(None, map(self.get, write.table.descendants))
            found = [*(replace(write, table=each) for each in descendants), *self.following(write)]
            writes += [each for each in dict.fromkeys(found) if each not in writes]
        return writes

    def named(self, name: str) -> Table | None:
        """The table that a person means by `name` or `schema.name`."""
        schema, _, bare_name = name.partition(".")
        return self.find(name) or (self.find(bare_name, schema) if bare_name else None)
