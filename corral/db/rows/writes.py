"""Watches what a transaction writes: counted for a dry run, or recorded row by row for an undo."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn

from corral.db.rows.catalog import Table
from corral.model.errors import CorralError

Row = Sequence[Any]
"""Values in the database's own terms, which come back exactly: PostgreSQL's text for each, or
SQLite's number, text or blob. The primary key's columns come first."""

Verb = Literal["inserted", "changed", "deleted"]
VERBS: tuple[Verb, ...] = ("inserted", "changed", "deleted")

Counts = dict[str, tuple[int, ...]]
"""The number of rows for each of `VERBS`, by the table's name."""


class Unrecordable(CorralError):
    """An undoable run made a change that could not be taken back, so its item is rolled back."""


class SchemaChanged(Exception):
    """A table has gained a column since its description was read."""


@dataclass
class Step:
    """Rows of one table that were all inserted, all changed or all deleted."""

    table: str
    columns: list[str]
    old: list[Row] | None
    new: list[Row] | None
    derived: list[str] = field(default_factory=list)
    """Changed columns that the statement did not set, so a trigger did."""
    owners: list[int] = field(default_factory=list)
    """The item to which each row's change belongs."""

    @property
    def verb(self) -> Verb:
        return "inserted" if self.old is None else "deleted" if self.new is None else "changed"

    @property
    def rows(self) -> list[Row]:
        return self.old or self.new or []


def same(one: Any, other: Any) -> bool:
    """SQLite stores 1 and 1.0 differently, though Python calls them equal."""
    return bool(one == other) and type(one) is type(other)


class WriteCounter(ABC):
    """Counts from its making. The database counts, so raw SQL, cascades and triggers count too."""

    @abstractmethod
    def counts(self) -> Counts: ...

    @abstractmethod
    def check_deferred(self) -> None:
        """Raises the error that a commit would raise for a deferred constraint."""


class Recorder(ABC):
    """Notes the old and new values of each row that is written in the `wanted` tables.

    A write that it can't note raises `Unrecordable`: at once, and again from `finish`, in case
    the handler swallowed the error.
    """

    def __init__(self, wanted: Callable[[Table], bool]) -> None:
        self.wanted = wanted
        self.refusal: Unrecordable | None = None

    @abstractmethod
    def before_sql(self, sql: str) -> None:
        """Must be given the text of each statement that the handler is about to run."""

    @abstractmethod
    def take(self) -> list[Step]:
        """What was written since the last call, in order."""

    @abstractmethod
    def finish(self) -> None:
        """Makes sure that no write escaped, and leaves nothing behind for the commit."""

    @abstractmethod
    def close(self) -> None:
        """Stops watching, however the transaction has fared."""

    @abstractmethod
    def records_triggers_of(self, table: Table) -> bool:
        """Whether the steps may hold rows that a trigger on `table` wrote."""

    def refuse(self, name: str, cause: str, mend: str = "") -> NoReturn:
        leave_out = f"leave {name} out by listing the tables to record: undoable=[...], or --record"
        way_round = f"{mend}, or {leave_out}" if mend else leave_out.replace("l", "L", 1)
        self.refusal = Unrecordable(
            f"The change to {name} could not be undone, because {cause}. {way_round}."
        )
        raise self.refusal

    def refuse_keyless(self, table: Table) -> NoReturn:
        self.refuse(table.name, "the table has no primary key", "Give it one")

    def refuse_new_key(self, table: Table) -> NoReturn:
        mend = "Insert a row with the new key and delete the old one"
        self.refuse(table.name, "it changes a row's primary key", mend)
