"""Fair turns at SQLite's one write lock.

SQLite's busy handler only polls, at worst every 100 ms, so a writer that never rests starves all
others. Corral's writers therefore queue here, and after each spell of writing leave a gap that is
longer than that poll. It costs a long run a sixth of its speed.
"""

from __future__ import annotations

import collections
import fcntl
import threading
import time
from collections.abc import Callable
from pathlib import Path

SPELL = 0.6
GAP = 0.115


class Turnstile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._mutex = threading.Lock()
        self._queue: collections.deque[threading.Event] = collections.deque()
        self._spell_began = self._last_left = 0.0

    def enter(self) -> Callable[[], None]:
        """Waits for the turn. Gives the function that ends it, which any thread may call."""
        ticket = threading.Event()
        with self._mutex:
            self._queue.append(ticket)
            self._queue[0].set()
        try:
            ticket.wait()
            self._path.parent.mkdir(exist_ok=True)
            lock = self._path.open("a")
        except BaseException:
            self._pass_on(ticket)
            raise

        def leave() -> None:
            self._last_left = time.monotonic()
            fcntl.flock(lock, fcntl.LOCK_UN)  # a child that the handler forked shares the file
            lock.close()
            self._pass_on(ticket)

        try:
            now = time.monotonic()
            rested = now - self._last_left > GAP
            fcntl.flock(lock, fcntl.LOCK_EX)
            if rested:
                self._spell_began = now
            elif now - self._spell_began > SPELL:
                time.sleep(GAP)  # under the file lock, so that no other worker takes the gap
                fcntl.flock(lock, fcntl.LOCK_UN)
                time.sleep(0.002)  # now Corral's other processes may go first
                fcntl.flock(lock, fcntl.LOCK_EX)
                self._spell_began = time.monotonic()
        except BaseException:
            leave()
            raise
        return leave

    def taken(self) -> bool:
        """Whether one of Corral's processes is writing now."""
        try:
            with self._path.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def _pass_on(self, ticket: threading.Event) -> None:
        with self._mutex:
            self._queue.remove(ticket)
            if self._queue:
                self._queue[0].set()
