"""Works through a line: a queue's jobs, a chain's steps, or one action."""

from __future__ import annotations

import json
import logging
import time
from datetime import datetime, timedelta
from typing import Any

from corral.api.tasks import Definition
from corral.db.postgres.database import Postgres
from corral.engine import receipts
from corral.engine.activity import POLL_SECONDS, Shift
from corral.engine.transaction import Transaction, transact
from corral.model.context import Context, Next
from corral.model.contract import Outlook, Progress
from corral.model.errors import InvalidInput
from corral.model.info import Status
from corral.store import claims, lines
from corral.store.claims import Claim, Fenced

_QUICK_SECONDS = 0.25


def work(shift: Shift) -> Outlook:
    tally = Progress("calculating")
    claim = None
    while not shift.over:
        claim, front, until = _claim_next(shift, claim)
        if shift.turn.brief and front and not claim:
            break
        if claim:
            try:
                while claim.row.owner and _step(shift, claim) and not shift.over:
                    pass
            except Fenced:
                shift.forget()
            tally.done += claim.row.status == "complete"
            tally.failed += claim.row.status == "failed"
        elif front is None or until is None or front.attempt or not shift.waits(until):
            return _outlook(shift, tally, front, "wait" if front else "over", until)
    return _outlook(shift, tally, None, "again", None)


def _outlook(
    shift: Shift, tally: Progress, front: Any, then: Any, until: datetime | None
) -> Outlook:
    if not lines.is_queues(shift.turn.line):
        return shift.outlook(shift.turn.run_id, then, until)
    if front:
        seen = shift.outlook(front.id).progress
        tally.status = "paused" if seen.status == "paused" else "pending"
        tally.waiting_for = seen.waiting_for or f"job {front.id} to be retried or cancelled"
    elif then == "over":
        tally.status = "idle"
    return Outlook(then, until.timestamp() if until else None, tally)


def _claim_next(shift: Shift, last: Claim | None) -> tuple[Claim | None, Any, datetime | None]:
    """A claim, or else the run that the line waits at, and until when."""
    db, line, now = shift.db, shift.turn.line, shift.clock.now()
    queue = shift.app.registry.queues.get(line.partition("/")[0])
    newest_first = bool(queue and queue.rules["newest_first"])
    if (
        isinstance(db, Postgres)
        and last
        and last.row.task in shift.station.quick
        and queue
        and not newest_first
        and (claim := claims.of_next_job(db, last, shift.owner, now))
    ):
        return shift.holds(claim), None, None
    with db.note() as connection:
        fronts = lines.fronts(db, connection, line, newest_first, now)
        run = lines.next_up(fronts, newest_first, now)
        if run is None:
            return None, None, None
        if run.scheduled_at > now and run.stage != "ready" and run.status != "failed":
            return None, run, run.scheduled_at
        if run.status == "failed" or run.held:
            return None, run, None
        if _definition(shift, run) is None or (
            shift.turn.brief and run.task not in shift.station.quick
        ):
            return None, run, now + timedelta(seconds=POLL_SECONDS)
        claim = claims.of_run(db, connection, run, shift.owner, now)
    return shift.holds(claim), run, None


def _definition(shift: Shift, run: Any) -> Definition | None:
    task = json.loads(run.step)["task"] if run.step else run.task
    return shift.app.registry.find(task, "action", "chain", "job")


def _step(shift: Shift, claim: Claim) -> bool:
    """Makes one attempt at the run's next call. False if this worker doesn't know its task."""
    run = claim.row
    if (definition := _definition(shift, run)) is None:
        return False
    options = json.loads(run.options)
    step = json.loads(run.step) if run.step else {"args": run.args, "options": {}}
    settings = definition.settings(options | step["options"])
    call = (run.id, run.iterations, run.attempt)

    def body(transaction: Transaction) -> None:
        transaction.begin_call(call)
        due = run.step_at or run.scheduled_at
        ctx = Context(transaction.session, run.id, run.attempt + 1, run.iterations + 1, None, due)
        value = transaction.call(definition.fn, ctx, (), definition.signature.read(step["args"]))
        transaction.session.flush_strictly(last=value is None or isinstance(value, Next))
        counted = {"iterations": run.iterations + 1, "attempt": 0, "step_at": None}
        if _goes_on(definition, value, transaction.scope.made):
            _commit_step(shift, transaction, run, value, options, counted)
        else:
            result = None if value is None else definition.signature.result.store(value)
            receipts.commit_end(shift, transaction, run, Status.COMPLETE, result=result, **counted)

    began, quick = time.monotonic(), shift.station.quick
    fault = shift.known.get(call) or transact(shift, claim, settings, body)
    is_quick = not fault and time.monotonic() - began < _QUICK_SECONDS
    (quick.add if is_quick else quick.discard)(run.task)
    if fault:
        shift.known = {call: fault}
        receipts.record_fault(shift, claim, fault, settings.retries)
    elif run.status == "capped":
        shift.log(logging.ERROR, run, f"capped. {run.error}")
    elif run.status == "complete":
        shift.log(logging.INFO if run.kind == "chain" else logging.DEBUG, run, "complete.")
    shift.known.clear()
    return True


def _goes_on(definition: Definition, value: object, made: list[Next]) -> bool:
    if not isinstance(value, Next) and not made:
        return False
    if definition.kind != "chain":
        raise InvalidInput(
            f"{definition.name} is not a chain task, so it has no next step. "
            "Define it with @app.chain, or use start()."
        )
    if not isinstance(value, Next) or any(each is not value for each in made):
        lost = next(each for each in made if each is not value)
        raise InvalidInput(
            f"{lost.task}.next(...) was made but not returned, so it would never run. "
            "Return it; a step has one successor."
        )
    if definition.app.registry.find(value.task, "chain") is None:
        raise InvalidInput(f"{value.task} is a chain task of another app. Use its start().")
    return True


def _commit_step(
    shift: Shift,
    transaction: Transaction,
    run: Any,
    step: Next,
    options: dict[str, Any],
    counted: dict[str, Any],
) -> None:
    """The successor commits with the step. At the cap it is kept too, for a retry."""
    now = shift.clock.now()
    due = step.at or now + timedelta(seconds=step.after)
    stored = json.dumps({"task": step.task, "args": step.args, "options": step.options})
    receipt = {**counted, "step": stored, "scheduled_at": due, "error": None, "traceback": None}
    first = shift.app.registry.find(run.task, "chain")
    cap = first.settings(options).max_iterations if first else shift.app.max_iterations
    if cap is not None and counted["iterations"] >= cap:
        receipt["error"] = (
            f"The chain asked for another step after its cap of {cap:,}. If it should go on, "
            "retry it with a higher max_iterations."
        )
        receipts.commit_end(shift, transaction, run, Status.CAPPED, **receipt)
    elif due > now:
        transaction.commit(**receipt, status="pending", owner=None)
    else:
        transaction.commit(**receipt)
