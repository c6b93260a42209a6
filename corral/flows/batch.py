"""Runs a flow's batch: its actions in the order written, and its journal entry, as one commit."""

from __future__ import annotations

import functools
import logging
from datetime import timedelta
from typing import Any

from corral.engine import receipts
from corral.engine.activity import Activity
from corral.engine.attempts import receipt_alone, transact
from corral.engine.transaction import Redo, Transaction
from corral.model import limits
from corral.model.commands import Command, Entry
from corral.model.errors import ActionFailed, InvalidInput
from corral.model.faults import Fault
from corral.model.options import ISOLATIONS, Settings
from corral.model.rows import RunRow
from corral.model.transitions import Transition
from corral.store import journal
from corral.store.claims import Claim
from corral.tasks.definition import Definition

_SAVEPOINTS = 60  # past 64 in one transaction, PostgreSQL slows down for everyone


def commit_batch(activity: Activity, claim: Claim[RunRow], command: Command) -> None:
    run, registry = claim.row, activity.registry
    flow = registry[run.task]
    # An action's own options go before its flow's, and the batch takes the strictest isolation.
    by_name = {name: registry[name] for name in set(command.actions)}
    rules = {name: flow.settings(run, each.options) for name, each in by_name.items()}
    every = list(rules.values()) or [flow.settings(run)]
    strictest = max(every, key=lambda each: ISOLATIONS.index(each.isolation or "repeatable read"))
    settings = Settings(**vars(strictest) | {"timeout": max(each.timeout for each in every)})

    def body(shared: bool, transaction: Transaction) -> None:
        transaction.link.shared, value = shared, None
        for index, name in enumerate(command.actions):
            transaction.begin_call(index)
            transaction.watch.timeout = rules[name].timeout
            value = _call(transaction, run, by_name[name], command, index)
        _commit(activity, transaction, run, command, value)

    fault = next(iter(activity.failures.values()), None)
    try:
        shared = len(command.actions) > _SAVEPOINTS
        fault = fault or transact(activity, claim, settings, functools.partial(body, shared))
    except Redo:
        fault = transact(activity, claim, settings, functools.partial(body, False))
    if fault:
        name = (
            command.actions[fault.call if isinstance(fault.call, int) else -1]
            if command.actions
            else ""
        )
        if not receipts.put_off(activity, claim, fault, rules.get(name, settings).retries):
            _record_failure(activity, claim, command, name or run.task, fault)
    elif command.kind == "finish":
        activity.worker.log(logging.INFO, run, "complete.")
    activity.failures.clear()


def _call(
    transaction: Transaction, run: RunRow, action: Definition, command: Command, index: int
) -> Any:
    """Gives the stored result, if the flow asked for it."""
    link, session = transaction.link, transaction.session
    if index and not link.shared:
        link.set_savepoint()  # the action's own rollback goes back no further
    due, args = run.step_at or run.scheduled_at, action.signature.read(command.arguments[index])
    value = transaction.call(action, command.iteration + index, due, (), args)
    if link.entangled:
        raise Redo
    if transaction.scope.made:
        raise InvalidInput(f"{action.name} is not a chain task, so it has no next step.")
    transaction.session.flush_strictly()
    wanted = command.point == "call" and index == len(command.actions) - 1
    stored = action.signature.result.store(value, limits.FLOW_VALUE_BYTES) if wanted else None
    session.commit()  # only in the session's eyes, so that a later rollback spares its objects
    session.expunge_all()  # and the next action reads what this one's SQL has changed
    return stored


def _commit(
    activity: Activity, transaction: Transaction, run: RunRow, command: Command, value: str | None
) -> None:
    now = activity.clock.now()
    counted = {"iterations": run.iterations + len(command.actions), "attempt": 0, "step_at": None}
    if command.kind == "finish":
        receipts.commit_end(
            activity, transaction, run, Transition.COMPLETE, result=command.value, **counted
        )
        return
    entry = Entry.answering(command, now.timestamp(), value=value)
    transaction.commit(
        lambda connection: journal.add(activity.db, connection, run.id, command.position, entry),
        **counted,
        owner=None,
        error=None,
        scheduled_at=now + timedelta(seconds=command.seconds or 0),
    )


def _record_failure(
    activity: Activity, claim: Claim[RunRow], command: Command, action: str, fault: Fault
) -> None:
    run = claim.row
    if command.kind == "finish":  # the flow has returned, so nothing can catch it
        error = f"ActionFailed: {ActionFailed(action, fault.error)}"
        receipts.record_fault(
            activity, claim, Fault(error, fault.traceback, exception=fault.exception), 0
        )
        return
    now = activity.clock.now()
    entry = Entry.answering(command, now.timestamp(), failed=action, error=fault.error)
    receipt = {"owner": None, "attempt": 0, "step_at": None, "traceback": fault.traceback}
    with receipt_alone(activity, claim, **receipt) as connection:
        journal.add(activity.db, connection, run.id, command.position, entry)
    activity.worker.log(logging.WARNING, run, f"action {action} failed: {fault.error}", fault=fault)
