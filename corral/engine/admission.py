"""Admits a handler's transaction: it gets a permit, a slot, its run's gate and a connection."""

from __future__ import annotations

import contextlib
import random
import time
from collections.abc import Callable, Sequence

from corral.db.database import Entry, GateClosed
from corral.db.link import Link
from corral.db.pool import NoRoom
from corral.engine.activity import Activity
from corral.engine.contention import STARVING_SECONDS, Lock, Record
from corral.engine.permits import Permit
from corral.model.options import Settings
from corral.model.rows import Claimable, LaneRow
from corral.store.claims import SUSPECT, Claim
from corral.store.runs import Fenced

_GATE_SECONDS = 2
_ROWS_SECONDS = 30
_GIVING_WAY_SECONDS = 0.05


def enter(
    activity: Activity,
    claim: Claim[Claimable],
    settings: Settings,
    *,
    repeat: bool = False,
    rows: Sequence[Lock] = (),
    writes: bool = True,
    is_lazy: bool = True,
    permit: Permit | None = None,
) -> Link:
    """Begins the transaction, or raises `Fenced` if the claim is lost or the run is held.

    A `repeat` follows a conflict or a lost connection, and waits for as long as it must.
    """
    record = activity.worker.contention.of_task(claim.run.task)
    patience_ends = time.monotonic() + STARVING_SECONDS

    def gives_way() -> bool:
        is_other = record.goes_first() and not record.goes_first(claim.run.id)
        return is_other and time.monotonic() < patience_ends

    while True:
        while gives_way():
            if activity.sleep(_GIVING_WAY_SECONDS):
                raise NoRoom
        if permit:
            permit.take()
        link = _enter(activity, claim, settings, repeat, rows, writes, is_lazy, gives_way)
        if link and (permit is None or permit.admits(link)):
            return link
        if link:
            activity.db.handlers.give_back(link)
        elif permit:
            permit.give_back()


def _enter(
    activity: Activity,
    claim: Claim[Claimable],
    settings: Settings,
    repeat: bool,
    rows: Sequence[Lock],
    writes: bool,
    is_lazy: bool,
    gives_way: Callable[[], bool],
) -> Link | None:
    """None if a call of its task has begun to starve while this one waited for a slot."""
    contention, run, began = activity.worker.contention, claim.run, time.monotonic()
    is_lane = isinstance(claim.row, LaneRow)
    record = contention.of(run.id) if is_lane else contention.of_task(run.task)
    while True:
        waited = time.monotonic() - began
        if is_lane:
            has_gate = not (repeat and waited > _GATE_SECONDS)
            alone = has_gate and record.credit < 0
        else:
            has_gate = alone = record.goes_first(run.id)
        with contextlib.ExitStack() as stack:
            if not alone or _take_turn(activity, record, stack):
                _take_slot(activity, claim, repeat)
                if gives_way():
                    return None
                gate = f"gate {run.id if is_lane else run.task}" if has_gate else None
                locked = rows if waited < _ROWS_SECONDS else ()
                entry = Entry(
                    *(settings.isolation, settings.timeout, claim.tag, claim.checks, claim.values),
                    *(writes, gate, alone, locked, is_lazy),
                )
                if link := _begin(activity, claim, entry):
                    link.on_end.append(stack.pop_all().close)
                    return link
                activity.sleep(random.uniform(0.001, 0.003 + min(waited / 4, 0.05)))
        if activity.stopping.is_set() or (activity.over and not repeat):
            raise NoRoom


def _take_turn(activity: Activity, record: Record, stack: contextlib.ExitStack) -> bool:
    """Only one of this worker's threads tries the gate, and the others wait without a slot."""
    if not record.turn.acquire(blocking=False):
        activity.free_slot()
        if not record.turn.acquire(timeout=0.5):
            return False
    stack.callback(record.turn.release)
    return True


def _take_slot(activity: Activity, claim: Claim[Claimable], repeat: bool) -> None:
    """Work that has been in crashes tries to run alone. Only then is its next crash its own."""
    activity.take_slot(alone=claim.is_suspect, uses=True, patient=repeat)
    if activity.is_alone and not claim.has_counted_crash:
        with activity.db.write(durable=False) as connection:
            claim.write(connection, crashes=max(claim.row.crashes, SUSPECT) + 1)
        claim.committed()
        claim.has_counted_crash = True


def _begin(activity: Activity, claim: Claim[Claimable], entry: Entry) -> Link | None:
    try:
        link, (epoch, holds) = activity.db.enter(entry)
    except (GateClosed, NoRoom):
        return None
    if epoch != claim.row.epoch or holds:
        activity.db.handlers.give_back(link)
        raise Fenced
    return link
