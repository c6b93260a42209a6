"""The `App`: a database, and the tasks that change it."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Callable, Coroutine, Iterable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, TypeVar, Unpack, overload

from sqlalchemy import Connection

from corral.api.binding import USE_AN_ACTION, Binding
from corral.api.queues import Queue, key_text
from corral.api.registry import Registry
from corral.api.run import Run
from corral.api.tasks import Action, BulkTask, ChainTask, Task
from corral.db.database import Database
from corral.db.opening import DatabaseLike
from corral.engine.threads import twin
from corral.flows.flow import Flow
from corral.model import options
from corral.model.context import Context, Scope, in_flow, refuse_at_import, scope
from corral.model.errors import InvalidInput
from corral.model.info import RunInfo, Status
from corral.model.times import Clock, moment
from corral.store import reading
from corral.store.reading import Filter
from corral.store.steering import Steering

if TYPE_CHECKING:
    from corral.runtime.background import BackgroundWorker

P = ParamSpec("P")
R = TypeVar("R")

_Handler = Callable[Concatenate[Context, P], R]
_ItemHandler = Callable[Concatenate[Context, Any, P], object]
_FlowFunction = Callable[Concatenate[Flow, P], Coroutine[Any, Any, R]]


class App:
    """`database` is a URL, an Engine or a sessionmaker. Without it, CORRAL_DATABASE_URL is read."""

    log = logging.getLogger("corral")

    def __init__(
        self,
        database: DatabaseLike | None = None,
        *,
        max_iterations: int | None = 10,
        max_depth: int = 10,
    ) -> None:
        self.max_iterations: int | None = options.cap(max_iterations, "max_iterations")
        self.max_depth: int = options.whole(0)(max_depth, "max_depth")
        self.registry = Registry(self)
        self.clock = Clock()
        self._binding = None if database is None else Binding(database)

    def bind(self, database: DatabaseLike) -> None:
        """Sets or replaces the database, for an app that learns of it after its tasks are made."""
        if former := self.swap(Binding(database)):
            former.unprepared.close()

    @overload
    def bulk(self, fn: _ItemHandler[P], /) -> BulkTask[P]: ...
    @overload
    def bulk(
        self, /, **given: Unpack[options.BulkTaskOptions]
    ) -> Callable[[_ItemHandler[P]], BulkTask[P]]: ...
    def bulk(self, fn: Any = None, /, **given: Any) -> Any:
        """Defines a handler `(ctx, item, ...)` that is called for each item of a list."""
        return self.registry.decorator(BulkTask, "bulk", fn, given)

    @overload
    def chain(self, fn: _Handler[P, object], /) -> ChainTask[P]: ...
    @overload
    def chain(
        self, /, **given: Unpack[options.ChainTaskOptions]
    ) -> Callable[[_Handler[P, object]], ChainTask[P]]: ...
    def chain(self, fn: Any = None, /, **given: Any) -> Any:
        """Defines a step `(ctx, ...)`, which goes on by returning `task.next(...)`."""
        return self.registry.decorator(ChainTask, "chain", fn, given)

    @overload
    def action(self, fn: _Handler[P, R], /) -> Action[P, R]: ...
    @overload
    def action(
        self, /, **given: Unpack[options.TaskOptions]
    ) -> Callable[[_Handler[P, R]], Action[P, R]]: ...
    def action(self, fn: Any = None, /, **given: Any) -> Any:
        """Defines a handler `(ctx, ...)` that is started alone, or batched by a flow."""
        return self.registry.decorator(Action, "action", fn, given)

    @overload
    def flow(self, fn: _FlowFunction[P, R], /) -> Task[P, R]: ...
    @overload
    def flow(
        self, /, **given: Unpack[options.TaskOptions]
    ) -> Callable[[_FlowFunction[P, R]], Task[P, R]]: ...
    def flow(self, fn: Any = None, /, **given: Any) -> Any:
        """Defines an `async def (flow, ...)` that batches actions up to commit points."""
        return self.registry.decorator(Task, "flow", fn, given)

    def queue(
        self,
        name: str,
        *,
        key: str | None = None,
        on_failure: Literal["continue", "hold"] = "continue",
        newest_first: bool = False,
    ) -> Queue:
        """Defines a queue, with one line for each value of its tasks' argument `key`."""
        queue = Queue(self, name, key, on_failure, newest_first)
        if self.registry.queues.setdefault(name, queue) is not queue:
            raise InvalidInput(f"The app already has a queue {name}. Give this one another name.")
        return queue

    def get_run(self, id: str) -> Run[Any]:
        with self.reading() as (db, connection):
            return Run(self, reading.row(db, connection, id).id)

    def list_runs(
        self,
        *,
        status: str | Iterable[str] | None = None,
        task: str | Task[..., Any] | None = None,
        key: object = None,
        due_after: datetime | None = None,
        due_before: datetime | None = None,
        limit: int | None = None,
    ) -> list[RunInfo]:
        """The runs that match, newest first."""
        which = self.filter(status, task, key, due_after, due_before)
        most = 2**31 - 1 if limit is None else options.whole(1)(limit, "limit")
        with self.reading() as (db, connection):
            return [run for _, run in reading.listed(db, connection, which, self.now(), most, None)]

    get_run_async = twin(get_run)
    list_runs_async = twin(list_runs)

    def worker(self, local: bool = False) -> BackgroundWorker:
        """A context manager, plain or async, that works on runs in this process.

        `local` lets a PostgreSQL app use the embedded Temporal server.
        """
        from corral.runtime.background import BackgroundWorker  # callers need no Temporal

        refuse_at_import("app.worker()")
        return BackgroundWorker(self, local=local)

    # What follows is for Corral's own use.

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
        inside = scope.get()
        return inside if inside and inside.app is self else None

    def now(self) -> datetime:
        return (self.scope() or self).clock.now()

    @contextlib.contextmanager
    def reading(self) -> Iterator[tuple[Database, Connection]]:
        db = self.binding.db
        with db.read() as connection:
            yield db, connection

    def writing(
        self, session: object
    ) -> contextlib.AbstractContextManager[tuple[Database, Connection]]:
        if in_flow.get():
            raise InvalidInput(USE_AN_ACTION)
        inside = self.scope()
        return self.binding.writing(inside.session if inside and session is None else session)

    @contextlib.contextmanager
    def steering(self, session: object) -> Iterator[Steering]:
        inside = self.scope()
        with self.writing(session) as (db, connection):
            yield Steering(db, connection, self.now(), evicts=not (inside and inside.dry_run))

    def filter(
        self,
        status: str | Iterable[str] | None,
        task: str | Task[..., Any] | None,
        key: object,
        due_after: datetime | None,
        due_before: datetime | None,
    ) -> Filter:
        is_status = options.one_of(*(each.value for each in Status))
        statuses = [status] if isinstance(status, str) else status or ()
        name = task.name if isinstance(task, Task) else task
        return Filter(
            statuses=tuple(Status(is_status(each, "status")) for each in statuses),
            tasks=self.registry.names_of(options.label(name, "task")) if name else (),
            key=None if key is None else key_text(key),
            due_after=due_after and moment(due_after, "due_after"),
            due_before=due_before and moment(due_before, "due_before"),
        )
