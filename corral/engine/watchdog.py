"""Attends a shift from the event loop: heartbeats, and the end of calls past a timeout or cancel.

A Python thread can't be stopped safely. So its transaction is ended, and a new thread goes on.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import time
import traceback
from collections.abc import Callable, Hashable

from temporalio import activity
from temporalio.exceptions import ApplicationError

from corral.engine.activity import Abandoned, Shift, Station, Watch
from corral.engine.threads import in_thread
from corral.model.contract import Outlook, Turn
from corral.model.errors import Unavailable
from corral.model.faults import Fault

HEARTBEAT_SECONDS = 2
_TICK = 0.1
_FENCE_SECONDS = 1


async def attend(station: Station, turn: Turn, work: Callable[[Shift], Outlook]) -> Outlook:
    shift = Shift(station, turn)
    beating = asyncio.ensure_future(_heartbeat())
    try:
        while (outlook := await _outcome(shift, work)) is None:
            shift = Shift(station, turn, former=shift)
        return outlook
    except Abandoned:
        raise ApplicationError("A test interrupted the worker.") from None
    except Exception as error:
        station.app.log.error("%s", shift.db.scrub(traceback.format_exc()))
        raise ApplicationError(shift.db.scrub(repr(error))[:500]) from None
    finally:
        beating.cancel()


async def _heartbeat() -> None:
    while not activity.info().is_local:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        activity.heartbeat()


async def _outcome(shift: Shift, work: Callable[[Shift], Outlook]) -> Outlook | None:
    """None if the shift's thread had to be abandoned."""
    station = shift.station
    station.shifts.add(shift)
    if station.draining:
        shift.stopping.set()
    thread = asyncio.ensure_future(in_thread(functools.partial(shift.run, work)))
    checked = time.monotonic()
    try:
        while not thread.done():
            try:
                await asyncio.wait([thread], timeout=_TICK)
                if (watch := shift.watch) is None:
                    continue
                call, taken = watch.call, station.app.clock.ticks() - watch.began
                if taken > watch.timeout and await _end(shift, watch):
                    shift.known[call] = _timed_out(watch.timeout, call)
                    shift.spent.seconds += taken
                    return None
                if min(taken, time.monotonic() - checked) > _FENCE_SECONDS:
                    checked = time.monotonic()
                    if await in_thread(functools.partial(_fenced, shift, watch)) and await _end(
                        shift, watch
                    ):
                        return None
            except asyncio.CancelledError:  # Temporal has given up on it: finish the call under way
                shift.stopping.set()
        return thread.result()
    finally:
        thread.cancel()
        station.shifts.discard(shift)


def _timed_out(seconds: float, call: Hashable) -> Fault:
    shown = f"{seconds / 60:g} minutes" if seconds > 60 and not seconds % 60 else f"{seconds:g} s"
    error = f"TimeoutError: the call took longer than its timeout of {shown}, and was rolled back."
    return Fault(error, call=call)


def _fenced(shift: Shift, watch: Watch) -> bool:
    with contextlib.suppress(Unavailable), shift.db.read() as connection:
        return not watch.claim.stands(connection)
    return False


async def _end(shift: Shift, watch: Watch) -> bool:
    if not shift.abandon(watch):
        return False
    # If the database is away, the next claim ends the transaction.
    with contextlib.suppress(Unavailable, asyncio.CancelledError):
        await in_thread(functools.partial(shift.db.kill, watch.link, watch.claim.tag))
    return True
