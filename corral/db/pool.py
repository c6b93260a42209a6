"""A bounded set of links, whose limit drops for a while when the server refuses a connection."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable

from corral.db.link import Link
from corral.model import timing
from corral.model.errors import Unavailable


class NoRoom(Exception):
    """No slot or connection came free in time. Another worker may have one."""


class Pool:
    """`_changed` guards all of its state. Other threads may read a copy of `in_use`."""

    def __init__(self, connect: Callable[[], Link], size: int, spare: int = 0) -> None:
        """It opens up to `spare` links beyond its `size`. Its users agree who may have those."""
        self._connect = connect
        self.size, self._spare = size, spare
        self.in_use: set[Link] = set()
        self._idle: list[Link] = []
        self._inherited: list[Link] = []
        self._retired: set[Link] = set()
        self._connecting = 0
        self._narrow: tuple[int, float] = (size, 0)
        self._pid = os.getpid()
        self._changed = threading.Condition()

    @property
    def limit(self) -> int:
        width, until = self._narrow
        return width if time.monotonic() < until else self.size + self._spare

    def take(self, patience: float | None = None) -> tuple[Link, bool]:
        """A link, and whether it is new. Raises `NoRoom` after `patience` seconds without one."""
        if self._pid != os.getpid():  # After a fork, even closing the parent's sockets harms it.
            self._inherited += [*self._idle, *self.in_use]
            self._idle, self.in_use, self._connecting = [], set(), 0
            self._pid, self._changed = os.getpid(), threading.Condition()
        while True:
            with self._changed:
                if not self._changed.wait_for(self._has_room, patience):
                    raise NoRoom
                if self._idle:
                    self.in_use.add(link := self._idle.pop())
                    return link, False
                self._connecting += 1
            if new := self._open():
                return new, True

    def _has_room(self) -> bool:
        return bool(self._idle) or len(self.in_use) + self._connecting < self.limit

    def _open(self) -> Link | None:
        """None if the server refused, while other links of the pool are open."""
        link = None
        try:
            link = self._connect()
        except Unavailable:
            if not (width := len(self.in_use) + len(self._idle)):
                raise
            self._narrow = width, time.monotonic() + timing.NARROW_POOL
        finally:
            with self._changed:
                self._connecting -= 1
                self.in_use.update([link] if link else [])
                self._changed.notify()
        return link

    def give_back(self, link: Link) -> None:
        reusable = link.end()
        with self._changed:
            if reusable := reusable and link in self.in_use and link not in self._retired:
                self._idle.append(link)
            self.forget(link)
        if not reusable:
            link.close()

    def forget(self, link: Link) -> None:
        """Frees the place of a link, which a stuck thread may never give back."""
        with self._changed:
            self.in_use.discard(link)
            self._retired.discard(link)
            self._changed.notify()

    def retire_those_in_use(self) -> None:
        """Each is closed when it is given back."""
        with self._changed:
            self._retired |= self.in_use

    def close_idle(self, keep: int = 0) -> None:
        with self._changed:
            self._idle, surplus = self._idle[:keep], self._idle[keep:]
        for link in surplus:
            link.close()
