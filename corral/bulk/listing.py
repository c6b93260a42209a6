"""Takes a bulk run's list, from one snapshot of the database."""

from __future__ import annotations

from collections.abc import Iterator

from corral.bulk import executors
from corral.db.pool import NoRoom
from corral.engine import receipts
from corral.engine.activity import Activity
from corral.engine.attempts import transact
from corral.engine.transaction import Redo, Transaction
from corral.model.pages import Page
from corral.model.rows import RunRow
from corral.sources.iterables import Spool
from corral.store import pages
from corral.store.claims import Claim

_LISTING = "the list"


def take_list(activity: Activity, claim: Claim[RunRow]) -> None:
    """The list goes to a file first, so that the snapshot is held no longer than it must be."""
    run = claim.row
    spools: list[Spool] = []
    settings = activity.registry[run.task].settings(run)

    def timed(transaction: Transaction) -> Iterator[Page]:
        transaction.begin_call(_LISTING)
        for page in executors.of(activity, run).pages(transaction):
            if activity.stopping.is_set():
                raise Redo
            yield page
            transaction.begin_call(_LISTING)  # The timeout is for a page, not for the whole list.

    def body(transaction: Transaction) -> None:
        file.seek(0)
        file.truncate()
        spools.append(Spool(file, pages.rows(run.id, timed(transaction))))
        transaction.finish()

    with Spool.scratch() as file:
        try:
            fault = activity.failures.get(_LISTING)
            fault = fault or transact(activity, claim, settings, body, call=_LISTING, writes=False)
        except Redo:
            raise NoRoom from None
        activity.free_slot()
        if fault:
            activity.failures = {_LISTING: fault}
            receipts.record_fault(activity, claim, fault, settings.retries)
            activity.failures.clear()
        else:
            _store(activity, claim, spools[-1])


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
    claim.committed()
