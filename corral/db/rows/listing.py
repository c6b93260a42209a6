"""Finds out which rows a dry run has written, with their values before and after."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence

from sqlalchemy import Connection

from corral.db.rows.catalog import Table
from corral.db.rows.writes import Columns, Counts, Recorder, Row, Step, WriteCounter


class Lister(ABC):
    """Watches a transaction from its creation on. It must not change what the transaction does.

    At the end, call `count` and `read_after`, roll back to the beginning, and call `read_before`.
    """

    def __init__(self, counter: WriteCounter) -> None:
        self.counter = counter
        self.steps: list[Step] = []
        self.unlisted: Counter[str] = Counter()
        """By a table's name, how many of the writes that were counted are in no step."""

    def recorder(self, watched: Connection) -> Recorder | None:
        """A recorder for the app's statements, if one is needed. Give its steps to `add`."""
        return None

    def add(self, steps: Sequence[Step]) -> None:  # noqa: B027 (SQLite's triggers see all writes)
        """Takes the steps of a savepoint that has been released."""

    @abstractmethod
    def count(self) -> Counts: ...

    @abstractmethod
    def unread(self, transactions: int) -> list[Table]:
        """The tables for `read_after`. The dry run has about so many such `transactions`."""

    @abstractmethod
    def read_after(self, table: Table) -> None: ...

    @abstractmethod
    def read_before(self, table: Table) -> None: ...


def compared(table: Table, before: Sequence[Row], after: Sequence[Row]) -> list[Step]:
    """The steps that lead from some whole rows to others."""
    width = len(table.key)
    old, new = ({tuple(row[:width]): row for row in rows} for rows in (before, after))
    both = [key for key in new if key in old]
    sides = (
        ([old[key] for key in both], [new[key] for key in both]),
        (None, [row for key, row in new.items() if key not in old]),
        ([row for key, row in old.items() if key not in new], None),
    )
    return [
        Step(table.id, table.stored, first and Columns.of(first), last and Columns.of(last))
        for first, last in sides
        if first or last
    ]
