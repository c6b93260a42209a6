"""What the database's catalog says of the tables and functions that some SQL names."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from sqlalchemy import Connection

from corral.db import sql_text

_TRUSTED_SECONDS = 5
_MOST_NAMES = 10_000


@dataclass(frozen=True)
class Facts:
    """What is true of one table, view or function."""

    is_table: bool
    """It has rows, as a view does too."""
    acts: bool = False
    """Using it may read or write other rows: it has triggers or rules, or is a view or function."""
    lasts: bool = False
    """Using it may leave something until the transaction ends, such as a deferred check."""
    code: str = ""
    """The SQL that it runs: its body, or its triggers, rules, policies, defaults and checks."""
    unique: frozenset[str] = frozenset()
    """The columns, in lower case, on which a unique or exclusion constraint depends."""
    parents: frozenset[str] = frozenset()
    """The tables, in lower case, at which its foreign keys point."""
    followers: frozenset[str] = frozenset()
    """The tables whose rows a foreign key changes when its own rows change."""


Known = dict[str, list[Facts]]


class Catalog(ABC):
    """Remembers what it has read until the schema changes. All of a process's threads share it.

    A name stands for every object that bears it in any schema, whatever the search path is.
    """

    def __init__(self) -> None:
        self._kept: tuple[object, float, Known] = None, 0.0, {}

    @abstractmethod
    def version(self, connection: Connection) -> object:
        """A value that is quick to read, and changes when a trigger or the like is added."""

    @abstractmethod
    def read(
        self, connection: Connection, names: Collection[str]
    ) -> Iterable[tuple[str, Facts]]: ...

    def open(self, connection: Connection) -> Schema:
        version, now = self.version(connection), time.monotonic()
        kept_version, since, known = self._kept
        if version != kept_version or now - since > _TRUSTED_SECONDS or len(known) > _MOST_NAMES:
            known = {}
            self._kept = version, now, known
        return Schema(self, connection, known)


class Schema:
    """The catalog as one transaction sees it."""

    def __init__(self, catalog: Catalog, connection: Connection, known: Known) -> None:
        self._catalog, self._connection, self._known = catalog, connection, known

    def named(self, names: Collection[str]) -> list[Facts]:
        read: Known = {name: [] for name in names if name not in self._known}
        if read:
            for name, facts in self._catalog.read(self._connection, list(read)):
                read[name].append(facts)
            self._known.update(read)
        return [facts for name in names for facts in self._known[name]]

    def reached(self, names: Collection[str]) -> list[Facts]:
        """What `names` name, and all that its code and cascades name in turn."""
        seen, found = set(names), []
        while names:
            step = self.named(names)
            found += step
            names = {n for each in step for n in sql_text.names(each.code) | each.followers} - seen
            seen |= names
        return found
