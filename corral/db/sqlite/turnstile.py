"""Fair turns at SQLite's one write lock.

SQLite's busy handler only polls, at worst every 100 ms, so a writer that never rests starves all
others. Corral's writers therefore queue here, and after each spell of writing leave a gap that is
longer than that poll. It costs a long run a sixth of its speed.

Once another writer has used a gap, the spells are short for a while, so that none waits for long.
The gaps can then be short too, since the busy handler polls every 25 ms in its first 100.
"""

from __future__ import annotations

import collections
import fcntl
import threading
import time
from collections.abc import Callable
from pathlib import Path

from corral.model import timing


class Turnstile:
    def __init__(self, path: Path, log: Path) -> None:
        """`path` is the lock's file, and `log` the database's write-ahead log."""
        self._path, self._log = path, log
        self._crowded_until = self._last_long_gap = 0.0
        self._mutex = threading.Lock()
        self._queue: collections.deque[threading.Event] = collections.deque()
        self._spell_began = self._last_left = 0.0

    @property
    def is_crowded(self) -> bool:
        """Whether the app has lately written while Corral was busy."""
        return time.monotonic() < self._crowded_until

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
            rested = now - self._last_left > timing.SQLITE_GAP
            fcntl.flock(lock, fcntl.LOCK_EX)
            if rested:
                self._spell_began = now
            elif now - self._spell_began > (
                timing.SQLITE_SHORT_TURN if self.is_crowded else timing.SQLITE_TURN
            ):
                self._leave_a_gap()  # under the file lock, so that no other worker takes it
                fcntl.flock(lock, fcntl.LOCK_UN)
                time.sleep(0.002)  # now Corral's other processes may go first
                fcntl.flock(lock, fcntl.LOCK_EX)
                self._spell_began = time.monotonic()
        except BaseException:
            leave()
            raise
        return leave

    def _leave_a_gap(self) -> None:
        """A long gap still comes now and then, for a writer that has missed the short ones."""
        written, now = self._last_write(), time.monotonic()
        if self.is_crowded and now - self._last_long_gap < 2 * timing.SQLITE_TURN:
            time.sleep(timing.SQLITE_SHORT_GAP)
        else:
            self._last_long_gap = now
            time.sleep(timing.SQLITE_GAP)
        if self._last_write() != written:
            self._crowded_until = now + timing.SQLITE_CROWDED

    def _last_write(self) -> int:
        try:
            return self._log.stat().st_mtime_ns
        except FileNotFoundError:
            return 0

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
