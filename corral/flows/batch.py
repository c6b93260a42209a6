"""Runs a flow's batch: its actions in the order written, then its starts, as one commit."""

from __future__ import annotations

import functools
import itertools
import logging
import math
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection

from corral.engine import receipts
from corral.engine.activity import Activity
from corral.engine.attempts import receipt_alone, transact
from corral.engine.permits import Permit
from corral.engine.transaction import Redo, Transaction
from corral.flows import starts
from corral.model import limits
from corral.model.commands import Command, Entry
from corral.model.errors import ActionFailed, InvalidInput
from corral.model.faults import CallId, Fault
from corral.model.options import ISOLATIONS, Settings
from corral.model.rows import Compensation, RunRow
from corral.model.transitions import Transition
from corral.model.waits import Wait, WaitKind
from corral.store import compensations, endings, journal, runs
from corral.store.claims import Claim
from corral.tasks import groups
from corral.tasks.definition import Definition
from corral.tasks.registry import Registry

_SAVEPOINTS = 60  # Past 64 in one transaction, PostgreSQL slows down for everyone.


def obstacle(activity: Activity, command: Command) -> Wait | None:
    """Why this worker can't commit a batch that another worker's code has made, if it can't."""
    registry = activity.registry
    by_group = _by_group(registry, command)
    # A batch of several groups has no worker to wait for, so any worker may refuse it.
    if len(by_group) == 1 and (wait := activity.worker.groups.obstacle(*by_group.values())):
        return wait
    reasons = itertools.chain(
        (
            obstacle_to_call(registry, name, args, "action")
            for name, args in zip(command.actions, command.arguments, strict=True)
        ),
        (obstacle_to_call(registry, each.task, None) for each in command.starts),
    )
    why = next(filter(None, reasons), None)
    return Wait(kind=WaitKind.CODE, detail=why) if why else None


def _by_group(registry: Registry, command: Command) -> dict[str, str]:
    """One of the batch's actions for each group of workers that they name."""
    names = dict.fromkeys(command.actions)
    return {group: name for name in names if (group := groups.of_task(registry, name))}


def obstacle_to_call(
    registry: Registry, name: str, args: str | None, kind: str | None = None
) -> str | None:
    definition = registry.by_name.get(name)
    if definition is None or kind not in (None, definition.kind):
        return f"this worker has no {kind or 'task'} {name}"
    try:
        if args is not None:
            definition.signature.read(args)
    except Exception as error:  # A validator of the app's may raise anything.
        return f"this worker's {name} does not take its arguments: {error}"
    return None


def commit(activity: Activity, claim: Claim[RunRow], command: Command) -> None:
    run, registry = claim.row, activity.registry
    if len(by_group := _by_group(registry, command)) > 1:
        _refuse_groups(activity, claim, by_group)
        return
    flow = registry[run.task]
    # An action's own options go before its flow's, and the batch takes the strictest isolation.
    by_name = {name: registry[name] for name in set(command.actions)}
    rules = {name: flow.settings(run, each.options) for name, each in by_name.items()}
    every = list(rules.values()) or [flow.settings(run)]
    strictest = max(every, key=lambda each: ISOLATIONS.index(each.isolation or "repeatable read"))
    permit = Permit.of_batch(activity, claim, (rules[name].limit for name in command.actions))
    timeout = max(each.timeout for each in every) + (permit.longest_pause if permit else 0)
    settings = Settings(**vars(strictest) | {"timeout": timeout})

    def body(shared: bool, transaction: Transaction) -> None:
        transaction.link.shared, value = shared, None
        for index, name in enumerate(command.actions):
            if permit:
                transaction.watch.timeout = math.inf  # A wait for the limit is no part of a call.
                permit.pace(rules[name].limit)
            transaction.begin_call(CallId.at(index))
            transaction.watch.timeout = rules[name].timeout
            value = _call(transaction, run, by_name[name], command, index)
        _commit(activity, transaction, run, command, value)

    def work(shared: bool = len(command.actions) > _SAVEPOINTS) -> Fault | None:
        calls = functools.partial(body, shared)
        try:
            return transact(activity, [claim], settings, calls, permit=permit)
        except Redo:  # An action has rolled back, so each needs a savepoint after all.
            return work(shared=False)

    def record(fault: Fault) -> None:
        name = _culprit(run, command, fault.call)
        if not receipts.put_off(activity, claim, fault, rules.get(name, settings)):
            _record_failure(activity, claim, command, name, fault)

    if activity.faults.attempt(work, record) and command.kind == "finish":
        activity.worker.log(logging.INFO, run, "complete.")


