"""Sizes the transactions of a statement or an undo, so that the app never waits long for a row."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterator

_SECONDS = 0.08
_FIRST = 16
_GROWTH = 8


class Sizing:
    """Starts small, since nothing is known of how wide the rows or how slow the triggers are."""

    def __init__(self) -> None:
        self.size = _FIRST
        self._quickest = math.inf

    @contextlib.contextmanager
    def timing(self, items: int) -> Iterator[None]:
        began = time.perf_counter()
        yield
        took = time.perf_counter() - began
        # Smaller ranges would not shorten what each one costs anyway, such as a slow subquery.
        self._quickest = min(self._quickest, took)
        allowed = max(_SECONDS, 2 * self._quickest)
        if took > allowed or items >= self.size:
            self.size = max(1, min(int(items * allowed / took), items * _GROWTH))
