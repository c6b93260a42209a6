"""Takes a safeguard out of a worker, to prove that the checker notices."""

from dataclasses import replace
from unittest.mock import patch

from sqlalchemy import literal_column, select

from corral.db.postgres.database import Postgres
from corral.engine.transaction import Transaction
from corral.store import lines, starts
from corral.store.claims import Claim
from corral.tasks import carrying

VARIABLE = "CHAOS_WITHOUT"


def _replace(owner, name, function):
    """Raises if `owner` no longer has `name`."""
    patch.object(owner, name, function).start()


def without_receipt():
    """The handler's transaction has no receipt. Progress is saved afterwards, on its own."""

    def commit(self, also=None, /, **receipt):
        self.session.flush_strictly()
        self.link.commit(self.session.commit_truly)
        self.is_done = True
        with self._activity.db.write() as connection:
            self._claim.write(connection, **receipt)
            if also:
                also(connection)

    _replace(Transaction, "commit", commit)


def without_fence():
    """Nothing stops a former owner: no epoch, no watchdog, no eviction and no snapshot."""
    update, enter = Claim._update, Postgres.enter

    def update_at_any_epoch(self, columns, epoch=None, **match):
        return update(self, columns, **match)

    _replace(Claim, "_update", update_at_any_epoch)
    _replace(Claim, "stands", lambda *_, **__: True)
    _replace(Postgres, "evict", lambda *_: None)
    unguarded = {"isolation": "read committed", "is_lazy": False}  # A late beginning checks again.
    _replace(Postgres, "enter", lambda db, entry: enter(db, replace(entry, **unguarded)))


def without_order():
    """In a line too, the job with the highest priority goes first."""

    def most_urgent(db, order):
        workflows, runs = db.texts("workflows"), db.tables.runs.alias()
        live = select(runs.c.seq).where(runs.c.workflow == workflows.c.value)
        live = live.where(runs.c.stage.is_not(None)).correlate(workflows)
        keys = runs.c.stage != literal_column("'head'"), runs.c.priority.desc(), runs.c.seq
        best = live.order_by(*keys).limit(literal_column("1"))
        return select(best.scalar_subquery()).select_from(workflows)

    _replace(lines, "next_runs", most_urgent)


def without_own_context():
    """A worker keeps the carried values of the first run that had any, for all later ones."""
    restored, first = carrying.restored, {}

    def stale(registry, stored):
        return restored(registry, stored and first.setdefault("values", stored))

    _replace(carrying, "restored", stale)


def without_own_keys():
    """The tenant is no part of a dedupe key, in the starts that handlers make."""
    dedupe = starts._dedupe
    _replace(starts, "_dedupe", lambda task, key, tenant: dedupe(task, key, tenant and "all"))


PARTS = {
    "receipt": without_receipt,
    "fence": without_fence,
    "order": without_order,
    "context": without_own_context,
    "keys": without_own_keys,
}
