"""What triggers and functions do, as the database itself reports it while they run."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from corral.db.rows.catalog import Catalog


@dataclass
class Change:
    """What some work did to one table. Each row is a dictionary by column."""

    added: list[dict[str, Any]] = field(default_factory=list)
    """The rows that it inserted or updated, as they are afterwards."""
    removed: list[dict[str, Any]] = field(default_factory=list)
    """The rows that it deleted or updated, as they were, where the database can tell."""
    growth: int = 0


@dataclass(frozen=True)
class Usage:
    """Cumulative counts by table id. Only the difference between two readings has a meaning."""

    scans: Counter[str] = field(default_factory=Counter)
    writes: Counter[str] = field(default_factory=Counter)

    def __sub__(self, earlier: Usage) -> Usage:
        return Usage(self.scans - earlier.scans, self.writes - earlier.writes)

    def __add__(self, other: Usage) -> Usage:
        return Usage(self.scans + other.scans, self.writes + other.writes)


class Observer(ABC):
    def __init__(
        self, catalog: Catalog, trial: Callable[[], contextlib.AbstractContextManager[None]]
    ) -> None:
        self._catalog, self._connection, self._trial = catalog, catalog.connection, trial

    def rehearsal(self) -> contextlib.AbstractContextManager[None]:
        """A savepoint that is always rolled back, which releases its locks too."""
        return self._trial()

    @abstractmethod
    def changes(self, work: Callable[[], object], tables: Collection[str]) -> dict[str, Change]:
        """Runs `work`, rolls it back, and gives what it changed. Its plan writes `tables`."""

    @abstractmethod
    def is_about_rows(self, error: BaseException) -> bool:
        """Whether the rows caused a driver's error, and not another writer or an outage."""

    def is_conflict(self, error: BaseException) -> bool:
        return False

    def settle(self) -> None:  # noqa: B027 (not every database has such triggers)
        """Fires deferred triggers and checks deferred constraints now. Use it in a savepoint."""

    # The rest is for a database whose plans don't show what triggers and functions do.

    def keeps_counts(self) -> bool:
        return False

    def usage(self, tables: Collection[str] | None = None) -> Usage:
        """What the transaction has done to `tables`, or to any table that it has written."""
        raise NotImplementedError

    def queried(self) -> set[str]:
        """The tables that a query has read in this transaction, other than for a foreign key."""
        raise NotImplementedError
