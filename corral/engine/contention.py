"""What a worker remembers of each run's conflicts, so that at most one call in 200 is a repeat.

Each committed call earns its run a credit, and each repeated one costs 200. A bulk run that is in
debt makes one transaction at a time. A row on which a run keeps conflicting is locked beforehand.
"""

from __future__ import annotations

import collections
import threading
from dataclasses import dataclass
from typing import Any

COST = 200
_REMEMBERED_RUNS = 2000

Lock = tuple[str, Any]
"""A query that locks rows, and its parameters."""


@dataclass
class Record:
    """All of a run's lanes in a process write it, with no lock, since it only steers the speed."""

    credit: int = 0
    proven_size: int = 4
    """The most items in a transaction that runs beside others."""
    last_conflict: Lock | None = None
    hot_row: Lock | None = None
    unobtrusive_size: int = 0
    """The most items in a transaction until `wary_until`, since a larger one made the app wait."""
    wary_until: float = 0
    unthrottled_until: float = 0

    def committed(self, calls: int, most_shared: int, locks: list[Lock]) -> None:
        self.credit = min(self.credit + calls, COST * (5 + most_shared))
        self.hot_row = self.hot_row if self.hot_row in locks else None

    def conflicted(self, calls: int, on: Lock | None) -> None:
        self.credit -= COST * calls
        self.proven_size = max(1, min(self.proven_size, calls) // 2)
        if on == self.last_conflict:
            self.hot_row = on
        self.last_conflict = on


class Contention:
    """The records of the runs that the process has worked on most recently."""

    def __init__(self) -> None:
        self._by_kind: dict[bool, collections.OrderedDict[str, Record]] = collections.defaultdict(
            collections.OrderedDict
        )
        self._mutex = threading.Lock()

    def of(self, run_id: str, *, is_lane: bool = True) -> Record:
        """Bulk runs are kept apart from the others, so that a flood of jobs pushes out none."""
        with self._mutex:
            records = self._by_kind[is_lane]
            records[run_id] = record = records.pop(run_id, None) or Record()
            if len(records) > _REMEMBERED_RUNS:
                records.popitem(last=False)
            return record
