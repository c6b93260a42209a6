"""The lines that one overflow activity has taken from the outbox.

It keeps a line's outbox rows, under a lease, until the line is idle or must wait. So if the worker
dies, another finds the line again, and a line that must wait goes back to the relay.
"""

from __future__ import annotations

import collections
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from corral.engine.activity import Activity
from corral.engine.intake import WaitingLines
from corral.engine.jobs import Blocked
from corral.model import timing
from corral.store import outbox
from corral.store.outbox_turns import Share

BATCH = 32
"""So many lines are leased or claimed at once, unless more may share a transaction."""
_MOST_LINES = 5000
_SHARED_LINES = 10
_NO_HURRY = timedelta(days=1)  # The relay hands such rows on whenever it has nothing more urgent.


@dataclass
class _Line:
    wakes: list[outbox.Wake] = field(default_factory=list)
    came: float = field(default_factory=time.monotonic)
    was_woken: bool = False
    """Whether a wake has come since the line was last looked at."""


class Leases:
    """A line that `take` has given is its taker's, until that appends it to `back` or `leaving`.

    Any thread may do so, or ask a question. Only one at a time may call the other methods.
    """

    def __init__(self, activity: Activity, share: str) -> None:
        self._activity, self._db, self._level = activity, activity.db, outbox.level_of(share)
        self._intake = activity.worker.intake(Share(share, "overflow"))
        self._lines: dict[str, _Line] = {}
        self._waiting = WaitingLines(self._intake.rota)
        self._new: dict[str, str] = {}
        """The tenant of each line that has not been looked at yet."""
        self.back: collections.deque[str] = collections.deque()
        self.leaving: collections.deque[tuple[str, Blocked | None]] = collections.deque()
        self._next_poll = 0.0
        self._has_let_go = False

    def __len__(self) -> int:
        return len(self._lines)

    def age(self, line: str) -> float:
        return time.monotonic() - self._lines[line].came

    def has_more(self) -> bool:
        """Whether `take` might give a line."""
        has_own = bool(self._waiting or self.back)
        return has_own or bool(self._intake.tenants(self._activity.clock.now(), 1))

    def refill(self) -> bool:
        """Lets go of the lines that need no more work, and leases others. True if any waits."""
        self._let_go()
        if self._has_let_go or time.monotonic() > self._next_poll:
            self._lease()
        return bool(self._waiting)

    def take(self, most: int) -> list[str]:
        """The lines whose turn it is."""
        names = self._waiting.take(most, self._activity.habits.size)
        for name in names:
            self._lines[name].was_woken = False
            self._new.pop(name, None)
        return names

    def renew(self) -> None:
        self._let_go()
        self._set_lease(self._lines, datetime.now(UTC) + timing.OUTBOX_LEASE)

    def give_up(self) -> None:
        """Ends the lease of every line that nobody has taken, for another activity to find."""
        self._let_go()
        self._set_lease(names := list(self._waiting), None)
        self._waiting, self._new = WaitingLines(self._intake.rota), {}
        for name in names:
            del self._lines[name]

    def _lease(self) -> None:
        """Takes lines of the next tenants, unless it has enough of theirs, or enough new tenants.

        While none of its lines ends, it takes few and seldom, so that other workers get some.
        """
        if len(set(self._new.values())) >= BATCH or len(self._lines) >= _MOST_LINES:
            return
        habits, now = self._activity.habits, self._activity.clock.now()
        tenants, wanted = self._intake.tenants(now, BATCH), max(BATCH, habits.demand)
        has_many = len(tenants) == BATCH
        has_peers = self._activity.worker.peers_in_its_groups > 0
        shares = has_peers and not (self._has_let_go or has_many)
        most, wakes = _SHARED_LINES if shares else wanted, []
        enough = max(habits.size, wanted // (len(tenants) or 1))
        if short := [each for each in tenants if self._waiting.count(each) < enough]:
            wakes = self._intake.lease(now, short, max(habits.size, most // len(tenants)), most)
        elif has_many:
            self._intake.pass_over(tenants[-1])
        pause = timing.OVERFLOW_POLL if not wakes else timing.OVERFLOW_SHARING * shares
        self._next_poll, self._has_let_go = time.monotonic() + pause, False
        for wake in wakes:
            if (line := self._lines.get(wake.workflow)) is None:
                line = self._lines[wake.workflow] = _Line()
                self._waiting.add(wake.workflow)
                self._new[wake.workflow] = wake.tenant
            line.wakes.append(wake)
            line.was_woken = True

    def _let_go(self) -> None:
        """Removes the rows of idle lines, and hands blocked lines back to the relay.

        A line that was woken after its last look stays for another, or that wake would be lost.
        """
        while self.back:
            self._waiting.add(self.back.popleft())
        now, leaving = self._activity.clock.now(), list(self.leaving.copy())
        gone, handed_back = set(), []
        for name, blocked in leaving:
            line, due = self._lines[name], (blocked and blocked.until) or now + _NO_HURRY
            if line.was_woken and due > now:
                continue
            gone.add(name)
            # After a change or a timer, a workflow of the line's own may be waiting to hear.
            if blocked or any(each.reason == "change" for each in line.wakes):
                level = blocked.run.priority if blocked else self._level
                handed_back.append(outbox.row(name, line.wakes[0].kind, level, due=due))
        if gone:
            with self._db.write(durable=False) as connection:
                outbox.remove(self._db, connection, self._wakes(gone))
                outbox.add(self._db, connection, handed_back)
            self._has_let_go = True
        for name, _ in leaving:
            self.leaving.popleft()
            if name in gone:
                del self._lines[name]
            else:
                self._waiting.add(name)

    def _wakes(self, names: Iterable[str]) -> list[outbox.Wake]:
        return [each for name in names for each in self._lines[name].wakes]

    def _set_lease(self, names: Iterable[str], until: datetime | None) -> None:
        if wakes := self._wakes(names):
            with self._db.write(durable=False) as connection:
                outbox.update(self._db, connection, wakes, leased_until=until)
