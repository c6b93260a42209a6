"""Counts the runs for which a new time does more than move their beginning."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from corral.db.database import Database


class Moved(NamedTuple):
    deadlines: int
    """Flows that wait for a message or a run, with a timeout."""
    chains: int
    expiring: int


def count(db: Database, connection: Connection, which: list[ColumnElement[bool]]) -> Moved:
    """`which` has conditions on runs."""
    runs = db.tables.runs
    kinds = runs.c.endless.is_(False), runs.c.kind == "chain", runs.c.expires_at.is_not(None)
    query = select(*(func.count().filter(each) for each in kinds)).select_from(runs)
    return Moved._make(connection.execute(query.where(*which)).one())
