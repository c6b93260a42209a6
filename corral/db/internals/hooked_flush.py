"""Lets the short cut of column_flush.py follow an app's `before_flush` listeners."""

from __future__ import annotations

from sqlalchemy import event
from sqlalchemy.orm import Session, UOWTransaction

from corral.db.internals.column_flush import flush_columns
from corral.db.internals.sessions import muted


def flush_after_hooks(session: Session) -> None:
    """Makes a call's last flush, which SQLAlchemy begins as ever.

    If only plain columns have changed once the app's listeners have run, the short cut writes
    them, and the unit of work finds nothing left to do.
    """
    if "is_last_flush" not in vars(session):
        event.listen(session, "before_flush", _flush)
    vars(session)["is_last_flush"] = True
    try:
        session.flush()
    finally:
        vars(session)["is_last_flush"] = False


def _flush(session: Session, work: UOWTransaction, only: object) -> None:
    *_, last = session.dispatch.before_flush
    if vars(session)["is_last_flush"] and last is _flush and only is None and not work.has_work:
        with muted(session, "before_flush"):
            flush_columns(session)
