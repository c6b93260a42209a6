"""The session that a handler gets: the app's own kind, on a transaction that it can't end."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.orm import Session, SessionTransaction
from sqlalchemy.util import IdentitySet

from corral.db.database import Database
from corral.db.internals.column_flush import flush_columns
from corral.db.internals.hooked_flush import flush_after_hooks
from corral.db.internals.sessions import NoticesLookups, muted
from corral.db.link import Link
from corral.db.state import Ended
from corral.model.errors import InvalidInput


class HandlerSession(NoticesLookups):
    link: Link | None = None
    apps_engine: Any = None
    _has_announced_commit = False

    def get_bind(self, *args: Any, **kwargs: Any) -> Connection:
        if self.link is None:
            raise Ended("This session belonged to a handler's call, which has ended.")
        chosen = super().get_bind(*args, **kwargs)  # The app's class may route to other databases.
        connection = self.link.lend()
        if chosen not in (connection, self.apps_engine):
            raise InvalidInput(
                f"The app's session sends this statement to another bind, {chosen.engine}, where "
                "it could not commit with the run's receipt. Give App a sessionmaker that keeps "
                "to one Engine."
            )
        return connection

    def begin(self, nested: bool = False) -> SessionTransaction:
        self.connection()
        return super().begin(nested=True)

    def commit(self) -> None:
        """Flushes, and sets the point to which `rollback` returns. The app's hooks wait."""
        self.reached = True
        with muted(self, "after_commit"):
            super().commit()

    def rollback(self) -> None:
        self.reached = True
        super().rollback()

    def close(self) -> None:
        """Does nothing, since a plain close would discard the handler's changes in silence."""

    reset = close

    def expire_all(self) -> None:
        self.reached = True
        super().expire_all()

    def expunge_all(self) -> None:
        self.reached = True
        super().expunge_all()

    def __iter__(self) -> Iterator[object]:
        self.reached = True
        return super().__iter__()

    @property
    def new(self) -> IdentitySet:
        self.reached = True
        return super().new

    @property
    def dirty(self) -> IdentitySet:
        self.reached = True
        return super().dirty

    @property
    def deleted(self) -> IdentitySet:
        self.reached = True
        return super().deleted

    def flush_strictly(self, *, last: bool = False) -> None:
        """Also raises the SQL error that a handler swallowed without rolling back.

        `last` says that the work is complete, and Corral has no further use for its objects. The
        link may then keep an UPDATE back until the next statement or the commit.
        """
        if last:
            self.announce_commit()
        else:
            self._raise_swallowed()
        if not last:
            self.flush()
        elif self.dispatch.before_flush:
            flush_after_hooks(self)
        elif not flush_columns(self, self.link.hold_back if self.link else None):
            self.flush()

    def announce_commit(self) -> None:
        """Fires `before_commit`, whose listeners expect to see what is not yet flushed."""
        self._raise_swallowed()
        if self.dispatch.before_commit and not self._has_announced_commit:
            self._has_announced_commit = True
            self.dispatch.before_commit(self)

    def _raise_swallowed(self) -> None:
        if self.link and (self.link.error or self.link.trouble):
            raise self.link.error or Ended("The transaction met a conflict.")
        if not self.is_active:
            self.connection()

    def commit_truly(self) -> None:
        self.expire_on_commit = False
        self.connection()  # Without it, the hooks would fire before the connection commits.
        with muted(self, "before_commit") if self._has_announced_commit else nullcontext():
            super().commit()

    def commit_in_rehearsal(self) -> None:
        """Fires the listeners that could still write or refuse, but none that follows a commit."""
        self.flush_strictly()
        with muted(self, "after_commit"):
            self.commit_truly()

    def retire(self) -> None:
        try:
            Session.close(self)
        finally:
            self.link = None


@functools.lru_cache(maxsize=32)  # Each sessionmaker has a class of its own.
def _kind(base: type[Session]) -> type[HandlerSession]:
    return type("HandlerSession", (HandlerSession, base), {})


def open_session(db: Database, link: Link) -> HandlerSession:
    own = {"bind": link.lend(), "autobegin": True, "join_transaction_mode": "control_fully"}
    options: dict[str, Any] = db.sessions.kw | own
    options["info"] = copy.copy(options.get("info")) or {}
    base: Any = db.sessions.class_
    session = _kind(base)(**options)
    session.link, session.apps_engine = link, db.engine
    return session
