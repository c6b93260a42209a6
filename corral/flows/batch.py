"""Runs a flow's batch: its actions in the order written, and its journal entry, as one commit."""

from __future__ import annotations

import functools
import json
import logging
from dataclasses import replace
from datetime import timedelta
from typing import Any

from corral.api.tasks import Definition
from corral.engine import receipts
from corral.engine.activity import Shift
from corral.engine.transaction import Redo, Transaction, receipt_alone, transact
from corral.model import limits
from corral.model.commands import Ask, Entry
from corral.model.context import Context
from corral.model.errors import ActionFailed, InvalidInput
from corral.model.faults import Fault
from corral.model.info import Status
from corral.model.options import ISOLATIONS, Settings
from corral.store import journal
from corral.store.claims import Claim

_SAVEPOINTS = 60  # past 64 in one transaction, PostgreSQL slows down for everyone


def commit_batch(shift: Shift, claim: Claim, ask: Ask) -> None:
    run, registry = claim.row, shift.app.registry
    flow = registry.find(run.task, "flow")
    given = {**(flow.options if flow else {}), **json.loads(run.options)}
    # An action's own options go before its flow's, and the batch takes the strictest isolation.
    by_name = {name: registry[name].definition for name in set(ask.actions)}
    rules = {name: Settings.of({**given, **each.options}) for name, each in by_name.items()}
    settings = Settings.of(given)
    levels = [each.isolation for each in rules.values()] or [settings.isolation]
    longest = max([each.timeout for each in rules.values()] or [settings.timeout])
    settings = replace(settings, isolation=max(levels, key=ISOLATIONS.index), timeout=longest)

    def body(shared: bool, transaction: Transaction) -> None:
        transaction.link.shared, value = shared, None
        for index, name in enumerate(ask.actions):
            transaction.begin_call(index)
            transaction.watch.timeout = rules[name].timeout
            value = _call(transaction, run, by_name[name], ask, index)
        _commit(shift, transaction, run, ask, value)

    fault = next(iter(shift.known.values()), None)
    try:
        shared = len(ask.actions) > _SAVEPOINTS
        fault = fault or transact(shift, claim, settings, functools.partial(body, shared))
    except Redo:
        fault = transact(shift, claim, settings, functools.partial(body, False))
    if fault:
        name = ask.actions[fault.call if isinstance(fault.call, int) else -1] if ask.actions else ""
        if not receipts.put_off(shift, claim, fault, rules.get(name, settings).retries):
            _record_failure(shift, claim, ask, name or run.task, fault)
    elif ask.kind == "finish":
        shift.log(logging.INFO, run, "complete.")
    shift.known.clear()


def _call(transaction: Transaction, run: Any, action: Definition, ask: Ask, index: int) -> Any:
    """Gives the stored result, if the flow asked for it."""
    link, session = transaction.link, transaction.session
    if index and not link.shared:
        link.mark()  # the action's own rollback goes back no further
    due = run.step_at or run.scheduled_at
    ctx = Context(session, run.id, run.attempt + 1, ask.iteration + index, None, due)
    value = transaction.call(action.fn, ctx, (), action.signature.read(ask.arguments[index]))
    if link.entangled:
        raise Redo
    if transaction.scope.made:
        raise InvalidInput(f"{action.name} is not a chain task, so it has no next step.")
    transaction.session.flush_strictly()
    wanted = ask.point == "call" and index == len(ask.actions) - 1
    stored = action.signature.result.store(value, limits.FLOW_VALUE_BYTES) if wanted else None
    session.commit()  # only in the session's eyes, so that a later rollback spares its objects
    session.expunge_all()  # and the next action reads what this one's SQL has changed
    return stored


def _commit(shift: Shift, transaction: Transaction, run: Any, ask: Ask, value: str | None) -> None:
    now = shift.clock.now()
    counted = {"iterations": run.iterations + len(ask.actions), "attempt": 0, "step_at": None}
    if ask.kind == "finish":
        receipts.commit_end(shift, transaction, run, Status.COMPLETE, result=ask.value, **counted)
        return
    entry = Entry.answering(ask, now.timestamp(), value=value)
    transaction.commit(
        lambda connection: journal.add(shift.db, connection, run.id, ask.position, entry),
        **counted,
        owner=None,
        error=None,
        scheduled_at=now + timedelta(seconds=ask.seconds or 0),
    )


def _record_failure(shift: Shift, claim: Claim, ask: Ask, action: str, fault: Fault) -> None:
    run = claim.row
    if ask.kind == "finish":  # the flow has returned, so nothing can catch it
        error = f"ActionFailed: {ActionFailed(action, fault.error)}"
        receipts.record_fault(shift, claim, Fault(error, fault.traceback), 0)
        return
    now = shift.clock.now()
    entry = Entry.answering(ask, now.timestamp(), failed=action, error=fault.error)
    receipt = {"owner": None, "attempt": 0, "step_at": None, "traceback": fault.traceback}
    with receipt_alone(shift, claim, **receipt) as connection:
        journal.add(shift.db, connection, run.id, ask.position, entry)
    shift.log(logging.WARNING, run, f"action {action} failed: {fault.error}")
