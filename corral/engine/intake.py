"""Has the tenants of one queue or task take turns, in the relay and in the overflow.

A turn is one row or line, or as many as may share a transaction.
"""

from __future__ import annotations

import collections
import heapq
import itertools
from collections.abc import Iterator
from datetime import datetime

from corral.db.database import Database
from corral.model import naming
from corral.model.turns import Rota, Turn
from corral.store import outbox_turns
from corral.store.outbox import Wake
from corral.store.outbox_turns import Share


class Intake:
    """Leases a share's rows, and goes on each time with the tenant after the last one's.

    It outlasts any one activity, so that the first tenant in the alphabet has no advantage.
    """

    def __init__(self, db: Database, share: Share) -> None:
        self._db, self._share = db, share
        self._last = ""
        self.rota = Rota()

    def tenants(self, now: datetime, most: int) -> list[str]:
        """The next ones that have rows to lease."""
        return outbox_turns.tenants(self._db, self._share, now, self._last, most)

    def lease(self, now: datetime, tenants: list[str], each: int, most: int) -> list[Wake]:
        """Up to `each` rows of every one of `tenants`, which are in the order of their turns."""
        wakes = outbox_turns.lease(self._db, self._share, now, tenants, each, most)
        served = {wake.tenant for wake in wakes}
        self._last = next((name for name in reversed(tenants) if name in served), self._last)
        return wakes

    def pass_over(self, tenant: str) -> None:
        self._last = tenant


class WaitingLines:
    """Gives lines out by tenant. The one whose last turn is longest ago goes next."""

    def __init__(self, rota: Rota) -> None:
        self._rota, self._arrivals = rota, itertools.count()
        self._lines: dict[str, collections.deque[str]] = {}
        self._order: list[tuple[int, int, str]] = []

    def __bool__(self) -> bool:
        return bool(self._lines)

    def __iter__(self) -> Iterator[str]:
        return itertools.chain.from_iterable(self._lines.values())

    def count(self, tenant: str) -> int:
        return len(self._lines.get(tenant, ()))

    def add(self, line: str) -> None:
        if (tenant := naming.tenant_of(line)) not in self._lines:
            self._lines[tenant] = collections.deque()
            self._line_up(tenant)
        self._lines[tenant].append(line)

    def take(self, most: int, in_a_turn: int) -> list[str]:
        taken: list[str] = []
        while self._lines and len(taken) < most:
            tenant = heapq.heappop(self._order)[-1]
            its, room = self._lines[tenant], most - len(taken)
            turn = min(in_a_turn, room) if self._order else room
            taken += (its.popleft() for _ in range(min(turn, len(its))))
            self._rota.serve(Turn(tenant=tenant))
            if its:
                self._line_up(tenant)
            else:
                del self._lines[tenant]
        return taken

    def _line_up(self, tenant: str) -> None:
        last = self._rota.last_turn(Turn(tenant=tenant))
        heapq.heappush(self._order, (last, next(self._arrivals), tenant))
