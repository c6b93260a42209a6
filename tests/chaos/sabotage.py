"""Takes a safeguard out of a worker, to prove that the checker notices."""

from dataclasses import replace
from unittest.mock import patch

from corral.db.postgres.database import Postgres
from corral.engine.transaction import Transaction
from corral.store.claims import Claim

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


PARTS = {"receipt": without_receipt, "fence": without_fence}
