"""An app's database, and the choice of the transaction that a start or a command joins."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, Engine, func, select
from sqlalchemy.orm import Session

from corral.db.database import Database
from corral.db.opening import DatabaseLike, open_database
from corral.db.sqlite.database import SQLite
from corral.engine.threads import awaited, is_async
from corral.model.context import in_flow
from corral.model.errors import InvalidInput
from corral.store import schema

USE_AN_ACTION = (
    "Flow code is replayed, so it can't use the database or start runs. "
    "Do that in an @app.action, and run it with flow.do or flow.call."
)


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
                schema.prepare(self.unprepared)
                self._prepared = True
        return self.unprepared

    @contextlib.contextmanager
    def writing(self, session: Any) -> Iterator[tuple[Database, Connection]]:
        """The transaction of `session`, or else one that commits at the end of the block."""
        if session is None:
            with self.db.write() as connection:
                yield self.db, connection
        else:
            yield self.unprepared, self._join(_plain(session))

    def _join(self, session: Session) -> Connection:
        connection = session.connection()
        if connection.engine in self._known:
            return connection
        db = self.unprepared
        if isinstance(db, SQLite):
            files = connection.dialect.name == "sqlite" and connection.exec_driver_sql(
                "SELECT file FROM pragma_database_list WHERE name = 'main'"
            )
            if not files or not db.is_file(files.scalar_one()):
                raise self._elsewhere()
            driver: Any = connection.connection.driver_connection
            if not self._prepared and driver.in_transaction:
                # The caller may have the write lock. If it rolls back, the tables go too.
                if schema.stored_version(db, connection) != schema.VERSION:
                    schema.migrate(db, connection)
                return connection
        with self.db.read() as own:
            app_id = own.scalar(select(db.tables.meta))
        if not db.one_writer and (
            connection.dialect.name != "postgresql"
            or not connection.scalar(select(func.to_regclass(db.tables.meta.fullname)))
            # A snapshot from before the first use sees the table, but not its row.
            or connection.scalar(select(db.tables.meta)) not in (app_id, None)
        ):
            raise self._elsewhere()
        self._known.add(connection.engine)
        return connection

    def _elsewhere(self) -> InvalidInput:
        return InvalidInput(
            f"The session is not on the app's database, {self.unprepared}, so no worker would see "
            "what it writes. Pass a session on that database."
        )


def _plain(session: Any) -> Session:
    if is_async(session) and not awaited.get():
        raise InvalidInput("With an AsyncSession, await the method whose name ends in _async.")
    if hasattr(session, "registry"):  # a scoped session
        session = session()
    session = getattr(session, "sync_session", session)
    if not isinstance(session, Session):
        raise InvalidInput(f"session must be a Session or AsyncSession, not {session!r}.")
    return session
