"""Permission from rate and concurrency limits to make the calls of one transaction.

It is taken before the transaction begins, so that no handlers conflict over a limit's row, and no
rollback gives back a call that was made.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import math
import secrets
import threading
import time
from collections.abc import Iterable, Mapping
from datetime import timedelta

from corral.db.link import Link
from corral.db.pool import NoRoom
from corral.engine.activity import Activity
from corral.engine.worker import WorkerState
from corral.model import timing
from corral.model.errors import Unavailable
from corral.model.rates import Limit, declared_name
from corral.model.rows import Claimable
from corral.store import permit_rows, permit_upkeep, permits, workers
from corral.store.claims import Claim
from corral.store.permit_rows import Entry
from corral.store.waitlist import Waitlist
from corral.tasks import tenants

_LATE_TRIES = 3
_MOST_THREADS = 64  # that wait at limits, in one process


class Parked(Exception):
    """The call would wait for long. Its run keeps its place, and is woken when its turn nears."""


class Permit:
    def __init__(
        self, activity: Activity, claim: Claim[Claimable], calls: Mapping[Limit, int]
    ) -> None:
        """`calls` says how many of the transaction's calls count against each limit."""
        self._activity, self._db = activity, activity.db
        self._worker, self._clock = activity.worker, activity.clock
        run, name = claim.run, f"{self._worker.id}/{secrets.token_hex(6)}"
        is_adopted = run.tenant is not None
        tenant = run.tenant if is_adopted else tenants.of_earlier(activity.registry, run.context)
        self._asker = permits.Asker(run, claim.tag, name, tenant or "")
        self._calls = {limit.of_tenant(self._asker.tenant): n for limit, n in calls.items()}
        self._first = self._clock.now()
        self._used: dict[Limit, int] = {}
        self._paced: dict[Limit, float] = {}
        self._times_late = 0
        self._has_room = threading.Event()

    @classmethod
    def of(
        cls, activity: Activity, claim: Claim[Claimable], limit: Limit | None, calls: int = 1
    ) -> Permit | None:
        return cls(activity, claim, {limit: calls}) if limit else None

    @classmethod
    def of_batch(
        cls, activity: Activity, claim: Claim[Claimable], limits: Iterable[Limit | None]
    ) -> Permit | None:
        """`limits` has the limit of each action of a flow's batch."""
        calls = collections.Counter(filter(None, limits))
        return cls(activity, claim, calls) if calls else None

    @property
    def longest_pause(self) -> float:
        """How long `pace` may keep the transaction idle."""
        return max(each.spacing for each in self._calls) + 2 * timing.PERMIT_PATIENCE

    def take(self) -> float:
        """Waits for a place at each limit. Gives the `time.monotonic` at which a call may begin."""
        self._worker.permits.add(self._asker.worker)
        self._used = dict.fromkeys(self._calls, 0)
        self._worker.permit_waits[self._asker.worker] = self._has_room
        try:
            return self._ask_until(time.monotonic() + timing.PERMIT_PATIENCE)
        finally:
            del self._worker.permit_waits[self._asker.worker]

    def _ask_until(self, ends: float) -> float:
        while True:
            self._has_room.clear()
            with self._db.write(durable=False) as connection:
                now = self._clock.now()
                is_patient = time.monotonic() < ends and _has_threads(self._worker)
                state, self._first = permits.ask(
                    self._db, connection, self._asker, self._calls, now, is_patient
                )
            if state == "parked":
                raise Parked
            if state == "waiting":
                self._wait_for_room(ends, is_early=self._first > now)
            if self._activity.stopping.is_set():
                raise NoRoom
            if state == "calling":
                return time.monotonic() + self._left()

    def _wait_for_room(self, ends: float, is_early: bool) -> None:
        """Sleeps for as long as the rate demands, or else until enough calls have ended.

        It is told when one of this worker's calls makes room. For other workers' it polls the
        waitlist without locking it, and less often from further back in it.
        """
        self._activity.free_slot()
        if is_early:
            self._activity.sleep(max(0, self._left()))
            return
        place = 1
        while place > 0 and time.monotonic() < ends and not self._activity.stopping.is_set():
            pause = max(place / 4, 1) * timing.PERMIT_POLL if self._worker.peers else math.inf
            if self._has_room.wait(min(pause, timing.PERMIT_UPKEEP)):
                return
            with self._db.read() as connection:
                now = self._clock.now()
                place = permits.place(self._db, connection, self._asker, self._calls, now)

    def admits(self, link: Link) -> bool:
        """False if the transaction has begun so late that its call would crowd other calls.

        A worker knows of its own calls only. So a late call goes by those if the worker is the only
        one, or if the call has been late time and again and would otherwise starve.
        """
        worker, rates = self._worker, [each for each in self._calls if each.rate]
        if worker.peers and any(-self._left() > _leeway(each) for each in rates):
            self._times_late += 1
            if self._times_late < _LATE_TRIES:
                return False
        with worker.last_calls_lock:
            now = self._clock.ticks()
            free = {e: worker.last_calls.get(e.name, -math.inf) + e.spacing for e in rates}
            if any(at - now > _leeway(limit) for limit, at in free.items()):
                return False
            for limit, at in free.items():
                others = (self._calls[limit] - 1) * limit.spacing
                worker.last_calls[limit.name] = max(at, now) + others
        # Right after a late call, a moment's wait is cheaper than asking for another time.
        close = max((at - now - limit.spacing / 2 for limit, at in free.items()), default=0)
        time.sleep(min(max(close, 0), timing.PERMIT_NUDGE))
        link.on_end.append(lambda: self._worker.permits.discard(self._asker.worker))
        return True

    def pace(self, limit: Limit | None) -> None:
        """Waits, inside a flow's batch, until the rate allows its next action."""
        if limit is None or not limit.rate:
            return
        limit = limit.of_tenant(self._asker.tenant)
        passed = (-self._left() - _leeway(limit)) / limit.spacing
        place = max(self._used[limit], int(passed + 1) if passed > 0 and self._has_begun else 0)
        due = self._first + timedelta(seconds=place * limit.spacing)
        self._used[limit] = place + 1
        # Slow actions have missed the times reserved for them, so it reserves another. That is
        # needless where there is one writer, since nobody else can call meanwhile.
        if place >= self._calls[limit] and not self._db.one_writer:
            with self._db.write(durable=False) as connection:
                waitlist = Waitlist(self._db, connection, limit, self._clock.now())
                waitlist.reserve(due := waitlist.free_at, 1)
        left = (due - self._clock.now()).total_seconds()
        # An action that began late is not followed at once by the next.
        since = self._clock.ticks() - self._paced.get(limit, -math.inf)
        time.sleep(max(0, left, limit.spacing / 2 - since))
        self._paced[limit] = self._clock.ticks()

    def give_back(self) -> None:
        """Frees its places at the limits. If the database is down, `tend` does that later."""
        self._worker.permits.discard(self._asker.worker)
        with contextlib.suppress(Unavailable):
            with self._db.write(durable=False) as connection:
                now, has_threads = self._clock.now(), _has_threads(self._worker)
                freed = permits.give_back(
                    self._db, connection, self._asker, self._calls, now, has_threads
                )
            for entry in freed:
                if has_room := self._worker.permit_waits.get(entry.worker or ""):
                    has_room.set()

    @property
    def _has_begun(self) -> bool:
        return any(self._used.values())

    def _left(self) -> float:
        return (self._first - self._clock.now()).total_seconds()


