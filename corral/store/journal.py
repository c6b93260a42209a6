"""A flow's journal: its commits and the outcomes of its waits, by position."""

from __future__ import annotations

from sqlalchemy import Connection, func, select

from corral.db.database import Database
from corral.model import limits
from corral.model.commands import Entry, Reply

_PAGE_ENTRIES = 500


def length(db: Database, connection: Connection, run_id: str) -> int:
    journal = db.tables.journal
    last = connection.scalar(select(func.max(journal.c.position)).filter_by(run_id=run_id))
    return 0 if last is None else int(last) + 1


def since(db: Database, connection: Connection, run_id: str, position: int) -> Reply:
    """As many entries from `position` on as one of Temporal's payloads takes."""
    journal, size = db.tables.journal, 0
    reply = Reply(length(db, connection, run_id))
    query = select(journal.c.entry).where(
        journal.c.run_id == run_id, journal.c.position >= position
    )
    for entry in connection.scalars(query.order_by(journal.c.position).limit(_PAGE_ENTRIES)).all():
        size += len(entry)
        if reply.entries and size > limits.BATCH_BYTES:
            break
        reply.entries.append(entry)
    return reply


def add(db: Database, connection: Connection, run_id: str, position: int, entry: Entry) -> None:
    row = {"run_id": run_id, "position": position, "entry": entry.write()}
    connection.execute(db.tables.journal.insert(), row)


def forget(db: Database, connection: Connection, run_id: str, position: int) -> None:
    connection.execute(db.tables.journal.delete().filter_by(run_id=run_id, position=position))
