"""The receipts that end a claimed run, or put it off until another attempt."""

from __future__ import annotations

import functools
import json
import logging
from datetime import timedelta
from typing import Any

from corral.engine.activity import Shift
from corral.engine.transaction import Transaction, receipt_alone
from corral.model.faults import Fault
from corral.model.info import Status
from corral.store import endings
from corral.store.claims import Claim


def commit_end(
    shift: Shift, transaction: Transaction, run: Any, status: Status, **columns: Any
) -> None:
    now = shift.clock.now()
    follow_up = functools.partial(endings.follow_up, shift.db, run=run, now=now)
    transaction.commit(
        follow_up if "on_finish" in json.loads(run.options) else None,
        **endings.final_columns(run, status, now, **columns),
    )


def put_off(shift: Shift, claim: Claim, fault: Fault, retries: int) -> bool:
    """Schedules another attempt, if there is one."""
    run = claim.row
    wait = fault.wait(run.attempt + 1, retries)
    if wait is None:
        return False
    with receipt_alone(
        shift,
        claim,
        status="pending",
        owner=None,
        attempt=run.attempt + 1,
        error=fault.error,
        step_at=run.step_at or run.scheduled_at,
        scheduled_at=shift.clock.now() + timedelta(seconds=wait),
    ):
        pass
    shift.log(logging.WARNING, run, f"tried again in {wait:g} s, after {fault.error}")
    return True


def record_fault(shift: Shift, claim: Claim, fault: Fault, retries: int) -> None:
    if put_off(shift, claim, fault, retries):
        return
    run, now = claim.row, shift.clock.now()
    final = endings.final_columns(
        run, Status.FAILED, now, error=fault.error, traceback=fault.traceback
    )
    with receipt_alone(shift, claim, attempt=run.attempt + 1, **final) as connection:
        endings.follow_up(shift.db, connection, run, now)
    shift.log(logging.ERROR, run, f"failed. {fault.error}")
