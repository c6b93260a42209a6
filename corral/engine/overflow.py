"""The lines that one overflow activity has taken from the outbox, and the runs it has claimed.

It keeps a line's outbox rows, under a lease, until the line is idle or must wait. So if the worker
dies, another finds the line again, and a line that must wait goes back to its own workflow. So do
lines that stay busy for long, a few at a time, so that Temporal's UI shows them.

Each priority of a queue or task has an overflow of its own, and within it the tenants take turns.
"""

from __future__ import annotations

import collections
import contextlib
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from corral.engine import jobs
from corral.engine.activity import Activity
from corral.engine.intake import WaitingLines
from corral.engine.jobs import Blocked
from corral.engine.scheduler import Request
from corral.model import naming, timing
from corral.model.rows import RunRow
from corral.model.turns import Turn
from corral.store import claims, lines, outbox
from corral.store.claims import Claim, Owner
from corral.store.outbox_turns import Share
from corral.store.runs import Fenced

_MOST_CLAIMED = 32
_MOST_LINES = 5000
_SHARED_LINES = 10
_NO_HURRY = timedelta(days=1)  # The relay hands such rows on whenever it has nothing more urgent.


@dataclass
class _Line:
    wakes: list[outbox.Wake] = field(default_factory=list)
    came: float = field(default_factory=time.monotonic)
    was_woken: bool = False
    """Whether a wake has come since the line was last looked at."""


