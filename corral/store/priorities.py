"""Changes a live run's priority.

A write to a claimed row would make its handler's commit conflict, and the call be repeated. So a
claimed run gets a hold with the new priority, and its next claim moves that into the row.
"""

from __future__ import annotations

from sqlalchemy import Connection, select

from corral.db.database import Database
from corral.model.rows import RunRow
from corral.store import holds, outbox, runs


def change(db: Database, connection: Connection, run: RunRow, level: int) -> None:
    """The caller has locked the run's row."""
    holds.lift(db, connection, run.id, holds.PRIORITY)
    if run.is_in_a_commit and not run.traits.has_items:
        holds.add(db, connection, run.id, holds.PRIORITY, str(level))
    else:
        runs.annotate(db, connection, run, priority=level)
    outbox.add(db, connection, [outbox.row(run.workflow, run.kind, level)])


def take(db: Database, connection: Connection, run: RunRow) -> dict[str, int]:
    """Lifts the hold, if there is one, and gives the columns for a new claim to write."""
    table = db.tables.holds
    lifting = table.delete().filter_by(target=run.id, reason=holds.PRIORITY)
    level = connection.scalar(lifting.returning(table.c.detail))
    return {} if level is None else {"priority": int(level)}


def of(db: Database, connection: Connection, run_id: str) -> int | None:
    """The run's priority as it was last asked for, or None if there is no such run."""
    table, its_holds = db.tables.runs, db.tables.holds
    asked = select(its_holds.c.detail).filter_by(target=run_id, reason=holds.PRIORITY)
    query = select(asked.scalar_subquery(), table.c.priority).where(table.c.id == run_id)
    found = connection.execute(query).first()
    return int(found[0] or found[1]) if found else None
