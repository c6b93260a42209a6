"""The session that a handler gets: the app's own kind, on a transaction that it can't end."""

from __future__ import annotations

import functools
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.orm import Session, SessionTransaction

from corral.db.database import Database
from corral.db.link import Ended, Link
from corral.db.shortcuts.column_flush import flush_columns


class HandlerSession(Session):
    link: Link | None = None
    reached = False
    """The handler did something that may touch another item's objects, even without SQL."""

    def get_bind(self, *args: Any, **kwargs: Any) -> Connection:
        if self.link is None:
            raise Ended("This session belonged to a handler's call, which has ended.")
        return self.link.connection

    def begin(self, nested: bool = False) -> SessionTransaction:
        self.connection()
        return super().begin(nested=True)

    def commit(self) -> None:
        """Flushes, and sets the point to which `rollback` returns. The app's hooks wait."""
        self.reached = True
        hooks = self.dispatch
        vars(self)["dispatch"] = _WithoutCommitHooks(hooks)
        try:
            super().commit()
        finally:
            vars(self)["dispatch"] = hooks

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

    def _identity_lookup(self, *args: Any, **kwargs: Any) -> Any:
        self.reached = True
        return super()._identity_lookup(*args, **kwargs)

    def flush_strictly(self, *, last: bool = False) -> None:
        """Also raises the SQL error that a handler swallowed without rolling back.

        `last` says that Corral has no further use for the session's objects.
        """
        if self.link and (self.link.error or self.link.trouble):
            raise self.link.error or Ended("The transaction met a conflict.")
        if not self.is_active:
            self.connection()
        if not (last and flush_columns(self)):
            self.flush()

    def commit_truly(self) -> None:
        self.expire_on_commit = False
        self.connection()  # or the hooks would fire before the connection commits
        super().commit()

    def retire(self) -> None:
        try:
            Session.close(self)
        finally:
            self.link = None


class _WithoutCommitHooks:
    def __init__(self, hooks: Any) -> None:
        self._hooks = hooks

    def after_commit(self, session: Session) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hooks, name)


@functools.cache
def _kind(base: type[Session]) -> type[HandlerSession]:
    return type("HandlerSession", (HandlerSession, base), {})


def open_session(db: Database, link: Link) -> HandlerSession:
    own = {"bind": link.connection, "autobegin": True, "join_transaction_mode": "control_fully"}
    options: dict[str, Any] = db.sessions.kw | own
    options["info"] = dict(options.get("info") or {})
    base: Any = db.sessions.class_
    session = _kind(base)(**options)
    session.link = link
    return session
