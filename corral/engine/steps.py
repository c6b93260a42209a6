"""One call of a claimed job, action or chain, with its receipt."""

from __future__ import annotations

import json
import logging
import time
from datetime import timedelta
from typing import Any

from corral.engine import receipts
from corral.engine.activity import Activity
from corral.engine.attempts import transact
from corral.engine.company import next_call
from corral.engine.permits import Permit
from corral.engine.transaction import Transaction
from corral.engine.worker import WorkerState
from corral.model.context import Next
from corral.model.errors import InvalidInput
from corral.model.faults import CallId
from corral.model.options import from_a_row
from corral.model.rows import RunRow
from corral.model.transitions import Transition
from corral.store import endings
from corral.store.claims import Claim
from corral.tasks.definition import Definition


def attempt(activity: Activity, claim: Claim[RunRow]) -> None:
    """Makes one attempt at the run's next call, and records how it went."""
    run = claim.row
    step = run.current
    definition = activity.registry[step.task]
    settings = definition.settings(run, from_a_row(step.options))
    which = CallId.at(run.iterations)
    activity.habits.alone.discard(next_call(run))

    def body(transaction: Transaction) -> None:
        transaction.begin_call(which)
        began = time.monotonic()
        outcome = call(transaction, definition, run, step.args)
        if settings.database_only:
            activity.habits.called_alone(time.monotonic() - began)
        receipts.commit(activity, transaction, run, receipt(activity, run, outcome))

    permit = Permit.of(activity, claim, settings.limit)
    if activity.faults.attempt(
        lambda: transact(activity, [claim], settings, body, call=which, permit=permit),
        lambda fault: receipts.record_fault(activity, claim, fault, settings),
    ):
        report(activity.worker, run, 1)


def report(worker: WorkerState, run: RunRow, calls: int) -> None:
    """Counts and logs the calls that have committed for `run`."""
    worker.count(run, done=calls)
    if run.status == "capped":
        worker.log(logging.ERROR, run, f"capped. {run.error}")
    elif run.status == "complete":
        worker.log(logging.INFO if run.traits.has_steps else logging.DEBUG, run, "complete.")


def call(
    transaction: Transaction, definition: Definition, run: RunRow, args: str
) -> Next | str | None:
    """Calls the handler and flushes. Gives the next step, or else the result as JSON."""
    due = run.step_at or run.scheduled_at
    value = transaction.call(
        definition, run.iterations + 1, due, (), definition.signature.read(args)
    )
    transaction.session.announce_commit()
    transaction.session.flush_strictly(last=value is None or isinstance(value, Next))
    made = transaction.scope.made
    if not isinstance(value, Next) and not made:
        return None if value is None else definition.signature.result.store(value)
    if not definition.traits.has_steps:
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
    if transaction.scope.registry.find(value.task, "chain") is None:
        raise InvalidInput(f"{value.task} is a chain task of another app. Use its start().")
    return value


def receipt(activity: Activity, run: RunRow, outcome: Next | str | None) -> dict[str, Any]:
    """The columns that record a call's outcome.

    A successor commits with its step. At the cap it is kept too, for a retry.
    """
    now = activity.clock.now()
    columns: dict[str, Any] = {"iterations": run.iterations + 1, "attempt": 0, "step_at": None}
    if not isinstance(outcome, Next):
        return endings.final_columns(run, Transition.COMPLETE, now, result=outcome, **columns)
    due = outcome.at or now + timedelta(seconds=outcome.after)
    stored = json.dumps({"task": outcome.task, "args": outcome.args, "options": outcome.options})
    columns |= {"step": stored, "scheduled_at": due, "error": None, "traceback": None}
    cap = activity.registry.cap_of(run)
    if cap is not None and columns["iterations"] >= cap:
        columns["error"] = (
            f"The chain asked for another step after its cap of {cap:,}. If it should go on, "
            "retry it with a higher max_iterations."
        )
        return endings.final_columns(run, Transition.CAP, now, **columns)
    return columns | Transition.WAIT.of(run) | {"owner": None} if due > now else columns
