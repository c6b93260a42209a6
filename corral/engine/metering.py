"""What a worker that serves metrics counts of its calls. Other workers use none of this."""

from __future__ import annotations

import bisect
import collections
import copy
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

BOUNDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 900, 3600)
"""The upper bounds of a histogram's buckets, in seconds."""


@dataclass
class Histogram:
    within: list[int] = field(default_factory=lambda: [0] * len(BOUNDS))
    """How many values were no greater than each bound."""
    count: int = 0
    total: float = 0

    def add(self, values: Sequence[float]) -> None:
        """It takes a transaction's values at once, which costs far less than one at a time."""
        ordered = sorted(values)
        for place, bound in enumerate(BOUNDS):
            self.within[place] += bisect.bisect_right(ordered, bound)
        self.count += len(ordered)
        self.total += sum(ordered)


@dataclass
class Figures:
    """One task's, since the process began."""

    done: int = 0
    failed: int = 0
    expired: int = 0
    retries: int = 0
    conflicts: int = 0
    waits: Histogram = field(default_factory=Histogram)
    durations: Histogram = field(default_factory=Histogram)


class Meter:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tasks: dict[str, Figures] = collections.defaultdict(Figures)

    def count(self, task: str, **more: int) -> None:
        """Raises the counters of `Figures` that it names."""
        with self._lock:
            figures = vars(self._tasks[task])
            for name, number in more.items():
                figures[name] += number

    def add_calls(
        self, task: str, waits: Sequence[float], durations: Sequence[float], retries: int
    ) -> None:
        with self._lock:
            figures = self._tasks[task]
            figures.retries += retries
            figures.waits.add(waits)
            figures.durations.add(durations)

    def read(self) -> dict[str, Figures]:
        with self._lock:
            return copy.deepcopy(dict(self._tasks))
