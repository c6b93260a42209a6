"""A database's identity, which names its workflows and its task queue in Temporal.

A copy of the database has another identity, and so never touches the original's workflows. An
upgrade that changes the workflows gives a new one too, and they are rebuilt from SQL under it.
"""

from __future__ import annotations

from sqlalchemy import Connection, select

from corral.db.database import Database
from corral.model.text import digest
from corral.store import lines, outbox

_WORKFLOWS_VERSION = 2


def _place(db: Database, connection: Connection) -> str:
    return f"{connection.scalar(select(db.tables.meta.c.app_id))} {db.place(connection)}"


def current(db: Database) -> str:
    with db.read() as connection:
        return digest(f"{_place(db, connection)} {_WORKFLOWS_VERSION}")[:12]


def adopt(db: Database, identity: str) -> None:
    """Records the identity that a worker uses. Under a new one, every live run gets a workflow."""
    table = db.tables.identities
    with db.write() as connection:
        is_first = connection.scalar(select(table.c.identity).limit(1)) is None
        row = {"identity": identity, "place": digest(_place(db, connection))}
        added = db.insert(table, unless=["identity"]).returning(table.c.identity)
        if connection.scalar(added, row) and not is_first:
            live = lines.live_workflows(db, connection)
            outbox.add(db, connection, [outbox.row(*each) for each in live])


def former(db: Database, identity: str) -> dict[str, bool]:
    """The database's earlier identities, each with whether it was at the same location then.

    Only then are the workflows surely its own, and not those of an original that still runs.
    """
    table = db.tables.identities
    with db.read() as connection:
        here = digest(_place(db, connection))
        found = connection.execute(select(table).where(table.c.identity != identity))
        return {each.identity: each.place == here for each in found}


def forget(db: Database, identity: str) -> None:
    with db.write() as connection:
        connection.execute(db.tables.identities.delete().filter_by(identity=identity))
