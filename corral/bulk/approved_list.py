"""The list of an approved run, which is the one that its preview showed."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from corral.bulk.executor import Executor
from corral.bulk.statements.executor import StatementExecutor
from corral.engine import roles
from corral.engine.transaction import Transaction
from corral.model.errors import InvalidInput
from corral.model.pages import Page
from corral.store import pages, searches


def pages_for(executor: Executor, transaction: Transaction) -> Iterator[Page]:
    """The pages of any run's list. One that was not approved with a preview takes its own."""
    run = executor.run
    if run.request and (preview := run.option("preview")):
        return _of_preview(executor, transaction, preview)
    return executor.pages(transaction)


def _of_preview(executor: Executor, transaction: Transaction, preview_id: str) -> Iterator[Page]:
    db, registry = executor.activity.db, executor.activity.registry
    # The schema may have changed since the preview, so a statement is checked again.
    watched = executor.check(transaction) if isinstance(executor, StatementExecutor) else None
    transaction.link.resume_own_role()
    connection = transaction.own
    if not (found := searches.with_ids(db, connection, [preview_id])):
        raise InvalidInput(
            "The preview that was approved has been pruned, and its list with it. "
            "Make a new request."
        )
    position, own = 0, db.own_role(connection)
    while position < (found[0].total or 0):
        page, writer = pages.with_writer(db, connection, preview_id, position)
        roles.check_page(registry, executor.run, writer, own)
        yield dataclasses.replace(page, watched=page.watched or watched)
        position += len(page.items)
