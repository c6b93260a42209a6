"""Works on the lines, lone actions or chains that woke faster than Temporal can start workflows.

Runs are claimed in batches, and a pool of threads works through them: one thread for each slot, and
some spare ones for calls that wait without a slot, as at a limit. It starts more than a few only
when those are all held up, since sixteen threads make quick jobs a seventh slower than two do.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import time

from temporalio import activity as temporal

from corral.db.database import impatient
from corral.engine import jobs
from corral.engine.activity import Activity
from corral.engine.overflow import Overflow
from corral.engine.threads import in_thread
from corral.engine.watchdog import attend, heartbeats
from corral.model import limits, timing
from corral.model.contract import ActivityInput, ActivityResult, Progress, Then
from corral.model.errors import Unavailable
from corral.model.turns import HIGH

_SPARE_THREADS = 48
_QUICK_THREADS = 3  # the most that it starts while runs keep beginning
_BUSY = 0.5  # the share of a core above which another thread would only get in the way
_SMOOTHING = 0.2  # the weight of each tick in that share, so that one slow commit starts no thread


@temporal.defn
async def work_overflow(given: ActivityInput) -> ActivityResult:
    async with heartbeats() as worker:
        if any(
            each.input.workflow == given.workflow and not each.stopping.is_set()
            for each in worker.activities
        ):  # Temporal has given this process two, so another process may have none.
            await asyncio.sleep(timing.OVERFLOW_SHARING)
            return ActivityResult("again" if worker.peers_in_its_groups else "over")
        lead = Activity(worker, given)
        pool = _Pool(lead, overflow := Overflow(lead))
        worker.activities.add(lead)
        try:
            with contextlib.suppress(asyncio.CancelledError):  # The calls under way still end.
                await pool.run()
        finally:
            lead.stopping.set()
            try:
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.gather(*pool.threads, return_exceptions=True)
                with contextlib.suppress(asyncio.CancelledError, Unavailable):
                    await in_thread(overflow.share)
            finally:  # A worker's drain waits for it.
                worker.activities.discard(lead)
    then: Then = "over" if overflow.is_empty and not worker.draining else "again"
    return ActivityResult(then, progress=Progress("calculating", done=overflow.taken))


class _Pool:
    """It belongs to the event loop."""

    def __init__(self, lead: Activity, overflow: Overflow) -> None:
        self._lead, self._overflow, self._scheduler = lead, overflow, lead.worker.scheduler
        self._slots = lead.db.handlers.size + limits.HIGH_SLOTS * (overflow.turn.level == HIGH)
        self.threads: dict[asyncio.Future[ActivityResult], Activity] = {}

    async def run(self) -> None:
        """Keeps enough threads at work, until the overflow has been empty for a moment.

        While the process has no free slot, one thread waits for its turn at them. If the only
        thread waits in vain, the activity ends, so that it can come back in another worker.
        """
        overflow, threads, moves, may_wait = self._overflow, self.threads, 0, True
        idle_since = moved = last_call = time.monotonic()
        busy = 1.0
        while (
            not self._lead.worker.draining
            and time.monotonic() - idle_since < timing.OVERFLOW_LINGER
        ):
            is_full = self._free <= 0
            moved = moved if is_full and overflow.moves == moves else time.monotonic()
            with contextlib.suppress(Unavailable):
                tend = functools.partial(self._tend, is_full, time.monotonic() - moved)
                lacks_slot = await in_thread(tend)
                if lacks_slot and self._needs_a_waiter and (may_wait or threads):
                    self._start(1)
            moves, used, began = overflow.moves, time.process_time(), time.monotonic()
            if threads or not overflow.claimed:
                await asyncio.sleep(timing.OVERFLOW_TICK * (1 if overflow.claimed else 5))
            for ended in [each for each in threads if each.done()]:
                del threads[ended]
                may_wait = ended.result().progress.waiting_for is None
            share = (time.process_time() - used) / max(time.monotonic() - began, 1e-3)
            busy = busy + (min(share, 1) - busy) * _SMOOTHING if threads else 1
            last_call = last_call if overflow.moves == moves else time.monotonic()
            is_held_up = overflow.moves == moves and (
                not threads or time.monotonic() - last_call >= self._lead.habits.stall
            )
            if is_held_up or (busy < _BUSY and len(threads) < _QUICK_THREADS):
                self._start(min(len(overflow.claimed), self._free, len(threads) or 2))
            idle_since = idle_since if overflow.is_empty and not threads else time.monotonic()

    @property
    def _free(self) -> int:
        return self._scheduler.free(self._overflow.turn.level)

    @property
    def _needs_a_waiter(self) -> bool:
        """A thread that waits with a lower priority than the overflow's does not stand for it."""
        tickets, level = [each.ticket for each in self.threads.values()], self._overflow.turn.level
        own = [each for each in tickets if each.has_slot or each.turn.level >= level]
        return all(each.has_slot for each in own) and len(own) < self._slots

    def _start(self, count: int) -> None:
        for _ in range(min(count, self._slots + _SPARE_THREADS - len(self.threads))):
            activity = Activity(self._lead.worker, self._lead.input)
            activity.name, activity.stopping = self._lead.name, self._lead.stopping
            activity.habits = self._lead.habits
            self.threads[asyncio.ensure_future(attend(activity, self._work))] = activity

    def _work(self, activity: Activity) -> ActivityResult:
        jobs.work_through(activity, self._overflow)
        return ActivityResult()

    def _tend(self, is_full: bool, stalled_for: float) -> bool:
        """True if there is work that only lacks a slot."""
        impatient.set(True)  # as in the threads that work
        self._overflow.renew()
        if not is_full:
            self._overflow.refill()
        elif stalled_for > timing.OVERFLOW_STALL:  # Another worker may have a free slot.
            self._overflow.share()
        return is_full and self._overflow.has_more()
