"""Makes and upgrades Corral's tables at first use, and refuses those that exclude this Corral.

migrations/steps.py says how a step is declared.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    Integer,
    MetaData,
    String,
    Table,
    column,
    inspect,
    select,
)
from sqlalchemy.exc import DBAPIError

from corral.db.database import Database
from corral.model import timing, versions
from corral.model.errors import Unavailable

if TYPE_CHECKING:
    from corral.store.migrations.builder import Builder

VERSION = 3
"""The number of steps in migrations/steps.py."""

_FIRST_WITH_OLDEST = 3

_Writing = Callable[[], contextlib.AbstractContextManager[Connection]]


@dataclass(frozen=True)
class Stored:
    """What the tables say of themselves."""

    version: int = 0
    """It is 0 if there are none."""
    oldest: int = 0
    """The lowest `VERSION` with which a Corral may use them."""
    is_finished: bool = True
    """Whether the last step's slow part is done. Callers don't need that, but workers do."""

    @property
    def is_usable(self) -> bool:
        return self.version >= VERSION

    @property
    def needs_finishing(self) -> bool:
        """A later step's slow part is left to the Corral that knows it."""
        return not self.is_finished and self.version <= VERSION


class Excluded(Unavailable):
    """A newer Corral has changed the tables so that this one can't use them."""


class _Overtaken(Exception):
    """Another process has finished the step."""


def _versions(db: Database, *more: str) -> Table:
    number = Column("version_num", String(32), primary_key=True)
    name = f"{db.tables.prefix}version"
    return Table(name, MetaData(db.tables.schema), number, *map(Column, more))


def stored(db: Database, connection: Connection) -> Stored:
    """Raises `Excluded` if the tables are too new."""
    table = _versions(db)
    if not inspect(connection).has_table(table.name, table.schema):
        return Stored()
    version = int(connection.scalar(select(table)) or 0)
    if version < _FIRST_WITH_OLDEST:
        return Stored(version, version)
    query = select(column("oldest", Integer), column("is_finished", Boolean)).select_from(table)
    oldest, is_finished = connection.execute(query).one()
    if oldest > VERSION:
        raise Excluded(
            f"Corral's tables in {db} are at version {version}, which needs a Corral that knows "
            f"version {oldest} or later. This one knows only version {VERSION}. "
            "Upgrade Corral here."
        )
    return Stored(version, oldest, is_finished)


def check(db: Database) -> Stored:
    """As `stored`, in a transaction of its own."""
    with db.read() as connection:
        return stored(db, connection)


def supported_releases(db: Database) -> list[versions.Release]:
    """The versions of the database and of Python. Raises `Unavailable` if one is unsupported."""
    found = [db.server().release(), versions.python()]
    for release in found:
        release.check()
    return found


def prepare(db: Database) -> None:
    """Makes the tables fit for starting, reading and steering runs."""
    supported_releases(db)
    found = check(db)
    db.set_up()
    if not found.is_usable:
        _upgrade(db, db.write)


def migrate(db: Database, connection: Connection) -> None:
    """As `prepare`, inside the transaction that `connection` has open.

    It leaves Alembic's process-wide `op` and `context` alone, so the app's migration may call it.
    """
    supported_releases(db)
    if not stored(db, connection).is_usable:
        _upgrade(db, lambda: contextlib.nullcontext(connection))


def finish(db: Database) -> None:
    """Does the slow part of an upgrade, if that is left. It takes many short transactions."""
    if (found := check(db)).needs_finishing:
        _finish(db, db.write, found)


@contextlib.contextmanager
def _building(db: Database, writing: _Writing) -> Iterator[Builder]:
    """A transaction beside which no other migration runs."""
    from corral.store.migrations.builder import Builder  # Alembic is slow to import.

    with writing() as connection:
        try:
            db.before_migration(connection)
            yield Builder(db, connection)
        except DBAPIError as error:
            raise Unavailable(
                db.scrub(
                    f"Corral can't make its tables in {db}: {str(error.orig).strip()}. "
                    "Run `corral migrate` once as a user who may create them."
                )
            ) from None


def _upgrade(db: Database, writing: _Writing) -> None:
    from corral.store.migrations.steps import STEPS

    while True:
        with _building(db, writing) as build:
            if (found := stored(db, build.connection)).is_usable:
                return
            if not found.version:  # Nobody uses the tables yet, so all is done at once.
                _versions(db).create(build.connection, checkfirst=True)
                for step in STEPS:
                    step.upgrade(build)
                    if step.afterwards:
                        step.afterwards(lambda: contextlib.nullcontext(build))
                return _record(build, Stored(VERSION, max(step.oldest for step in STEPS)))
            if found.is_finished:
                step = STEPS[found.version]
                build.lock(*step.alters)
                step.upgrade(build)
                oldest = max(found.oldest, step.oldest)
                _record(build, Stored(found.version + 1, oldest, step.afterwards is None))
        if not found.is_finished:
            _finish(db, writing, found)


def _finish(db: Database, writing: _Writing, found: Stored) -> None:
    from corral.store.migrations.steps import STEPS

    @contextlib.contextmanager
    def begin() -> Iterator[Builder]:
        began = time.monotonic()
        with _building(db, writing) as build:
            if stored(db, build.connection) != found:
                raise _Overtaken
            yield build
        if time.monotonic() - began > timing.MIGRATION_GAP / 2:
            time.sleep(timing.MIGRATION_GAP)

    with contextlib.suppress(_Overtaken):
        if afterwards := STEPS[found.version - 1].afterwards:
            afterwards(begin)
        with begin() as build:
            _record(build, Stored(found.version, found.oldest))


def _record(build: Builder, state: Stored) -> None:
    more = {"oldest": state.oldest, "is_finished": state.is_finished}
    more = more if state.version >= _FIRST_WITH_OLDEST else {}
    table = _versions(build.db, *more)
    build.connection.execute(table.delete())
    build.connection.execute(table.insert().values(version_num=str(state.version), **more))


def app_id(db: Database, connection: Connection) -> str | None:
    """The id that the database was given with its tables, if it has them and the row shows."""
    meta = db.tables.meta
    if not inspect(connection).has_table(meta.name, meta.schema):
        return None
    return connection.scalar(select(meta.c.app_id)) or ""
