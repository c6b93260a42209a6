"""The one way to run handlers: in a transaction that ends with their receipt.

A conflict or a lost connection is not the handler's fault, so the transaction is then made again,
a bounded number of times.
"""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection

from corral.db.database import Entry
from corral.engine import admission
from corral.engine.activity import Activity, Workload
from corral.engine.metered import MeteredTransaction
from corral.engine.permits import Permit
from corral.engine.transaction import SIGNALS, Redo, Transaction
from corral.model import limits, timing
from corral.model.faults import UNNAMED, CallId, Fault
from corral.model.options import Settings
from corral.model.rows import Claimable
from corral.store.claims import Claim
from corral.store.runs import Fenced

_STARVING_CONFLICTS = 3  # After so many in a row, the task's other calls wait for this one.
_CRASHED = (
    f"The worker's process died {limits.CRASHES} times during this call, which last ran alone. "
    "Look for an exit, a crash in native code, or a lack of memory."
)
_TROUBLES = {  # the name of each, how many times it is retried, and the error after that
    "conflict": (
        "a conflict",
        limits.CONFLICTS,
        f"It conflicted with other writers {limits.CONFLICTS} times in a row. For a row that the "
        'app writes all the time, use isolation="read committed" and lock it with with_for_update.',
    ),
    "lost": (
        "a lost connection",
        limits.LOST_CONNECTIONS,
        f"It lost its connection {limits.LOST_CONNECTIONS} times in a row to a running database.",
    ),
}


def transact(
    activity: Activity,
    claims: Sequence[Claim[Claimable]],
    settings: Settings,
    body: Callable[[Transaction], None],
    *,
    call: CallId = UNNAMED,
    writes: bool = True,
    is_lazy: bool = True,
    permit: Permit | None = None,
    arounds: bool = True,
) -> Fault | None:
    """Runs `body` in a transaction. Gives its fault, or None once it has committed.

    The first of `claims` is checked before it begins, and each is checked by its receipt.
    What goes wrong before `body` has named a call, as in the app's hooks, is charged to `call`.
    Without `is_lazy` the transaction begins at once, which saves a round trip if SQL comes first.
    """
    claim = claims[0]
    if claim.row.crashes >= limits.CRASHES and not claim.has_counted_crash:
        return Fault(_CRASHED, call=call)
    worker, run = activity.worker, claim.run
    takes_turns = claim.row is not run or claim.sharing_in is not None
    record = worker.contention.of(claim.sharing_in or run.id, is_lane=takes_turns)
    troubles = {"conflict": 0, "lost": 0}
    meter = None if settings.dry_run else worker.meter
    kind = MeteredTransaction if meter else Transaction
    entry = Entry(
        *(settings.isolation, settings.timeout, claim.tag, claim.checks, claim.values),
        writes=writes,
        rows=[record.hot_row] if record.hot_row else [],
        is_lazy=is_lazy,
    )
    try:
        while True:
            is_repeat = any(troubles.values())
            link = admission.enter(activity, claim, entry, permit, repeat=is_repeat)
            transaction = kind(activity, claims, settings, link, call, arounds=arounds)
            if isinstance(transaction, MeteredTransaction):
                transaction.is_repeat = is_repeat
            fault = transaction.run(body)  # If this raises, the watchdog has ended the link.
            trouble, locks = link.trouble, link.locks() if fault or record.hot_row else []
            activity.db.handlers.give_back(link)
            if transaction.is_done:
                record.committed(transaction.calls, settings.commit_every, locks)
                if writes:
                    _committed(activity, claims, fault)
                return None
            assert fault and transaction.error
            if isinstance(transaction.error, SIGNALS) and not (
                trouble and isinstance(transaction.error, Redo)
            ):
                raise transaction.error
            if trouble is None:
                return fault
            name, most, why = _TROUBLES[trouble]
            troubles[trouble] += 1
            activity.report_retry(run.workflow, name, fault.error)
            if trouble == "lost":
                _learn_whether_it_committed(activity, claim)
                activity.db.drop_suspect_links(link)
            else:
                if meter:
                    meter.count(run.task, conflicts=1)
                record.conflicted(transaction.calls, locks[-1] if locks else None)
                if troubles[trouble] >= _STARVING_CONFLICTS and claim.row is run:
                    until = time.monotonic() + timing.STARVING
                    worker.scheduler.starve(activity.ticket, run.task, until)
                rows = [*(each for each in entry.rows if each not in locks), *locks]
                entry = dataclasses.replace(entry, rows=rows)
                activity.sleep(random.uniform(0, min(0.002 * (2 ** troubles[trouble] - 2), 0.25)))
            if claim.sharing_in:  # Its jobs are gathered anew, in a smaller company.
                return fault
            if troubles[trouble] == most:
                said = f"{why} The last error was {fault.error}"
                return Fault(said, fault.traceback, fault.call, exception=fault.exception)
    finally:
        worker.retrying.pop(run.workflow, None)
        worker.scheduler.end_call(activity.ticket)
        if permit:
            permit.give_back()


@contextlib.contextmanager
def receipt_alone(
    activity: Activity, claim: Claim[Claimable], **receipt: Any
) -> Iterator[Connection]:
    """A receipt with no handler's work, as for a failure."""
    with activity.db.write() as connection:
        claim.write(connection, **activity.workload.added_to(claim.row), **receipt)
        yield connection
    _committed(activity, [claim], None)


def _committed(activity: Activity, claims: Sequence[Claim[Claimable]], late: Fault | None) -> None:
    for claim in claims:
        claim.committed()
    activity.workload = Workload()
    if late:
        message = f"a hook failed after the commit, which stands: {late.error}"
        activity.worker.log(logging.ERROR, claims[-1].run, message, fault=late)


def _learn_whether_it_committed(activity: Activity, claim: Claim[Claimable]) -> None:
    """Raises `Fenced` if the lost transaction did commit, or was ended by a cancel."""
    time.sleep(0.1)  # A cancel ends the transaction first, and locks the row next.
    with activity.db.write() as connection:
        if claim.stands(connection):  # Otherwise the tag may be a new owner's by now.
            activity.db.evict(connection, [claim.tag])
        if not claim.stands(connection, wait=True):
            raise Fenced
