"""Lets the short cut of column_flush.py follow an app's `before_flush` listeners."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from sqlalchemy import event
from sqlalchemy.orm import Session, UOWTransaction

from corral.db.internals.column_flush import flush_columns
from corral.db.internals.sessions import muted


@contextlib.contextmanager
def columns_after_hooks(session: Session) -> Iterator[None]:
    """Surrounds a call's last flush, which SQLAlchemy begins as ever.

    If only plain columns have changed once the app's listeners have run, the short cut writes
    them, and the unit of work finds nothing left to do.
    """
    if not session.dispatch.before_flush:
        yield
        return
    event.listen(session, "before_flush", _flush)
    try:
        yield
    finally:
        event.remove(session, "before_flush", _flush)


def _flush(session: Session, work: UOWTransaction, only: object) -> None:
    if only is None and not work.has_work:
        with muted(session, "before_flush"):
            flush_columns(session)
