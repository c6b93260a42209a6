"""A transaction like those of a run, for a command that shows what the run would do."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from corral.db.database import Database, Entry
from corral.engine.activity import Activity
from corral.engine.transaction import Transaction
from corral.engine.worker import WorkerState
from corral.model.contract import ActivityInput
from corral.model.errors import CorralError, InvalidInput
from corral.model.faults import UNNAMED
from corral.model.rows import RunRow
from corral.store.claims import Claim
from corral.store.starts import NewRun
from corral.tasks.registry import Registry

T = TypeVar("T")
Look = Callable[[Transaction, Activity, RunRow], T]

_COUNTERS = ("seq", "epoch", "crashes", "attempt", "calls", "transactions", "seconds", "iterations")


def preview(registry: Registry, db: Database, new: NewRun, look: Look[T]) -> T:
    """As `look_as`, for a run that is not stored."""
    return look_as(registry, db, _unstored(new.row()), look)


def look_as(registry: Registry, db: Database, run: RunRow, look: Look[T]) -> T:
    """Calls `look` in the app's session, inside its `around` functions, with the carried values.

    The transaction may write. It is rolled back.
    """
    now = registry.clock.now().timestamp()
    activity = Activity(WorkerState(registry, db), ActivityInput(run.workflow, now))
    claim, settings = Claim(db, run, run), registry[run.task].settings(run)
    found: list[T] = []

    def body(transaction: Transaction) -> None:
        transaction.session.connection()  # The app's listeners may set the tenant, or the role.
        found.append(look(transaction, activity, run))
        transaction.finish()

    link, _ = db.enter(Entry(None, settings.timeout, claim.tag, claim.checks, claim.values))
    try:
        transaction = Transaction(activity, [claim], settings, link, UNNAMED)
        fault = transaction.run(body)
    finally:
        db.handlers.give_back(link)
    if transaction.is_done:
        return found[0]
    assert fault and transaction.error
    if isinstance(transaction.error, CorralError) or not isinstance(transaction.error, Exception):
        raise transaction.error
    raise InvalidInput(f"The preview failed with {fault.error}")


def _unstored(columns: Mapping[str, Any]) -> RunRow:
    empty: dict[str, Any] = dict.fromkeys(each.name for each in dataclasses.fields(RunRow))
    return RunRow(**{**empty, **dict.fromkeys(_COUNTERS, 0), **columns})
