"""Takes a bulk run's list, from one snapshot of the database."""

from __future__ import annotations

import json
from collections.abc import Iterator

from corral.bulk import approved_list, executors
from corral.bulk.executor import Executor
from corral.bulk.statements.checks import checked, statement_of
from corral.bulk.statements.executor import StatementExecutor
from corral.db.pool import NoRoom
from corral.db.rows.writes import Unrecordable
from corral.engine import receipts, roles
from corral.engine.activity import Activity
from corral.engine.attempts import transact
from corral.engine.transaction import Redo, Transaction
from corral.model.faults import CallId, Fault
from corral.model.pages import Page
from corral.model.roles import Previewed, Refused
from corral.model.rows import RunRow
from corral.sources.iterables import Spool
from corral.store import authors, pages
from corral.store.claims import Claim

_LISTING = CallId(name="the list")


def take_list(activity: Activity, claim: Claim[RunRow]) -> None:
    """The list goes to a file first, so that the snapshot is held no longer than it must be."""
    run = claim.row
    spools: list[Spool] = []
    listers: list[Executor] = []
    settings = activity.registry[run.task].settings(run)

    def timed(transaction: Transaction) -> Iterator[Page]:
        transaction.begin_call(_LISTING)
        listers.append(executors.of(activity, run))
        for page in approved_list.pages_for(listers[-1], transaction):
            if activity.stopping.is_set():
                raise Redo
            yield page
            transaction.begin_call(_LISTING)  # The timeout is for a page, not for the whole list.

    def body(transaction: Transaction) -> None:
        transaction.act_as_previewed()
        if claim.previewed and run.task in authors.NO_CODE:
            _check_tables(activity, transaction, run, claim.previewed)
        file.seek(0)
        file.truncate()
        spools.append(Spool(file, pages.rows(run.id, timed(transaction))))
        transaction.finish()

    def work() -> Fault | None:
        try:
            fault = transact(activity, [claim], settings, body, call=_LISTING, writes=False)
            if not fault and spools[-1].total:
                return _try_undo(activity, claim, listers[-1], spools[-1])
        except Redo:
            raise NoRoom from None
        finally:
            activity.free_slot()
        return fault

    with Spool.scratch() as file:
        if activity.faults.attempt(
            work, lambda fault: receipts.record_fault(activity, claim, fault, settings)
        ):
            _store(activity, claim, spools[-1])


def _check_tables(
    activity: Activity, transaction: Transaction, run: RunRow, previewed: Previewed
) -> None:
    """The worker's app may send a name elsewhere, as with a temporary table or another schema."""
    options = transaction.session.connection().get_execution_options()
    statement = statement_of(activity.registry[run.task], run.args)
    parts = checked(activity.db.rows(transaction.own), statement, False, options).parts
    for shown, found in zip(previewed.tables, (parts.source.id, parts.target.id), strict=True):
        if shown != found:
            raise Refused(
                f"The preview was of the table {shown}, but in the worker's session that name "
                f"means {found}. Give the command the workers' app with --app, and its --context."
            )


def _try_undo(
    activity: Activity, claim: Claim[RunRow], executor: Executor, spool: Spool
) -> Fault | None:
    """Refuses an undoable statement once and before any change, if its first rows show cause."""
    if not (isinstance(executor, StatementExecutor) and executor.needs_undo_trial):
        return None
    page = Page(**json.loads(next(spool.rows(claim.row.id))["content"]))

    def body(transaction: Transaction) -> None:
        transaction.act_as_previewed()
        executor.try_undo(transaction, page)
        transaction.finish()

    fault = transact(activity, [claim], executor.settings, body, call=_LISTING)
    return fault if fault and isinstance(fault.exception, Unrecordable | Refused) else None


def _store(activity: Activity, claim: Claim[RunRow], spool: Spool) -> None:
    db, run = activity.db, claim.row
    with db.write(durable=False) as connection:
        claim.write(connection)
        pages.clear(db, connection, run.id)  # An attempt that died may have left some.
    claim.committed()
    for chunk in pages.in_chunks(spool.rows(run.id)):
        with db.write(durable=False) as connection:
            claim.write(connection)
            pages.add(db, connection, chunk)
        claim.committed()
    with db.write(durable=False) as connection:
        claim.write(connection, total=spool.total, owner=None, attempt=0, error=None)
        roles.note_listing(db, connection, run, claim.previewed)
    claim.committed()
