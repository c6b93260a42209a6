"""The receipts that end a claimed run, or put it off until another attempt."""

from __future__ import annotations

import functools
import logging
import math
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection

from corral.engine.activity import Activity
from corral.engine.attempts import receipt_alone
from corral.engine.transaction import Transaction
from corral.model.faults import Fault
from corral.model.options import Settings
from corral.model.rows import RunRow
from corral.model.transitions import Transition
from corral.store import endings
from corral.store.claims import Claim


def commit(
    activity: Activity, transaction: Transaction, run: RunRow, receipt: dict[str, Any]
) -> None:
    """If the receipt ends the run, what follows from that commits with it."""
    if run.served_by:  # Ending the jobs that it has served is no part of the handler's call.
        transaction.watch.timeout = math.inf
    follow_up = functools.partial(follow, activity, run, receipt)
    transaction.commit(follow_up if needs_follow_up(run, receipt) else None, **receipt)


def needs_follow_up(run: RunRow, receipt: dict[str, Any]) -> bool:
    return "finished_at" in receipt and endings.has_follow_up(run)


def follow(
    activity: Activity, run: RunRow, receipt: dict[str, Any], connection: Connection
) -> None:
    endings.follow_up(activity.db, connection, run, receipt["finished_at"])


def put_off(activity: Activity, claim: Claim[RunRow], fault: Fault, settings: Settings) -> bool:
    """Schedules another attempt, if there is one."""
    run = claim.row
    wait = fault.wait(run.attempt + 1, settings)
    if wait is None:
        return False
    with receipt_alone(
        activity,
        claim,
        **Transition.WAIT.of(run),
        owner=None,
        attempt=run.attempt + 1,
        error=fault.error,
        step_at=run.step_at or run.scheduled_at,
        scheduled_at=activity.clock.now() + timedelta(seconds=wait),
    ):
        pass
    message = f"tried again in {round(wait, 1):g} s, after {fault.error}"
    activity.worker.log(logging.WARNING, run, message, fault=None if fault.retry else fault)
    return True


def record_fault(
    activity: Activity, claim: Claim[RunRow], fault: Fault, settings: Settings
) -> None:
    if put_off(activity, claim, fault, settings):
        return
    run, now = claim.row, activity.clock.now()
    final = endings.final_columns(
        run, Transition.FAIL, now, error=fault.error, traceback=fault.traceback
    )
    with receipt_alone(activity, claim, attempt=run.attempt + 1, **final) as connection:
        endings.follow_up(activity.db, connection, run, now)
    activity.worker.count(run, failed=1)
    activity.worker.log(logging.ERROR, run, f"failed. {fault.error}", fault=fault)
