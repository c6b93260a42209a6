"""Calls a handler once, by the worker's own code, with no Temporal and no run left behind."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import inspect
from sqlalchemy.orm import InstanceState, Session

from corral.bulk.list_calls import places_of
from corral.engine import steps
from corral.engine.activity import Activity
from corral.engine.attempts import transact
from corral.engine.transaction import Transaction
from corral.engine.worker import WorkerState
from corral.model.contract import ActivityInput
from corral.model.errors import InvalidInput
from corral.model.turns import LEVELS
from corral.store import progress, runs, starts
from corral.store.claims import Claim
from corral.tasks import carrying, tenants
from corral.tasks.definition import Definition
from corral.values import keys
from corral.values.codec import Codec, join


def call(
    worker: WorkerState,
    definition: Definition,
    given: Mapping[str, Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Any:
    """`given` holds the options from `using`."""
    db, signature, is_bulk = worker.db, definition.signature, int(definition.traits.has_items)
    if definition.traits.is_replayed or definition.mode != "handler":
        raise InvalidInput(f"{definition.name} is a {definition.option_kind}, which needs run().")
    if is_bulk and not args:
        raise InvalidInput(f"Give the item for {definition.name} before its arguments.")
    settings, total = definition.settings(None, given), is_bulk or None
    if signature.takes_lists:
        if not (isinstance(args[0], list) and 0 < len(args[0]) <= settings.batch):
            raise InvalidInput(
                f"{definition.name} takes a list of 1 to {settings.batch:,} items. "
                "Give that before its arguments."
            )
        total = len(args[0])
    now, stored = worker.registry.clock.now(), join(signature.store(args[is_bulk:], kwargs))
    new = starts.NewRun(definition.name, definition.kind, stored, now, now, {}, total=total)
    new.context = carrying.capture(worker.registry, given.get("context"))
    new.tenant = tenants.of_start(worker.registry, definition, new.context)
    new.priority = LEVELS[settings.priority or "normal"]
    with db.write(durable=False) as connection:
        run = starts.add_unlisted(db, connection, new)
    outcomes = []

    def body(transaction: Transaction) -> None:
        if signature.takes_lists:
            items = [_item(definition, transaction.session, each) for each in args[0]]
            places, arguments = places_of(range(len(items))), signature.read(stored)
            outcomes.append(transaction.call(definition, 1, now, (items,), arguments, places))
            if settings.keep_results:
                signature.results(outcomes[-1], len(args[0]))
        elif is_bulk:
            item = _item(definition, transaction.session, args[0])
            outcomes.append(transaction.call(definition, 1, now, (item,), signature.read(stored)))
        else:
            outcome = steps.call(transaction, definition, run, stored)
            outcomes.append(signature.result.read(outcome) if isinstance(outcome, str) else outcome)
        transaction.commit()

    activity = Activity(worker, ActivityInput(run.workflow, now.timestamp()))
    try:
        fault = transact(activity, [Claim(db, run, run)], definition.settings(run), body)
    finally:
        activity.free_slot()
        with db.write(durable=False) as connection:
            runs.remove(db, connection, run.id)
            progress.remove(db, connection, [run.id])
    if fault:
        raise fault.exception or AssertionError(fault.error)
    return outcomes[-1]


def _item(definition: Definition, session: Session, given: Any) -> Any:
    """A row is loaded fresh, by its key or as the instance that was given."""
    state, kind = inspect(given, raiseerr=False), definition.signature.item_type
    if isinstance(state, InstanceState):
        if state.identity is None:
            raise InvalidInput(f"This {type(given).__name__} has no row yet. Store it with add().")
        return session.get_one(type(given), state.identity)
    if keys.mapper_of(kind):
        return session.get_one(kind, given)
    codec = Codec(kind, "The item")
    return codec.read(codec.store(given))
