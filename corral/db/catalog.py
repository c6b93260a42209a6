"""What the database's catalog says of the tables and functions that some SQL names."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Connection

from corral.db import sql_text
from corral.model import timing

_MOST_NAMES = 10_000


class Trigger(NamedTuple):
    name: str
    head: str
    """The part of its definition that says when it fires."""
    code: str
    is_deferred: bool = False


@dataclass(frozen=True)
class Facts:
    """What is true of one table, view or function."""

    name: str
    is_table: bool
    """It has rows, as a view does too."""
    acts: bool = False
    """Using it may read or write other rows: it has triggers or rules, or is a view or function."""
    lasts: bool = False
    """Using it may leave something until the transaction ends, as a temporary table may."""
    code: str = ""
    """The SQL that it runs: its body, or its triggers, rules, policies, defaults and checks."""
    unique: frozenset[str] = frozenset()
    """The columns, in lower case, on which a unique or exclusion constraint depends."""
    parents: frozenset[str] = frozenset()
    """The tables, in lower case, at which its foreign keys point."""
    followers: frozenset[str] = frozenset()
    """The tables whose rows a foreign key changes when its own rows change."""
    is_temporary: bool = False
    is_counted: bool = False
    """It is a table whose rows only the database's own counted writes change, with no rules."""
    keys: frozenset[str] = frozenset()
    """The columns, in lower case, of its foreign keys."""
    defers: bool = False
    """A write may leave a constraint or a trigger for the commit."""
    policies: str = ""
    """The conditions of its row security."""
    triggers: tuple[Trigger, ...] = ()

    @property
    def when_read(self) -> str:
        """The part of `code` that a select may run."""
        return self.policies if self.is_counted else self.code


@dataclass
class _Known:
    version: object
    since: float
    facts: dict[str, list[Facts]] = field(default_factory=dict)
    verdicts: dict[Any, Any] = field(default_factory=dict)
    in_use: list[str] = field(default_factory=list)
    """The names that were known until a moment ago, which the next query reads too."""
    is_being_renewed = False


class Catalog(ABC):
    """Remembers what it has read until the schema changes. All of a process's threads share it.

    A name stands for every object of that name in any schema, whatever the search path is.
    """

    def __init__(self) -> None:
        self._known = _Known(None, 0.0)

    @abstractmethod
    def version(self, connection: Connection) -> object:
        """A value that is quick to read, and changes when a trigger or the like is added."""

    @abstractmethod
    def read(self, connection: Connection, names: Collection[str]) -> Iterable[Facts]: ...

    def remembers(self, version: object) -> bool:
        return version == self._known.version

    def open(self, connection: Connection, version: object = None) -> Schema:
        """`version` is for a caller who has read it in the same transaction."""
        version, now, known = version or self.version(connection), time.monotonic(), self._known
        if version != known.version or len(known.facts) + len(known.verdicts) > _MOST_NAMES:
            self._known = known = _Known(version, now)
        elif now - known.since > timing.CATALOG_TRUST:
            self._known = known = _Known(version, now, in_use=list(known.facts))
        elif now - known.since > timing.CATALOG_RENEWAL and not known.is_being_renewed:
            known.is_being_renewed = True
            return Schema(self, connection, _Known(version, now, in_use=list(known.facts)))
        return Schema(self, connection, known)

    def share(self, known: _Known) -> None:
        """Lets all threads use what one has just read, unless they have something newer."""
        if known.version == self._known.version and known.since > self._known.since:
            self._known = known


class Schema:
    """The catalog as one transaction sees it."""

    def __init__(
        self, catalog: Catalog, connection: Connection, known: _Known | None = None
    ) -> None:
        """Without `known`, it reads everything anew."""
        self._catalog, self._connection, self._known = catalog, connection, known or _Known(None, 0)
        self.verdicts = self._known.verdicts
        """What callers have worked out from the facts. It is forgotten together with those."""

    def named(self, names: Collection[str]) -> list[Facts]:
        known = self._known
        if new := [name for name in names if name not in known.facts]:
            former, known.in_use = known.in_use, []
            read: dict[str, list[Facts]] = {name: [] for name in (*new, *former)}
            for facts in self._catalog.read(self._connection, list(read)):
                read[facts.name].append(facts)
            known.facts.update(read)
            self._catalog.share(known)
        return [facts for name in names for facts in known.facts[name]]

    def reached(self, names: Collection[str]) -> list[Facts]:
        """What `names` name, and all that its code and cascades name in turn."""
        seen, found = set(names), []
        while names:
            step = self.named(names)
            found += step
            names = {n for each in step for n in sql_text.names(each.code) | each.followers} - seen
            seen |= names
        return found
