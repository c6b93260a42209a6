"""A process's slots. A handler's transaction needs one, and they are given out in turn."""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(eq=False)
class _Waiter:
    alone: bool
    served: threading.Event = field(default_factory=threading.Event)


class Slots:
    def __init__(self, size: Callable[[], int]) -> None:
        self._size = size
        self._taken = 0
        self._has_lone_holder = False
        self._waiters: collections.deque[_Waiter] = collections.deque()
        self._mutex = threading.Lock()

    @property
    def are_wanted(self) -> bool:
        return bool(self._waiters) or self._taken > self._size()

    @property
    def free(self) -> int:
        return 0 if self._has_lone_holder else self._size() - self._taken

    def take(self, goes_on: Callable[[], bool], *, alone: bool = False) -> bool:
        """Waits for a slot for as long as `goes_on` is true. `alone` takes all of them."""
        waiter = _Waiter(alone)
        with self._mutex:
            self._waiters.append(waiter)
            self._serve()
        while not waiter.served.wait(0.1):
            with self._mutex:
                if not waiter.served.is_set() and not goes_on():
                    self._waiters.remove(waiter)
                    self._serve()
                    return False
                self._serve()  # The pool of connections may have grown again.
        return True

    def give_back(self) -> None:
        with self._mutex:
            self._taken -= 1
            self._has_lone_holder = False
            self._serve()

    def _serve(self) -> None:
        while self._waiters and self.free > 0 and not (self._waiters[0].alone and self._taken):
            waiter = self._waiters.popleft()
            self._taken += 1
            self._has_lone_holder = waiter.alone
            waiter.served.set()
