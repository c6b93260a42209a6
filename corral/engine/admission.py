"""Begins a handler's transaction: it gets a permit, its turn from the scheduler, and a connection.

The scheduler orders the calls of one process. Between processes, a gate is a database lock.
"""

from __future__ import annotations

import dataclasses
import math
import time
from datetime import datetime

from corral.db.database import Entry, GateClosed
from corral.db.link import Link
from corral.db.pool import NoRoom
from corral.engine import expiry
from corral.engine.activity import Activity
from corral.engine.permits import Parked, Permit
from corral.engine.scheduler import WRITER, Reason, Request
from corral.model import timing
from corral.model.rows import Claimable
from corral.store.claims import SUSPECT, Claim
from corral.store.runs import Fenced


def enter(
    activity: Activity, claim: Claim[Claimable], entry: Entry, permit: Permit | None, repeat: bool
) -> Link:
    """Begins the transaction, or raises `Fenced` if the claim is lost or the run is held.

    A `repeat` follows a conflict or a lost connection, and waits for as long as it must.
    """
    deadline = claim.run.expires_at
    try:
        return _Admission(activity, claim, entry, repeat, deadline).admit(permit)
    except (Fenced, NoRoom, Parked):
        if deadline:
            expiry.put_back(activity, claim, deadline)
        raise


@dataclasses.dataclass(slots=True)
class _Admission:
    activity: Activity
    claim: Claim[Claimable]
    entry: Entry
    repeat: bool
    deadline: datetime | None
    """When the run expires. Its row no longer says so once the call is about to begin."""

    def admit(self, permit: Permit | None) -> Link:
        activity, claim = self.activity, self.claim
        patience = {
            Reason.SLOT: math.inf if self.repeat else activity.slot_patience,
            Reason.GATE: math.inf if activity.db.one_writer else timing.GATE_TICK,
            Reason.ALONE: timing.ALONE_PATIENCE,
        }
        request = activity.request_for(
            claim.run,
            task=claim.run.task,
            gives_way_until=time.monotonic() + timing.STARVING,
            patience=patience,
        )
        while True:
            asked = request
            # It does not wait for a starving call while it has a permit that one may need.
            if permit:
                impatient = patience | {Reason.STARVING: 0}
                asked = dataclasses.replace(request, not_before=permit.take(), patience=impatient)
            link = self._enter(asked)
            if link and (permit is None or permit.admits(link)):
                return link
            if link:
                activity.db.handlers.give_back(link)
            elif permit:
                permit.give_back()
                activity.take_slot(request)

    def _enter(self, request: Request) -> Link | None:
        """None if the request has run out of patience with a starving call."""
        activity, claim, entry, repeat = self.activity, self.claim, self.entry, self.repeat
        worker, began = activity.worker, max(time.monotonic(), request.not_before)
        while True:
            waited = max(0, time.monotonic() - began)
            gate, is_exclusive = _gate(
                activity, claim, is_overdue=repeat and waited > timing.REPEAT_GATE_PATIENCE
            )
            own_gate = gate if is_exclusive else None
            # At the database's own lock, none has turns.
            if entry.writes and activity.db.one_writer:
                own_gate = WRITER
            if own_gate or claim.is_suspect:
                # Work that was under way in crashes runs alone, so that a further crash is its own.
                asked = dataclasses.replace(request, gate=own_gate, alone=claim.is_suspect)
            else:
                asked = request
            reason = worker.scheduler.wait(activity.ticket, asked, activity.stopping)
            if reason is Reason.ALONE:
                asked = dataclasses.replace(asked, alone=False)
                reason = worker.scheduler.wait(activity.ticket, asked, activity.stopping)
            if reason is None:
                if self.deadline:
                    expiry.before_call(activity, claim, self.deadline)
                _count_crash_ahead(activity, claim)
                rows = entry.rows if waited < timing.ROW_LOCK_PATIENCE else ()
                gated = dataclasses.replace(
                    entry, gate=gate, alone=is_exclusive, rows=rows, checked=claim.checked
                )
                if link := _begin(activity, claim, gated):
                    if own_gate:
                        link.on_end.append(lambda: worker.scheduler.leave_gate(activity.ticket))
                    return link
                activity.sleep(GateClosed.pause(waited))
            if activity.stopping.is_set() or reason is Reason.SLOT:
                raise NoRoom
            if reason is Reason.STARVING:
                return None
            if activity.over and not repeat:
                raise NoRoom


def _gate(activity: Activity, claim: Claim[Claimable], is_overdue: bool) -> tuple[str | None, bool]:
    """The name of the call's gate, if it has one, and whether it needs the gate to itself.

    A bulk run's lanes share its gate, and take turns at it while the run is in debt for conflicts.
    So do the shared transactions of a queue or task. Other calls pass a gate only while they
    starve. It is that of their task.
    """
    run, worker = claim.run, activity.worker
    if claim.row is run and not claim.sharing_in:
        is_starving = worker.scheduler.is_starving(activity.ticket)
        return f"gate {run.task}" if is_starving else None, is_starving
    if is_overdue:
        return None, False
    name = claim.sharing_in or run.id
    return f"gate {name}", worker.contention.of(name).credit < 0


def _count_crash_ahead(activity: Activity, claim: Claim[Claimable]) -> None:
    """A call that runs alone counts a crash before it begins. Its receipt takes that back."""
    if activity.ticket.is_alone and not claim.has_counted_crash:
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
