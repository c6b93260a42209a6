"""Says how many items the next shared transaction takes.

It is told how each transaction went: that it committed, how long it took, that it failed or
conflicted, and whether the app had to wait for it.
"""

from __future__ import annotations

import contextlib
import enum
import math
import time
from collections.abc import Iterator

from corral.engine.contention import Record
from corral.model import timing
from corral.model.rates import Limit

_FIRST_TIMED = 16  # Nothing is known yet of how wide the rows or how slow the triggers are.
_TIMED_GROWTH = 8


class Rule(enum.Enum):
    """How an executor's work is sized, within the bounds that hold for all."""

    ONE = "Each item has a transaction of its own."
    FULL = "It takes as many as it may."
    TIMED = "It can't be ended early, so it takes as many as are done in a short time."
    GROWING = "It begins small and doubles with each commit, and a conflict halves it."


class Sizer:
    def __init__(self, record: Record, most: int) -> None:
        """`record` has what the run's lanes in this process have learned together."""
        self._record, self._size = record, most
        self._timed_size, self._quickest = _FIRST_TIMED, math.inf

    @property
    def is_wary(self) -> bool:
        """Whether the app has lately had to wait for the run."""
        return time.monotonic() < self._record.wary_until

    def next_size(self, rule: Rule, most: int, limit: Limit | None) -> int:
        record, sizes = self._record, [1 if rule is Rule.ONE else self._size, most]
        if rule is Rule.TIMED:
            sizes.append(self._timed_size)
        if rule is Rule.GROWING and record.credit >= 0:  # In debt, lanes take turns anyway.
            sizes.append(record.proven_size)
        if limit and limit.rate:
            sizes.append(int(timing.LIMITED_BATCH / limit.spacing))
        if self.is_wary:
            sizes.append(record.unobtrusive_size)
        return max(1, min(sizes))

    def committed(self, items: int, most: int) -> None:
        if items >= self._size:
            self._size = min(2 * self._size, most)
        # Other lanes may have doubled it since this transaction began, and its commit counts too.
        if 4 * items >= (record := self._record).proven_size and record.credit >= 0:
            record.proven_size = min(2 * record.proven_size, most)

    def ended_early(self, items: int) -> None:
        """The transaction had room for only so many, so the next loads few more than that."""
        self._size = items

    def failed(self, items: int) -> None:
        """The transaction kept conflicting, or failed and no one item is known to be the cause."""
        self._size = max(1, items // 4)

    def app_waited(self, harmless_size: int) -> None:
        record = self._record
        size = min(harmless_size, record.unobtrusive_size) if self.is_wary else harmless_size
        record.unobtrusive_size, record.wary_until = max(1, size), time.monotonic() + timing.WARY

    def app_did_not_wait(self, items: int) -> None:
        if items >= (size := self._record.unobtrusive_size) > 0:
            self._record.unobtrusive_size = size + 1 + size // 8

    @contextlib.contextmanager
    def bounding(self, items: int) -> Iterator[None]:
        """Surrounds work that can't end early. If it took too long, the next has fewer items."""
        began = time.perf_counter()
        yield
        if (took := time.perf_counter() - began) > timing.SHARED_TRANSACTION / 2:
            self.ended_early(max(1, int(items * timing.SHARED_TRANSACTION / took / 2)))

    @contextlib.contextmanager
    def timing(self, items: int) -> Iterator[None]:
        began = time.perf_counter()
        yield
        took = time.perf_counter() - began
        # Smaller ranges would not shorten what each one costs anyway, such as a slow subquery.
        self._quickest = min(self._quickest, took)
        allowed = max(timing.STATEMENT_RANGE, 2 * self._quickest)
        if took > allowed or items >= self._timed_size:
            self._timed_size = max(1, min(int(items * allowed / took), items * _TIMED_GROWTH))