def _culprit(run: RunRow, command: Command, call: CallId) -> str:
    """An action's call is known by its index, and a start's by its task."""
    index = call.start if call.is_one_call else -1
    return call.name or (command.actions[index] if command.actions else run.task)


def call_action(
    transaction: Transaction, run: RunRow, action: Definition, iteration: int, args: str
) -> Any:
    due = run.step_at or run.scheduled_at
    value = transaction.call(action, iteration, due, (), action.signature.read(args))
    if transaction.link.entangled:
        raise Redo
    if transaction.scope.made:
        raise InvalidInput(f"{action.name} is not a chain task, so it has no next step.")
    transaction.session.flush_strictly()
    return value


def _call(
    transaction: Transaction, run: RunRow, action: Definition, command: Command, index: int
) -> Any:
    """Gives the stored result, if the flow asked for it."""
    link, session = transaction.link, transaction.session
    if index and not link.shared:
        link.set_savepoint()  # The action's own rollback goes back no further.
    iteration = command.iteration + index
    value = call_action(transaction, run, action, iteration, command.arguments[index])
    wanted = command.point == "call" and index == len(command.actions) - 1
    stored = action.signature.result.store(value, limits.FLOW_VALUE_BYTES) if wanted else None
    session.commit()  # This only sets a savepoint, so that a later rollback spares its objects.
    session.expunge_all()  # The next action then reads what this one's SQL has changed.
    return stored


def _commit(
    activity: Activity, transaction: Transaction, run: RunRow, command: Command, value: str | None
) -> None:
    db, now = activity.db, activity.clock.now()
    counted = {"iterations": run.iterations + len(command.actions), "attempt": 0, "step_at": None}

    def store(connection: Connection) -> None:
        last_call = transaction.watch.call
        ids = starts.store(activity, transaction, run, command.starts)
        transaction.begin_call(last_call)
        if command.kind == "finish":
            endings.follow_up(db, connection, run, now)
            return
        numbered = enumerate(command.compensations, command.iteration + len(command.actions))
        new = [Compensation(run.id, place, each.task, each.args) for place, each in numbered]
        compensations.add(db, connection, new)
        entry = Entry.answering(command, now.timestamp(), value=value, started=ids)
        journal.add(db, connection, run.id, command.position, entry)

    if command.kind == "finish":
        receipt = endings.final_columns(run, Transition.COMPLETE, now, result=command.value)
    else:
        due = now + timedelta(seconds=command.seconds or 0)
        receipt = {"owner": None, "error": None, "scheduled_at": due}
    transaction.commit(store, **counted, **receipt)


def _refuse_groups(activity: Activity, claim: Claim[RunRow], by_group: dict[str, str]) -> None:
    """It fails the flow outright, since code that catches `ActionFailed` would hide the mistake."""
    listed = " and ".join(f"{name} (group {group})" for group, name in by_group.items())
    error = (
        f"InvalidInput: {listed} are in one batch, which is one transaction in one worker. Put "
        "`await flow.commit()` between them, or give them the same worker_group."
    )
    _fail_flow(activity, claim, error, Fault(error))


def _fail_flow(activity: Activity, claim: Claim[RunRow], error: str, fault: Fault) -> None:
    run, failure = claim.row, {"error": error, "traceback": fault.traceback}
    with receipt_alone(activity, claim, owner=None, attempt=run.attempt + 1) as connection:
        flow, now = runs.get(activity.db, connection, run.id), activity.clock.now()
        endings.end(activity.db, connection, flow, Transition.FAIL, now, **failure)
    activity.worker.count(run, failed=1)
    activity.worker.log(logging.ERROR, run, f"failed. {error}", fault=fault)


def _record_failure(
    activity: Activity, claim: Claim[RunRow], command: Command, action: str, fault: Fault
) -> None:
    run = claim.row
    if command.kind == "finish":  # The flow has returned, so nothing can catch the error.
        _fail_flow(activity, claim, f"ActionFailed: {ActionFailed(action, fault.error)}", fault)
        return
    now = activity.clock.now()
    entry = Entry.answering(command, now.timestamp(), failed=action, error=fault.error)
    receipt = {"owner": None, "attempt": 0, "step_at": None, "traceback": fault.traceback}
    with receipt_alone(activity, claim, **receipt) as connection:
        journal.add(activity.db, connection, run.id, command.position, entry)
    activity.worker.log(logging.WARNING, run, f"action {action} failed: {fault.error}", fault=fault)
