"""Works on the lines, lone actions or chains that woke faster than Temporal can start workflows.

Heads are claimed in batches, and a few threads work through them. Whenever those threads all stay
in their calls, more are started, so that a slow job delays no other.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import time

from temporalio import activity as temporal

from corral.db.database import impatient
from corral.db.pool import NoRoom
from corral.engine import jobs
from corral.engine.activity import Activity
from corral.engine.overflow import Overflow
from corral.engine.threads import in_thread
from corral.engine.watchdog import attend, heartbeats
from corral.model.contract import ActivityInput, ActivityResult, Progress, Then
from corral.model.errors import Unavailable
from corral.model.rows import RunRow
from corral.store.runs import Fenced

_TICK = 0.02
_BUSY = 0.5  # the share of a core above which another thread would only get in the way
_MOST_WAITING = 48  # threads whose calls wait without a slot, as at a limit
_LINGER_SECONDS = 1
_STALLED_SECONDS = 0.3


Threads = dict[asyncio.Future[ActivityResult], Activity]


@temporal.defn
async def work_overflow(given: ActivityInput) -> ActivityResult:
    async with heartbeats() as worker:
        lead = Activity(worker, given)
        overflow, threads = Overflow(lead), Threads()
        worker.activities.add(lead)
        try:
            with contextlib.suppress(asyncio.CancelledError):  # The calls under way still end.
                await _staff(lead, overflow, threads)
        finally:
            lead.stopping.set()
            try:
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.gather(*threads, return_exceptions=True)
                with contextlib.suppress(asyncio.CancelledError, Unavailable):
                    await in_thread(overflow.share)
            finally:  # A worker's drain waits for it.
                worker.activities.discard(lead)
    then: Then = "over" if overflow.is_empty and not worker.draining else "again"
    return ActivityResult(then, progress=Progress("calculating", done=overflow.taken))


async def _staff(lead: Activity, overflow: Overflow, threads: Threads) -> None:
    """Keeps enough threads at work, until the overflow has been empty for a moment.

    While the process has no free slot, one thread waits for its turn at them. If the only thread
    waits in vain, the activity ends, so that it can come back in another worker.
    """
    worker, taken, may_wait = lead.worker, 0, True
    idle_since = moved = time.monotonic()
    while not worker.draining and time.monotonic() - idle_since < _LINGER_SECONDS:
        is_full, lacks_slot = worker.scheduler.free <= 0, False
        moved = moved if is_full and overflow.taken == taken else time.monotonic()
        with contextlib.suppress(Unavailable):
            tend = functools.partial(_tend, overflow, is_full, time.monotonic() - moved)
            lacks_slot = await in_thread(tend)
        none_waits = all(each.ticket.has_slot for each in threads.values())
        if lacks_slot and none_waits and (may_wait or threads):
            _add_thread(lead, overflow, threads)
        taken, used, began = overflow.taken, time.process_time(), time.monotonic()
        if threads or not overflow.heads:
            await asyncio.sleep(_TICK if overflow.heads else 5 * _TICK)
        for ended in [each for each in threads if each.done()]:
            del threads[ended]
            may_wait = ended.result().progress.waiting_for is None
        has_time = time.process_time() - used < _BUSY * (time.monotonic() - began)
        if overflow.taken == taken or (has_time and len(threads) < 3):
            for _ in range(min(len(overflow.heads), worker.scheduler.free, len(threads) or 2)):
                _add_thread(lead, overflow, threads)
        idle_since = idle_since if overflow.is_empty and not threads else time.monotonic()


def _add_thread(lead: Activity, overflow: Overflow, threads: Threads) -> None:
    if len(threads) >= lead.db.handlers.size + _MOST_WAITING:
        return
    helper = Activity(lead.worker, lead.input)
    helper.name, helper.stopping = lead.name, lead.stopping
    threads[asyncio.ensure_future(attend(helper, functools.partial(_work, overflow, [])))] = helper


def _tend(overflow: Overflow, is_full: bool, stalled_for: float) -> bool:
    """True if there is work that only lacks a slot."""
    impatient.set(True)  # as in the threads that work
    overflow.renew()
    if not is_full:
        overflow.refill()
    elif stalled_for > _STALLED_SECONDS:  # Another worker may have a free slot.
        overflow.share()
    return is_full and overflow.has_more()


def _work(overflow: Overflow, held: list[RunRow], activity: Activity) -> ActivityResult:
    """`held` has the run that the thread was on, if a timeout or an outage interrupted it."""
    while not activity.stopping.is_set() or (held and activity.faults):
        if held and activity.faults and activity.claim:  # Its failure has yet to be recorded.
            claim = activity.claim
        else:
            if held:
                activity.release()
                overflow.done(held.pop())
            activity.take_slot()
            if (taken := overflow.take()) is None:
                break
            claim = taken
            held.append(claim.run)
        try:
            blocked = jobs.work(activity, claim)
        except (Fenced, NoRoom):
            blocked = None
            activity.forget()
        activity.release()
        overflow.done(held.pop(), blocked)
    return ActivityResult()
