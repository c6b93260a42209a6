"""Keeps apart the calls that take turns in one transaction, as if each had its own."""

from __future__ import annotations

import functools
import time

from corral.db.internals import hooks
from corral.db.link import DeferredCheck
from corral.engine import sharing
from corral.engine.transaction import Transaction
from corral.model import timing
from corral.tasks import carrying

IS_DUE = "the transaction's age"
"""The cause that ends a transaction when its time is up, or when the app waits for it."""


class Separator:
    def __init__(self, transaction: Transaction) -> None:
        """It is made once the app's hooks have set the transaction up, before the first call."""
        self._session, self._link = session, link = transaction.session, transaction.link
        connection = session.connection()
        self.schema = transaction.db.catalog.open(transaction.own)
        self.ends = time.monotonic() + timing.SHARED_TRANSACTION
        self._context, self._settings = carrying.Snapshot(), hooks.Settings(session)
        self._infos = session.info, connection.info
        self._first_infos = session.info.copy(), connection.info.copy()
        self._has_arounds = transaction.has_arounds
        self._read_at_first = sharing.read_by(self.schema, link.sent)
        self.obstacle = sharing.obstacle(session, self.schema, link.sent) or (
            None if self._context.is_whole else "a large value in a context variable"
        )
        """Why no calls may share this transaction, if that is so."""
        link.sent.clear()

    def next(self) -> str | None:
        """Comes after a call and its flush. Gives a cause if that call must be the last.

        Otherwise it checks the deferred constraints, whose error is the call's, and empties the
        session for the next call.
        """
        session, link = self._session, self._link
        if link.give_way or time.monotonic() > self.ends:
            return IS_DUE
        if hooks.pending_mappers(session):
            return "a listener that leaves changes for the commit"
        if self._context.is_outdated():
            return "a context variable that a call changes"
        if self._has_arounds and self._infos != self._first_infos:
            return "a value in `session.info`, which an `around` function may want after the commit"
        if cause := self.changed_session() or self.leftover():
            return cause
        if table := sharing.deferring(self.schema, link.sent):
            if self._check_deferred is None or sharing.defers_twice(self.schema, link.sent):
                return f"a deferred constraint on `{table}`"
            self._check_deferred()
        link.sent.clear()
        session.expunge_all()
        for info, at_first in zip(self._infos, self._first_infos, strict=True):
            info.clear()
            info.update(at_first)
        return None

    def leftover(self) -> str | None:
        """What the SQL that has been sent may have left for a later call, apart from its rows."""
        sent = self._link.sent
        if self._read_at_first and (
            both := self._read_at_first & sharing.written_by(self.schema, sent)
        ):
            return f"writes to `{min(both)}`, which is read as each transaction begins"
        return sharing.leftover(self.schema, sent)

    def has_new_values(self) -> bool:
        """Whether a call has set a context variable, or something in an `info`."""
        return self._infos != self._first_infos or self._context.is_outdated()

    def changed_session(self) -> str | None:
        has_changed = self._settings.have_changed()
        return "a call's change to its session's options or listeners" if has_changed else None

    @functools.cached_property
    def _check_deferred(self) -> DeferredCheck | None:
        return self._link.deferred_check()
