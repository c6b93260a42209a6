"""The lines that one overflow activity has taken from the outbox, and the heads it has claimed.

It keeps a line's rows, under a lease, until the line is idle or must wait. So if the worker dies,
another finds the line again, and a line that must wait goes back to its own workflow. So do lines
that stay busy for long, a few at a time, so that Temporal's UI shows them.
"""

from __future__ import annotations

import collections
import contextlib
import threading
import time
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from corral.engine import jobs
from corral.engine.activity import Activity
from corral.engine.jobs import Blocked
from corral.model.rows import RunRow
from corral.store import claims, lines, outbox
from corral.store.claims import Claim, Owner, Taken
from corral.store.runs import Fenced

_HEADS = 32
_SHARE = 10
_SHARING_SECONDS = 0.25
_BATCH_SECONDS = 0.2
_RENEW_SECONDS = 2
_STAY_SECONDS = 15
_LEAVING_SECONDS = 0.5
_POLL_SECONDS = 0.05
_NO_HURRY = timedelta(days=1)  # The relay hands such rows on whenever it has nothing more urgent.


class Overflow:
    def __init__(self, activity: Activity) -> None:
        self._activity, self._db = activity, activity.db
        self._group = lines.group_of(activity.input.workflow)
        self._owner = Owner(activity.name, fresh=True)
        self._rows: dict[str, list[outbox.Wake]] = {}
        self._came: dict[str, float] = {}
        self._unclaimed: collections.deque[str] = collections.deque()
        """The lines that are to be looked at again. No thread is working on one of these."""
        self._blocked: collections.deque[tuple[str, Blocked | None]] = collections.deque()
        self._mutex = threading.Lock()
        self._renewed = time.monotonic()
        self._polled = self._claimed = self._left = 0.0
        self._batch = _HEADS
        self._has_let_go = False
        self.heads: collections.deque[Claim[RunRow]] = collections.deque()
        self.taken = 0
        """How many heads threads have taken so far."""

    @property
    def is_empty(self) -> bool:
        return not self._rows

    def has_more(self) -> bool:
        """Whether a further thread might find work."""
        now = self._activity.clock.now()
        has_own = bool(self.heads or self._unclaimed)
        return has_own or outbox.has_free(self._db, "overflow", now, self._group)

    def take(self) -> Claim[RunRow] | None:
        """A claimed head for a thread, which must give its line back with `done`."""
        if not self.heads:
            self.refill()
        try:
            head = self.heads.popleft()
        except IndexError:
            return None
        self.taken += 1
        return head

    def done(self, run: RunRow, blocked: Blocked | None = None) -> None:
        line, now = run.workflow, time.monotonic()
        has_stayed = now - self._came[line] > _STAY_SECONDS and now - self._left > _LEAVING_SECONDS
        if has_stayed and not blocked:
            blocked, self._left = Blocked(run, self._activity.clock.now()), now
        if blocked:
            self._blocked.append((line, blocked))
        else:
            self._unclaimed.append(line)

    def refill(self) -> None:
        """Claims more heads if none is left, and lets go of the lines that need no more work."""
        with self._mutex:
            while not self.heads and not self._activity.stopping.is_set():
                may_look = self._has_let_go or time.monotonic() > self._polled
                if may_look and len(self._unclaimed) < self._batch:
                    self._lease()
                if not (self._unclaimed or self._blocked):
                    return
                self._claim()

    def renew(self) -> None:
        """Keeps the lease on all of its rows. It does nothing if that was done lately."""
        if time.monotonic() - self._renewed > _RENEW_SECONDS:
            with self._mutex:
                self._set_lease(self._rows, datetime.now(UTC) + outbox.LEASE)
            self._renewed = time.monotonic()

    def share(self) -> None:
        """Gives up every line that no thread is working on, for another activity to take."""
        with self._mutex:
            while self.heads:
                with contextlib.suppress(IndexError, Fenced):
                    run = self.heads.pop().run
                    self._unclaimed.append(run.workflow)
                    with self._db.write(durable=False) as connection:
                        claims.give_back(self._db, connection, run)
            self._let_go()
            spare = list(self._unclaimed)
            self._set_lease(spare, None)
            for _ in spare:
                self._forget(self._unclaimed.popleft())

    def _lease(self) -> None:
        """While none of its lines ends, it takes few and seldom, so that other workers get some."""
        shares = self._activity.worker.peers > 0 and not self._has_let_go
        most, self._has_let_go = _SHARE if shares else _HEADS, False
        wakes = outbox.lease(self._db, "overflow", self._activity.clock.now(), most, self._group)
        pause = _POLL_SECONDS if not wakes else _SHARING_SECONDS * shares
        self._polled = time.monotonic() + pause
        for wake in wakes:
            if wake.workflow not in self._rows:
                self._came[wake.workflow] = time.monotonic()
                self._unclaimed.append(wake.workflow)
            self._rows.setdefault(wake.workflow, []).append(wake)

    def _claim(self) -> None:
        """It claims what the threads will begin in a moment, at their last pace."""
        activity, now = self._activity, time.monotonic()
        was_quick, self._claimed = now - self._claimed < _BATCH_SECONDS, now
        self._batch = min(2 * self._batch, _HEADS) if was_quick else max(1, self._batch // 2)
        most = min(max(self._batch, activity.worker.scheduler.free), len(self._unclaimed))
        some = [self._unclaimed.popleft() for _ in range(most)]
        left = set(some)
        try:
            for claim in jobs.claim_ready(activity, some, self._owner) if some else ():
                self.heads.append(claim)
                left.remove(claim.run.workflow)
            fronts = jobs.fronts(activity, left) if left else {}
            for line in list(left):
                found = self._look(fronts[line]) if line in fronts else None
                left.remove(line)
                if isinstance(found, Claim):
                    self.heads.append(found)
                else:
                    self._blocked.append((line, found))
        except Fenced:  # A row has changed since it was read, so the rest get another look.
            pass
        finally:
            self._unclaimed.extend(left)
        self._let_go()

    def _look(self, front: lines.Front) -> Claim[RunRow] | Blocked:
        activity = self._activity
        try:
            return jobs.blocked(activity, front) or jobs.claim_front(
                activity, front.run, self._owner
            )
        except Taken:
            return Blocked(front.run, activity.clock.now() + timedelta(seconds=2))

    def _let_go(self) -> None:
        """Removes the rows of idle lines, and hands blocked lines back to the relay."""
        if not (leaving := dict(self._blocked.copy())):
            return
        later, back = self._activity.clock.now() + _NO_HURRY, []
        for line, blocked in leaving.items():
            rows = self._rows[line]
            # After a change or a timer, a workflow of the line's own may be waiting to hear.
            if blocked or any(each.reason == "change" for each in rows):
                due = blocked.until if blocked and blocked.until else later
                back.append(outbox.row(line, rows[0].kind, "change", due))
        with self._db.write(durable=False) as connection:
            outbox.remove(self._db, connection, [w for line in leaving for w in self._rows[line]])
            outbox.add(self._db, connection, back)
        self._has_let_go = True
        for _ in leaving:
            self._forget(self._blocked.popleft()[0])

    def _forget(self, line: str) -> None:
        del self._rows[line], self._came[line]

    def _set_lease(self, which: Iterable[str], until: datetime | None) -> None:
        if held := [each for line in which for each in self._rows[line]]:
            with self._db.write(durable=False) as connection:
                outbox.update(self._db, connection, held, leased_until=until)