def _leeway(limit: Limit) -> float:
    """How many seconds a call may be off its time, so that at most one more fits in a period."""
    return min(max(0.8 * limit.spacing, 0.05), 1)


def _has_threads(worker: WorkerState) -> bool:
    """Each tenant's waitlist may keep threads waiting, and together they must not take them all."""
    return len(worker.permit_waits) < _MOST_THREADS


def tend(worker: WorkerState) -> None:
    """Frees the places of calls that are gone, and wakes the runs whose turn is near."""
    db, clock, limits = worker.db, worker.registry.clock, dict(worker.registry.limits)
    now, lead = clock.now(), permits.lead(_has_threads(worker))
    with db.read() as connection:
        entries = permit_rows.all_present(db, connection)
        alive = workers.live(db, connection).tasks if entries else {}
        soon = now + timedelta(seconds=lead)
        gone: dict[str, list[Entry]] = {
            name: []
            for limit in limits.values()
            for name in permit_upkeep.with_room(db, connection, limit, soon)
        }
    for entry in entries:
        if permit_upkeep.has_not_come(entry, now) or _is_orphan(entry, worker, alive):
            gone.setdefault(entry.name, []).append(entry)
        elif entry.state == "woken":  # Its run may have been stopped.
            gone.setdefault(entry.name, [])
    for name, its_gone in gone.items():
        if declared := limits.get(declared_name(name)):
            with db.write(durable=False) as connection:
                limit = dataclasses.replace(declared, name=name)
                permit_upkeep.tend(db, connection, limit, its_gone, clock.now(), lead)
    for limit in limits.values():
        permit_upkeep.forget_idle(db, limit, now)
    _forget_last_calls(worker, limits)


def _forget_last_calls(worker: WorkerState, limits: Mapping[str, Limit]) -> None:
    """A call that is a whole spacing ago delays no other."""
    with worker.last_calls_lock:
        now = worker.registry.clock.ticks()
        worker.last_calls = {
            name: at
            for name, at in worker.last_calls.items()
            if (limit := limits.get(declared_name(name))) and at + limit.spacing > now
        }


def _is_orphan(entry: Entry, worker: WorkerState, alive: Mapping[str, object]) -> bool:
    if entry.worker is None:
        return False
    its_worker = entry.worker.partition("/")[0]
    return (
        entry.worker not in worker.permits if its_worker == worker.id else its_worker not in alive
    )
