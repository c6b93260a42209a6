"""What a worker remembers of each run's conflicts, so that at most one call in 200 is a repeat.

Each committed call earns its run a credit, and each repeated one costs 200. A bulk run that is in
debt makes one transaction at a time. A row on which a run keeps conflicting is locked beforehand.

Other runs make one call at a time anyway. One whose call keeps conflicting is starving, as when the
row is written by an upsert or a trigger, and so can't be locked. Its task's other calls wait.
"""

from __future__ import annotations

import collections
import threading
import time
from dataclasses import dataclass, field
from typing import Any

COST = 200
STARVING_CONFLICTS = 3
STARVING_SECONDS = 30
_REMEMBERED_RUNS = 2000

Lock = tuple[str, Any]
"""A query that locks rows, and its parameters."""


@dataclass
class Record:
    credit: int = 0
    turn: threading.Lock = field(default_factory=threading.Lock)
    """Held by the one transaction that this worker has open for a run in debt."""
    last_conflict: Lock | None = None
    hot_row: Lock | None = None
    unobtrusive_size: int = 0
    """The most items in a transaction until `wary_until`, since a larger one made the app wait."""
    wary_until: float = 0
    unthrottled_until: float = 0
    starving: dict[str, float] = field(default_factory=dict)
    """In the record of a task, until when each of its starving runs goes first."""

    def goes_first(self, run_id: str | None = None) -> bool:
        """Whether this run does, or else any."""
        ends = [self.starving.get(run_id, 0)] if run_id else list(self.starving.values())
        return max(ends, default=0) > time.monotonic()

    def committed(self, calls: int, most_shared: int) -> None:
        self.credit = min(self.credit + calls, COST * (5 + most_shared))

    def conflicted(self, calls: int, on: Lock | None) -> None:
        self.credit -= COST * calls
        if on == self.last_conflict:
            self.hot_row = on
        self.last_conflict = on


class Contention:
    def __init__(self) -> None:
        self._by_run: collections.OrderedDict[str, Record] = collections.OrderedDict()
        self._mutex = threading.Lock()

    def of_task(self, task: str) -> Record:
        return self.of(f"task {task}")

    def of(self, run_id: str) -> Record:
        with self._mutex:
            self._by_run[run_id] = record = self._by_run.pop(run_id, None) or Record()
            if len(self._by_run) > _REMEMBERED_RUNS:
                self._by_run.popitem(last=False)
            return record
