"""An app's database, and the check of a session that a start or a command joins."""

from __future__ import annotations

import threading
import weakref
from typing import Any

from sqlalchemy import Connection, Engine
from sqlalchemy.orm import Session

from corral.db.database import Database
from corral.db.opening import DatabaseLike, open_database
from corral.engine.threads import awaited, is_async
from corral.model.errors import InvalidInput
from corral.store import schema
from corral.tasks.scope import USE_AN_ACTION, in_flow


class Binding:
    def __init__(self, database: DatabaseLike) -> None:
        self.unprepared: Database = open_database(database)
        self._prepared = False
        self._preparing = threading.Lock()
        self._known: weakref.WeakSet[Engine] = weakref.WeakSet()

    @property
    def db(self) -> Database:
        """The database, with Corral's tables in it."""
        if in_flow.get():
            raise InvalidInput(USE_AN_ACTION)
        if not self._prepared:
            with self._preparing:
                if not self._prepared:
                    schema.prepare(self.unprepared)
                self._prepared = True
        return self.unprepared

    def join(self, session: Any) -> Connection:
        """The connection of a caller's session, once it is known to be on this database."""
        connection = _connection_of(session)
        if connection.engine in self._known:
            return connection
        db = self.unprepared
        if (is_ours := db.is_reached_by(connection)) is False:
            raise self._elsewhere()
        if not self._prepared and db.blocks_own_writes(connection):
            schema.migrate(db, connection)  # If the caller rolls back, the tables go too.
            return connection
        with self.db.read() as own:
            app_id = schema.app_id(db, own)
        # A snapshot taken before Corral made its tables sees the table, but not the id's row.
        if not is_ours and schema.app_id(db, connection) not in (app_id, ""):
            raise self._elsewhere()
        self._known.add(connection.engine)
        return connection

    def trust(self, own: Connection) -> None:
        """Spares `join` its check of one of Corral's own connections.

        That takes a second connection, which never comes if the others all wait for this one.
        """
        self._known.add(own.engine)

    def _elsewhere(self) -> InvalidInput:
        return InvalidInput(
            f"The session is not on the app's database, {self.unprepared}, so no worker would see "
            "what it writes. Pass a session on that database."
        )


def _connection_of(session: Any) -> Connection:
    if is_async(session) and not awaited.get():
        raise InvalidInput("With an AsyncSession, await the method whose name ends in _async.")
    if hasattr(session, "registry"):  # A scoped session gives the present one when it is called.
        session = session()
    session = getattr(session, "sync_session", None) or getattr(session, "sync_connection", session)
    if not isinstance(session, Session | Connection):
        raise InvalidInput(f"session must be a Session or a Connection, not {session!r}.")
    return session if isinstance(session, Connection) else session.connection()
