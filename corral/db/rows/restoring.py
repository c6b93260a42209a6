"""What an undo needs of a database: to record rows, read them again, and write them back."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Connection

from corral.db.rows.access import Key, Rows, Wanted
from corral.db.rows.catalog import Column, ForeignKey, Table
from corral.db.rows.writes import Recorder, Row, Step


class Restorer(ABC):
    def __init__(self, rows: Rows) -> None:
        self.rows, self.catalog, self.connection = rows, rows.catalog, rows.connection

    @abstractmethod
    def recorder(self, watched: Connection, wanted: Wanted) -> Recorder:
        """`watched` is the handler's connection, in the same transaction as this object's."""

    @abstractmethod
    def lock(self, table: Table, keys: Sequence[Key]) -> list[Row]:
        """Those of the rows that exist, with the columns of `table.stored`."""

    @abstractmethod
    def respelled(self, table: Table, columns: Sequence[str], rows: list[Row]) -> list[Row]:
        """Recorded `rows` as `lock` would give them now, as in this session's time zone."""

    @abstractmethod
    def default(self, column: Column) -> Any:
        """What `lock` gives for a column that was added to a row and never set."""

    @abstractmethod
    def children(self, foreign_key: ForeignKey, parents: Sequence[Key]) -> list[tuple[Key, Key]]:
        """The keys of each parent and child that `foreign_key` joins."""

    @abstractmethod
    def restoring(
        self, tables: Sequence[Table], recorded: Wanted
    ) -> contextlib.AbstractContextManager[Callable[[list[Step]], None]]:
        """Gives the function that writes to `tables` for an undo.

        Each call takes steps of one verb, in which no row comes twice, and makes each row `new`.
        The foreign keys among one call's rows are checked only when all are written.
        """
