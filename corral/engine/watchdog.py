"""Attends an activity from the event loop: heartbeats, and the end of calls that must stop.

A Python thread can't be stopped safely. So its transaction is ended, and a new thread goes on.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import time
import traceback
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

import temporalio.activity
from temporalio.exceptions import ApplicationError

from corral.engine.activity import Abandoned, Activity, Watch
from corral.engine.threads import in_thread
from corral.engine.worker import WorkerState, current, log
from corral.model import timing
from corral.model.contract import ActivityInput, ActivityResult
from corral.model.errors import Unavailable
from corral.model.faults import CallId, Fault
from corral.store import stop_requests

Work = Callable[[Activity], ActivityResult]
Defined = Callable[[ActivityInput], Coroutine[Any, Any, ActivityResult]]


def blocking_activity(work: Work) -> Defined:
    """Makes one of Temporal's activities of a function that blocks, under the function's name."""

    @temporalio.activity.defn(name=work.__name__)
    async def run(given: ActivityInput) -> ActivityResult:
        async with heartbeats() as worker:
            return await attend(Activity(worker, given), work)

    run.__wrapped__ = work  # type: ignore[attr-defined]
    return run


@contextlib.asynccontextmanager
async def heartbeats() -> AsyncIterator[WorkerState]:
    """Also keeps passwords out of the errors that Temporal is given."""

    async def beat() -> None:
        while True:
            await asyncio.sleep(timing.HEARTBEAT)
            temporalio.activity.heartbeat()

    worker, beating = current.get(), asyncio.ensure_future(beat())
    info = temporalio.activity.info()
    worker.note_arrival(info.started_time - info.current_attempt_scheduled_time)
    try:
        yield worker
    except Abandoned:
        raise ApplicationError("A test interrupted the worker.") from None
    except Exception as error:
        log.error("%s", worker.db.scrub(traceback.format_exc()))
        raise ApplicationError(worker.db.scrub(repr(error))[:500]) from None
    finally:
        beating.cancel()


async def attend(activity: Activity, work: Work) -> ActivityResult:
    while (result := await _result(activity, work)) is None:
        activity = Activity(activity.worker, activity.input, former=activity)
    return result


async def _result(activity: Activity, work: Work) -> ActivityResult | None:
    """None if the activity's thread had to be abandoned."""
    worker = activity.worker
    worker.activities.add(activity)
    if worker.draining:
        activity.stopping.set()
    thread = asyncio.ensure_future(in_thread(functools.partial(activity.run, work)))
    check: asyncio.Future[bool] | None = None
    report: asyncio.Future[None] | None = None
    checked, suspected = time.monotonic(), None
    try:
        while not thread.done():
            try:
                await asyncio.wait([thread], timeout=timing.WATCHDOG_TICK)
                if (watch := activity.watch) is None:
                    continue
                call, taken = watch.call, worker.registry.clock.ticks() - watch.began
                if watch.reporter.is_due and (report is None or report.done()):
                    report = asyncio.ensure_future(in_thread(watch.reporter.write))
                if watch.claims[0].sharing_in:  # Its call is repeated alone, and has no fault yet.
                    if _holds_others_up(watch, taken) and await _end(activity, watch):
                        return None
                    continue
                if taken > watch.timeout and await _end(activity, watch):
                    activity.faults.add(_timed_out(watch.timeout, call))
                    activity.workload.seconds += taken
                    return None
                if _blocks_its_cancel(activity, watch) and await _end(activity, watch):
                    await _let_the_cancel_in(activity, watch)
                    return None
                if check and check.done():  # It runs aside, so that it never delays a timeout.
                    is_fenced, check = check.result() and watch is suspected, None
                    if is_fenced and await _end(activity, watch):
                        return None
                if not check and min(taken, time.monotonic() - checked) > timing.CLAIM_CHECK:
                    checked, suspected = time.monotonic(), watch
                    check = asyncio.ensure_future(
                        in_thread(functools.partial(_fenced, activity, watch))
                    )
            except asyncio.CancelledError:
                # Temporal has given up on the activity. The call under way may still finish.
                activity.stopping.set()
        return thread.result()
    finally:
        thread.cancel()
        worker.activities.discard(activity)


def _holds_others_up(watch: Watch, taken: float) -> bool:
    """Whether a call in a shared transaction has kept other jobs, or the app, waiting too long."""
    app_waits = watch.link.give_way and not watch.link.committing
    return taken > watch.timeout or (app_waits and taken > timing.BLOCKING_SHARED_JOB)


def _blocks_its_cancel(activity: Activity, watch: Watch) -> bool:
    """Whether a cancel waits for SQLite's write lock, which a call has that can be told to stop."""
    can_stop = watch.reporter.is_used and not watch.link.committing
    return can_stop and stop_requests.is_asked(activity.db, watch.claims[0].run)


async def _let_the_cancel_in(activity: Activity, watch: Watch) -> None:
    """Otherwise the call could begin again, and take the write lock first."""
    ends = time.monotonic() + timing.SQLITE_BUSY
    try:
        while stop_requests.is_asked(activity.db, watch.claims[0].run):
            if activity.stopping.is_set() or time.monotonic() > ends:
                return
            await asyncio.sleep(timing.WATCHDOG_TICK)
    except asyncio.CancelledError:
        activity.stopping.set()


def _timed_out(seconds: float, call: CallId) -> Fault:
    shown = f"{seconds / 60:g} minutes" if seconds > 60 and not seconds % 60 else f"{seconds:g} s"
    error = f"TimeoutError: the call took longer than its timeout of {shown}, and was rolled back."
    return Fault(error, call=call)


def _fenced(activity: Activity, watch: Watch) -> bool:
    with contextlib.suppress(Exception):  # The handler meets the error at its next statement.
        watch.link.beginning.idle()
    with contextlib.suppress(Unavailable), activity.db.read() as connection:
        return not all(each.stands(connection) for each in watch.claims) and watch.link.open
    return False


async def _end(activity: Activity, watch: Watch) -> bool:
    cancel = watch.cancel
    if not activity.abandon(watch):
        return False
    if cancel:
        cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await in_thread(functools.partial(activity.db.kill, watch.link, watch.claims[0].tag))
        if watch.reporter.is_used:
            await in_thread(watch.reporter.write)
    return True
