"""What an undo needs of a database: to record rows, write them back, and check the result."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from corral.db.rows.access import Key, Rows, Wanted
from corral.db.rows.catalog import Column, ForeignKey, Table
from corral.db.rows.listing import Lister
from corral.db.rows.writes import Recorder, Row, Step


@dataclass(frozen=True)
class StampValues:
    """The times and names that a trigger could put into a row in the open transaction."""

    began: datetime
    now: datetime
    """Both are in the session's time zone."""
    names: frozenset[str | None] = frozenset()
    """The session's roles, the transaction's id, and the settings that the triggers read."""


class Writer(ABC):
    """Writes rows for an undo, and has the database count what else is written meanwhile."""

    @abstractmethod
    def write(self, steps: Sequence[Step], *, corrects: bool = False) -> None:
        """Gives each row its `new` values. The steps have one verb, and no row comes twice.

        `corrects` means that they repair what triggers did to earlier writes.
        """

    @abstractmethod
    def check_deferred(self) -> None:
        """Checks deferred constraints and fires deferred triggers now."""

    @abstractmethod
    def others(self) -> dict[Table, tuple[int, ...]]:
        """By table, how many rows cascades and triggers have inserted, changed and deleted."""


class Restorer(ABC):
    overrules_triggers: bool
    """Whether a write that `corrects` is stored as it is, whatever a trigger would make of it."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.catalog, self.connection = rows, rows.catalog, rows.connection

    @abstractmethod
    def recorder(self, watched: Connection, wanted: Wanted) -> Recorder:
        """`watched` is the handler's connection, in the same transaction as this object's."""

    @abstractmethod
    def lister(self) -> Lister:
        """Starts to count and list writes. The transaction must be rolled back afterwards."""

    @abstractmethod
    def writing(
        self, tables: Sequence[Table], recorded: Wanted
    ) -> contextlib.AbstractContextManager[Writer]:
        """Gives a writer for `tables`. Use it inside a savepoint that any error rolls back."""

    def stop_deferring(self) -> None:  # noqa: B027 (PostgreSQL's savepoints see to it)
        """Ends the deferral of constraints that `writing` began, so that a dry run can go on."""

    @abstractmethod
    def lock(
        self, table: Table, columns: Sequence[str], keys: Sequence[Key], most: int | None = None
    ) -> Sequence[Row]:
        """Locks and reads those of the rows that exist. Raises `TooLarge` past `most` bytes."""

    def normalized(self, table: Table, step: Step) -> Step:
        """`step` with its values in the form that `lock` gives now, as after a change of type."""
        return step

    def hides(self, table: Table, step: Step) -> bool:
        """Whether row security may be hiding the one row that `step` inserts."""
        return False

    def last_reusable_key(self, table: Table) -> int | None:
        """The table's highest key, if the database may give a deleted row's key to a new row."""
        return None

    @abstractmethod
    def stamp_values(self, table: Table) -> StampValues: ...

    @abstractmethod
    def default(self, column: Column) -> Any:
        """What `lock` gives for a column that was added to a row and never set."""

    @abstractmethod
    def children(self, foreign_key: ForeignKey, parents: Sequence[Key]) -> list[tuple[Key, Key]]:
        """The keys of each parent and child that `foreign_key` joins."""
