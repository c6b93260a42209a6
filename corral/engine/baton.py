"""Has one process's lanes take turns while their run is bound by the processor.

Threads that pass the interpreter's lock at every round trip cost a tenth more than one alone. But
threads that wait, for a distant database or a service, must overlap. The holder's own use of the
processor tells which it is.
"""

from __future__ import annotations

import threading
import time

_BUSY = 0.35  # the holder's share of a core, below which others had better run beside it
_WINDOW = 0.25
_SLOW = 0.2
_REST = 3


class Baton:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holder: int | None = None
        self._seen_at = self._seen_used = self._held = self._used = self._rests_until = 0.0

    def pace(self) -> bool:
        """Call it before each transaction. False means that it is not this thread's turn yet."""
        if self._holder == threading.get_ident():
            self._measure()
        elif time.monotonic() > self._rests_until:
            if self._lock.acquire(timeout=_SLOW):
                self._holder = threading.get_ident()
                self._seen_at, self._seen_used = time.monotonic(), time.thread_time()
            elif time.monotonic() - self._seen_at > _SLOW:
                self._rests_until = time.monotonic() + _REST
            else:
                return False
        if time.monotonic() < self._rests_until:
            self.drop()
        return True

    def drop(self) -> None:
        if self._holder == threading.get_ident():
            self._measure()
            self._holder = None
            self._lock.release()

    def _measure(self) -> None:
        now, used = time.monotonic(), time.thread_time()
        self._held += now - self._seen_at
        self._used += used - self._seen_used
        self._seen_at, self._seen_used = now, used
        if self._held > _WINDOW:
            if self._used < _BUSY * self._held:
                self._rests_until = now + _REST
            self._held = self._used = 0