class Overflow:
    """Each line is in `_unclaimed`, `claimed`, `_back` or `_leaving`, or a thread is working on it.

    The threads pop from `claimed` and append to the last two with no lock, so that they never
    wait for a claim that another is making. All else belongs to whoever has `_mutex`.
    """

    def __init__(self, activity: Activity) -> None:
        self._activity, self._db = activity, activity.db
        share = activity.input.workflow.rpartition("/")[0]
        self.turn = Turn(outbox.level_of(share), naming.group_of(share))
        self._intake = activity.worker.intake(Share(share, "overflow"))
        self._owner = Owner(activity.name, fresh=True)
        self._mutex = threading.Lock()
        self._lines: dict[str, _Line] = {}
        self._unclaimed = WaitingLines(self._intake.rota)
        self._new: dict[str, str] = {}
        """The tenant of each line that it has not looked at yet."""
        self._back: collections.deque[str] = collections.deque()
        self.claimed: collections.deque[Claim[RunRow]] = collections.deque()
        self._leaving: collections.deque[tuple[str, Blocked | None]] = collections.deque()
        self._renewed_at = time.monotonic()
        self._next_poll = self._claimed_at = self._moved_out_at = 0.0
        self._batch = 1
        self._has_let_go = False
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
        has_own = bool(self.claimed or self._unclaimed or self._back)
        return has_own or bool(self._intake.tenants(self._activity.clock.now(), 1))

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
            if claim.run.priority >= self.turn.level or not self._is_misplaced(claim.run):
                self.taken += 1
                return claim
            try:
                self._unclaim(claim.run)
            finally:
                self._move_out(claim.run)
        return None

    def _is_misplaced(self, run: RunRow) -> bool:
        """Whether it belongs in another priority's overflow. That matters only if slots are few."""
        scheduler = self._activity.worker.scheduler
        return run.priority != self.turn.level and scheduler.free() <= 0

    def _move_out(self, run: RunRow) -> None:
        self._leaving.append((run.workflow, Blocked(run, self._activity.clock.now())))

    def _unclaim(self, run: RunRow) -> None:
        with contextlib.suppress(Fenced), self._db.write(durable=False) as connection:
            claims.give_back(self._db, connection, run)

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
        has_stayed = now - self._lines[name].came > timing.OVERFLOW_STAY
        if blocked or lines.ends_with(run):
            self._leaving.append((name, blocked))
        elif has_stayed and now - self._moved_out_at > timing.OVERFLOW_LEAVING:
            self._moved_out_at = now
            self._move_out(run)
        elif self._is_misplaced(run):
            self._move_out(run)
        else:
            self._back.append(name)

    def refill(self) -> None:
        """Claims more runs if too few are left, and lets go of the lines that need no more work."""
        with self._mutex:
            while self._runs_short and not self._activity.stopping.is_set():
                self._let_go()
                if self._has_let_go or time.monotonic() > self._next_poll:
                    self._lease()
                if not self._unclaimed:
                    return
                self._claim()

    def renew(self) -> None:
        """Keeps the lease on all of its rows. It does nothing if that was done lately."""
        if time.monotonic() - self._renewed_at > timing.OVERFLOW_RENEWAL:
            with self._mutex:
                self._let_go()
                self._set_lease(self._lines, datetime.now(UTC) + timing.OUTBOX_LEASE)
                self._renewed_at = time.monotonic()

    def share(self) -> None:
        """Gives up every line that no thread is working on, for another activity to take."""
        with self._mutex:
            while self.claimed:
                with contextlib.suppress(IndexError):
                    run = self.claimed.pop().run
                    self._unclaimed.add(run.workflow)
                    self._unclaim(run)
            self._let_go()
            self._unclaimed.give_up(self._end_leases)

    def _end_leases(self, names: list[str]) -> None:
        self._set_lease(names, None)
        for name in names:
            del self._lines[name]
        self._new.clear()

    def _lease(self) -> None:
        """Takes lines of the next tenants, unless it has enough of theirs, or enough new tenants.

        While none of its lines ends, it takes few and seldom, so that other workers get some.
        """
        habits, now = self._activity.habits, self._activity.clock.now()
        if len(set(self._new.values())) >= _MOST_CLAIMED or len(self._lines) >= _MOST_LINES:
            return
        tenants, wakes = self._intake.tenants(now, _MOST_CLAIMED), []
        is_crowded = len(tenants) == _MOST_CLAIMED
        shares = self._activity.worker.peers > 0 and not (self._has_let_go or is_crowded)
        wanted = max(_MOST_CLAIMED, habits.demand)
        most = _SHARED_LINES if shares else wanted
        enough = max(habits.size, wanted // (len(tenants) or 1))
        if short := [each for each in tenants if self._unclaimed.count(each) < enough]:
            wakes = self._intake.lease(now, short, max(habits.size, most // len(tenants)), most)
        elif is_crowded:
            self._intake.pass_over(tenants[-1])
        pause = timing.OVERFLOW_POLL if not wakes else timing.OVERFLOW_SHARING * shares
        self._next_poll, self._has_let_go = time.monotonic() + pause, False
        for wake in wakes:
            if (line := self._lines.get(wake.workflow)) is None:
                line = self._lines[wake.workflow] = _Line()
                self._unclaimed.add(wake.workflow)
                self._new[wake.workflow] = wake.tenant
            line.wakes.append(wake)
            line.was_woken = True

    def _claim(self) -> None:
        """It claims what the threads will begin in a moment, at their last pace."""
        activity, now = self._activity, time.monotonic()
        pace = self._batch / max(now - self._claimed_at, 1e-6)
        self._batch = max(1, min(int(pace * timing.OVERFLOW_BATCH), 4 * self._batch, _MOST_CLAIMED))
        self._claimed_at, free = now, activity.worker.scheduler.free(self.turn.level)
        wanted = max(self._batch, free, activity.habits.demand)
        names = self._unclaimed.take(wanted, activity.habits.size)
        found: dict[str, Claim[RunRow] | Blocked | RunRow | None] = {}
        for name in names:
            self._lines[name].was_woken = False
            self._new.pop(name, None)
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
                    self._unclaimed.add(name)
                else:
                    self._leaving.append((name, front))

    def _let_go(self) -> None:
        """Removes the rows of idle lines, and hands blocked lines back to the relay.

        A line that was woken after its last look stays for another, or that wake would be lost.
        """
        while self._back:
            self._unclaimed.add(self._back.popleft())
        now, leaving = self._activity.clock.now(), list(self._leaving.copy())
        gone, handed_back = set(), []
        for name, blocked in leaving:
            line, due = self._lines[name], (blocked and blocked.until) or now + _NO_HURRY
            if line.was_woken and due > now:
                continue
            gone.add(name)
            # After a change or a timer, a workflow of the line's own may be waiting to hear.
            if blocked or any(each.reason == "change" for each in line.wakes):
                level = blocked.run.priority if blocked else self.turn.level
                handed_back.append(outbox.row(name, line.wakes[0].kind, level, due=due))
        if gone:
            with self._db.write(durable=False) as connection:
                outbox.remove(self._db, connection, self._wakes(gone))
                outbox.add(self._db, connection, handed_back)
            self._has_let_go = True
        for name, _ in leaving:
            self._leaving.popleft()
            if name in gone:
                del self._lines[name]
            else:
                self._unclaimed.add(name)

    def _wakes(self, names: Iterable[str]) -> list[outbox.Wake]:
        return [each for name in names for each in self._lines[name].wakes]

    def _set_lease(self, names: Iterable[str], until: datetime | None) -> None:
        if wakes := self._wakes(names):
            with self._db.write(durable=False) as connection:
                outbox.update(self._db, connection, wakes, leased_until=until)
