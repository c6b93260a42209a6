"""What ties a dry run to the real run that confirms it."""

import json
from collections.abc import Iterator

from sqlalchemy import Connection, select

from corral.db.database import Database
from corral.model.pages import Page
from corral.store import runs


def pages_of(db: Database, run_id: str) -> Iterator[Page]:
    """A run's whole list, from one snapshot, so that pruning can't leave half of it."""
    pages = db.tables.pages
    query = select(pages.c.content).where(pages.c.run_id == run_id).order_by(pages.c.first)
    with db.read() as connection:
        runs.get(db, connection, run_id)
        for content in connection.scalars(query, execution_options={"yield_per": 4}):
            yield Page(**json.loads(content))


def link(db: Database, connection: Connection, preview_id: str, run_id: str) -> bool:
    """Makes the preview the real run's parent. False if it is that already."""
    runs = db.tables.runs
    mine = runs.update().where(runs.c.id == run_id, runs.c.parent.is_(None))
    return bool(connection.execute(mine.values(parent=preview_id)).rowcount)
