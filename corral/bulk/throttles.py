"""Asks a bulk run's throttles whether it should wait. One lane keeps asking while the run does."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

from corral.engine.activity import Activity
from corral.engine.attempts import transact
from corral.engine.transaction import Transaction
from corral.model import limits, timing
from corral.model.errors import InvalidInput
from corral.model.faults import CallId
from corral.model.options import Settings
from corral.model.rows import LaneRow, RunRow
from corral.model.text import shorten
from corral.model.waits import THROTTLE_FAILED, Wait, WaitKind
from corral.store import outbox, runs
from corral.store.claims import Claim

_ANY_CHECK = CallId(name="check")


def held_by(run: RunRow) -> Wait | None:
    wait = run.stored_wait
    return wait if wait and wait.kind is WaitKind.THROTTLE else None


def holds_until(activity: Activity, claim: Claim[LaneRow], settings: Settings) -> datetime | None:
    """When to ask again, if a throttle holds the run. The run's row then says why."""
    record, was_held = activity.worker.contention.of(claim.run.id), held_by(claim.run)
    if not was_held and (not settings.throttle or time.monotonic() < record.unthrottled_until):
        return None
    if claim.row.crashes >= limits.CRASHES:  # Its item must fail before anything can be asked.
        return None
    wait = _ask(activity, claim, settings)
    record.unthrottled_until = 0 if wait else time.monotonic() + timing.THROTTLE_CLEAR
    if not (wait or was_held):
        return None
    db, now = activity.db, activity.clock.now()
    since = (was_held and was_held.since) or now
    with db.write(durable=False) as connection:
        run = runs.get(db, connection, claim.run.id, lock=True)
        if run.stage:
            stored = wait.model_copy(update={"since": since}).model_dump_json() if wait else None
            runs.annotate(db, connection, run, wait=stored)
        if not wait:
            outbox.wake(db, connection, run)  # It starts the other lanes again.
    claim.run.wait = run.wait
    shortest, longest = timing.THROTTLE_WAITS
    return now + min(max((now - since) / 10, shortest), longest) if wait else None


def _ask(activity: Activity, claim: Claim[LaneRow], settings: Settings) -> Wait | None:
    """The checks share a transaction that is rolled back. One that fails holds the run."""
    found: list[Wait] = []

    def body(transaction: Transaction) -> None:
        for check in settings.throttle or ():
            transaction.begin_call(CallId(name=_name(check)))
            if (reason := check(transaction.session)) is not None:
                found.append(_wait(activity, _name(check), _text(reason)))
                break
            transaction.session.flush_strictly()
        transaction.finish()

    timed_out = next((call for call in activity.faults if call.name), None)
    rules = Settings(**vars(settings) | {"timeout": timing.THROTTLE_TIMEOUT, "dry_run": False})
    seconds = activity.workload.seconds
    fault = activity.faults.pop(timed_out) if timed_out else None
    fault = fault or transact(activity, [claim], rules, body, call=_ANY_CHECK, writes=False)
    activity.workload.seconds = seconds
    if fault:
        return _wait(activity, fault.call.name, f"{THROTTLE_FAILED}{fault.error}")
    return found[-1] if found else None


def _name(check: Callable[[Any], object]) -> str:
    return getattr(check, "__name__", type(check).__name__).strip("<>")


def _text(reason: object) -> str:
    if inspect.iscoroutine(reason):
        reason.close()
        raise InvalidInput("A throttle must be a plain `def`, as its session is.")
    if not isinstance(reason, str) or not reason:
        raise InvalidInput(f"A throttle must give a reason to wait or None, not {reason!r}.")
    return reason


def _wait(activity: Activity, name: str, reason: str) -> Wait:
    said = shorten(activity.db.scrub(reason), limits.ERROR_CHARACTERS)
    return Wait(kind=WaitKind.THROTTLE, subject=name, detail=said)
