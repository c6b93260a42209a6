"""The runs that one overflow activity has claimed, and which its threads take.

Each priority of a queue or task has an overflow of its own, and within it the tenants take turns.
Lines that stay busy for long go back to workflows of their own, a few at a time, so that Temporal's
UI shows them.
"""

from __future__ import annotations

import collections
import contextlib
import threading
import time
from collections.abc import Callable

from corral.engine import jobs
from corral.engine.activity import Activity
from corral.engine.jobs import Blocked
from corral.engine.leases import BATCH, Leases
from corral.engine.scheduler import Request
from corral.model import naming, timing
from corral.model.errors import Unavailable
from corral.model.rows import RunRow
from corral.model.turns import HIGH, Turn
from corral.store import claims, lines, outbox
from corral.store.claims import Claim, Owner
from corral.store.runs import Fenced


class Overflow:
    """The threads pop from `claimed` with no lock, so they never wait for a claim of another's.

    All else belongs to whoever has `_mutex`.
    """

    def __init__(self, activity: Activity) -> None:
        self._activity, self._db = activity, activity.db
        share = activity.input.workflow.rpartition("/")[0]
        self.turn = Turn(outbox.level_of(share), naming.group_of(share))
        self._owner = Owner(activity.name, fresh=True)
        self._mutex = threading.Lock()
        self._lines = Leases(activity, share)
        self.claimed: collections.deque[Claim[RunRow]] = collections.deque()
        self._renewed_at = time.monotonic()
        self._claimed_at = self._moved_out_at = 0.0
        self._batch = 1
        self.taken = 0
        """How many runs the threads have taken so far."""

    @property
    def is_empty(self) -> bool:
        return not self._lines

    @property
    def moves(self) -> int:
        """A number that rises as long as calls keep beginning."""
        return self.taken + self._activity.habits.shared_calls

    @property
    def _runs_short(self) -> bool:
        """Whether it has too few claims for the next transaction."""
        return len(self.claimed) < self._activity.habits.demand

    def has_more(self) -> bool:
        """Whether a further thread might find work."""
        return bool(self.claimed) or self._lines.has_more()

    def take(self, activity: Activity) -> Claim[RunRow] | None:
        if interrupted := activity.claim:  # A timeout or an outage has ended the work on it.
            if activity.faults:
                return interrupted
            self.give_back(activity, interrupted.run, None)
        while not activity.stopping.is_set():
            activity.take_slot_to_claim(Request(self.turn))
            if self._runs_short:
                self.refill()
            try:
                claim = self.claimed.popleft()
            except IndexError:
                return None
            if claim.run.priority >= self.turn.level or activity.worker.scheduler.free() > 0:
                self.taken += 1
                return claim
            try:  # Threads that wait with a lower priority could fill the overflow.
                self._unclaim(claim.run)
            finally:
                self._move_out(claim.run)
        return None

    def take_more(self, wanted: Callable[[RunRow], bool], most: int) -> list[Claim[RunRow]]:
        found: list[Claim[RunRow]] = []
        others: list[Claim[RunRow]] = []
        with contextlib.suppress(IndexError):
            while len(found) < most:
                claim = self.claimed.popleft()
                (found if wanted(claim.run) else others).append(claim)
        self.claimed.extendleft(reversed(others))
        self.taken += len(found)
        return found

    def note(self, activity: Activity, job: RunRow) -> None:
        self.taken += 1

    def give_back(self, activity: Activity, run: RunRow, blocked: Blocked | None) -> None:
        activity.release()
        activity.forget()
        activity.claim, name, now = None, run.workflow, time.monotonic()
        has_stayed = self._lines.age(name) > timing.OVERFLOW_STAY
        if blocked or lines.ends_with(run):
            self._lines.leaving.append((name, blocked))
        elif has_stayed and now - self._moved_out_at > timing.OVERFLOW_LEAVING:
            self._moved_out_at = now
            self._move_out(run)
        elif urgent := self._more_urgent_front(name):
            self._move_out(urgent)
        else:
            self._lines.back.append(name)

    def refill(self) -> None:
        """Claims more runs if too few are left, and lets go of the lines that need no more work."""
        with self._mutex:
            while self._runs_short and not self._activity.stopping.is_set():
                if not self._lines.refill():
                    return
                self._claim()

    def renew(self) -> None:
        """Keeps the lease on all of its rows. It does nothing if that was done lately."""
        if time.monotonic() - self._renewed_at > timing.OVERFLOW_RENEWAL:
            with self._mutex:
                self._lines.renew()
                self._renewed_at = time.monotonic()

    def share(self) -> None:
        """Gives up every line that no thread is working on, for another activity to take."""
        with self._mutex:
            while self.claimed:
                with contextlib.suppress(IndexError):
                    run = self.claimed.pop().run
                    self._lines.back.append(run.workflow)
                    self._unclaim(run)
            self._lines.give_up()

    def _claim(self) -> None:
        """It claims what the threads will begin in a moment, at their last pace."""
        activity, now = self._activity, time.monotonic()
        pace = self._batch / max(now - self._claimed_at, 1e-6)
        self._batch = max(1, min(int(pace * timing.OVERFLOW_BATCH), 4 * self._batch, BATCH))
        self._claimed_at, free = now, activity.worker.scheduler.free(self.turn.level)
        wanted = max(self._batch, free, activity.habits.demand)
        names = self._lines.take(wanted)
        found: dict[str, Claim[RunRow] | Blocked | RunRow | None] = {}
        try:
            for name, front in jobs.claim_next(activity, names, self._owner):
                found[name] = front
        except Fenced:  # A row has changed since it was read, so the rest get another look.
            pass
        finally:
            for name in names:  # The database gives them in any order.
                if isinstance(front := found.get(name), Claim):
                    self.claimed.append(front)
                elif isinstance(front, RunRow) or name not in found:
                    self._lines.back.append(name)
                else:
                    self._lines.leaving.append((name, front))

    def _more_urgent_front(self, line: str) -> RunRow | None:
        """It looks only while slow calls fill the slots. Otherwise the line's turn comes soon."""
        activity, since = self._activity, time.monotonic() - self._claimed_at
        is_quick = self._batch == BATCH and since < timing.OVERFLOW_BATCH
        if self.turn.level == HIGH or is_quick or activity.worker.scheduler.free() > 0:
            return None
        with contextlib.suppress(Unavailable), self._db.read() as connection:
            now, queues = activity.clock.now(), activity.registry.queues
            front = lines.fronts(self._db, connection, [line], now, queues).get(line)
            return front.run if front and front.run.priority > self.turn.level else None
        return None

    def _move_out(self, run: RunRow) -> None:
        self._lines.leaving.append((run.workflow, Blocked(run, self._activity.clock.now())))

    def _unclaim(self, run: RunRow) -> None:
        with contextlib.suppress(Fenced), self._db.write(durable=False) as connection:
            claims.give_back(self._db, connection, run)
