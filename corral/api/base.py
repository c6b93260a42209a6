"""The part of an app that its tasks, queues and runs use: its registry and its database."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from corral.api.binding import Binding
from corral.db.database import Database
from corral.db.opening import DatabaseLike
from corral.model.errors import InvalidInput
from corral.store import runs
from corral.store.steering import Steering
from corral.store.tenant_view import seen_by
from corral.tasks import tenants
from corral.tasks.registry import Registry
from corral.tasks.scope import (
    USE_AN_ACTION,
    Scope,
    in_dry_run,
    in_flow,
    refuse_other_connections,
    scope,
)

P = ParamSpec("P")
R = TypeVar("R")


class AppBase:
    def __init__(self, database: DatabaseLike | None, registry: Registry) -> None:
        self.registry = registry
        self.clock = registry.clock
        self._binding = None if database is None else Binding(database)

    @property
    def binding(self) -> Binding:
        if self._binding is None:
            if not (url := os.environ.get("CORRAL_DATABASE_URL")):
                raise InvalidInput(
                    "The app has no database. Give App() a URL, call app.bind(...), "
                    "or set CORRAL_DATABASE_URL."
                )
            self._binding = Binding(url)
        return self._binding

    def swap(self, binding: Binding | None) -> Binding | None:
        former, self._binding = self._binding, binding
        return former

    def scope(self) -> Scope | None:
        """The transaction of this app's handler that the calling code is in, if any."""
        inside = scope.get()
        return inside if inside and inside.registry is self.registry else None

    def now(self) -> datetime:
        return (self.scope() or self).clock.now()

    def tenant(self) -> str | None:
        """The tenant to whose runs the calling code is confined, if any."""
        return tenants.current(self.registry)

    @property
    def visible(self) -> Database:
        """The database as the calling code may read it. All that users are shown comes from it."""
        return seen_by(self.binding.db, self.tenant())

    @contextlib.contextmanager
    def reading(self, db: Database | None = None) -> Iterator[tuple[Database, Connection]]:
        if inside := self.scope():
            inside.before_using_runs()
        db = db or self.visible
        with db.read() as connection:
            yield db, connection

    def read(
        self,
        query: Callable[Concatenate[Database, Connection, P], R],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> R:
        """Calls one of the store's functions, in a transaction of its own."""
        with self.reading() as (db, connection):
            return query(db, connection, *args, **kwargs)

    @contextlib.contextmanager
    def writing(self, session: object) -> Iterator[tuple[Database, Connection]]:
        """The transaction of `session`, of the handler that is running, or a new one."""
        if in_flow.get():
            raise InvalidInput(USE_AN_ACTION)
        binding, inside = self.binding, self.scope()
        session = inside.session if inside and session is None else session
        if session is not None:
            yield binding.unprepared, binding.join(session)
        else:
            refuse_other_connections()
            with binding.db.write() as connection:
                yield binding.db, connection

    @contextlib.contextmanager
    def steering(self, session: object, run_id: str | None = None) -> Iterator[Steering]:
        """It raises `RunNotFound` if `run_id` is not the present tenant's."""
        if inside := self.scope():
            inside.before_using_runs()
        with self.writing(session) as (db, connection):
            if run_id and (tenant := self.tenant()):
                runs.get(seen_by(db, tenant), connection, run_id)
            yield Steering(
                db, connection, self.now(), not in_dry_run(), inside.run.id if inside else None
            )
