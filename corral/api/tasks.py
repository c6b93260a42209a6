"""Tasks: what the decorators return."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, Unpack

from sqlalchemy import Connection

from corral.api.base import AppBase
from corral.api.run import Run
from corral.bulk.statements import checks
from corral.bulk.undo.recording import check_tables
from corral.db.database import Database
from corral.engine.threads import async_version
from corral.model import options
from corral.model.context import Next
from corral.model.errors import InvalidInput
from corral.tasks.definition import Definition
from corral.tasks.scope import in_flow, refuse_at_import, scope
from corral.tasks.starting import Arguments, Start
from corral.values.codec import join

P = ParamSpec("P")
R = TypeVar("R")


class Task(Generic[P, R]):
    """A handler that can be started."""

    fn: Callable[..., Any]
    """The plain function."""

    def __init__(self, app: AppBase, definition: Definition) -> None:
        self._app = app
        self.definition = definition
        self.options: dict[str, Any] = {}
        self.name = definition.name
        self.fn = definition.fn
        self.__doc__ = definition.fn.__doc__

    def using(self, **given: Unpack[options.StartOptions]) -> Self:
        """This task with other options."""
        return self._using(given)

    def _using(self, given: Mapping[str, Any]) -> Self:
        new = options.checked(self.definition.option_kind, given)
        if "at" in new or "after" in new:
            new = {"at": None, "after": None} | new
        task = copy.copy(self)
        task.options = self.options | new
        options.check_together({**self.definition.options, **task.options})
        return task

    def start(self, /, *args: P.args, **kwargs: P.kwargs) -> Run[R]:
        """Stores a run of this task, and returns at once. It needs no Temporal and no worker."""
        with self._start() as start:
            arguments = start.checked(args, kwargs)
            with self._app.writing(self._session) as (db, connection):
                self._check(db, connection, arguments)
                return Run(self._app, start.store(db, connection, arguments), is_known=True)

    def start_many(self, arguments: Iterable[Mapping[str, Any]], /) -> list[Run[R]]:
        """Stores a run for each dictionary of arguments, in order: all of them, or none."""
        with self._start() as start:
            checked = start.all_checked(arguments)
            with self._app.writing(self._session) as (db, connection):
                ids = start.store_many(db, connection, checked)
        return [Run(self._app, id, is_known=True) for id in ids]

    start_async = async_version(start)
    start_many_async = async_version(start_many)

    def _check(self, db: Database, connection: Connection, arguments: Arguments) -> None:
        """Refuses a statement that can't be run in ranges, or a table that can't be recorded."""
        definition = self.definition
        undoable = {**definition.options, **self.options}.get("undoable", False)
        if definition.mode == "statement":
            statement = checks.statement_of(definition, arguments[0])
            checks.check_start(self._app.registry, db, connection, statement, undoable)
        elif definition.mode == "undo":
            raise InvalidInput("To start an undo, call undo() on the run that it is for.")
        elif undoable:
            check_tables(db.rows(connection).catalog, undoable)

    def _start(self) -> Start:
        app, inside = self._app, self._app.scope()
        if not (self.options.get("dedupe_key") or self.definition.options.get("dedupe_key")):
            refuse_at_import(f"{self.name}.start()")
        parent = inside.run if inside else None
        return Start(app.registry, self.definition, self.options, app.now(), parent)

    @property
    def _session(self) -> object:
        return self.options.get("session", self.definition.options.get("session"))

    if not TYPE_CHECKING:

        def next(self, *args, **kwargs):
            raise InvalidInput(
                f"{self.name} is not a chain task, so it can't be a next step. "
                "Define it with @app.chain, or start() it as a run of its own."
            )

        def __call__(self, *args, **kwargs):
            if in_flow.get():
                raise InvalidInput(
                    f"In a flow, run an action as flow.do({self.name}, ...) "
                    f"or await flow.call({self.name}, ...)."
                )
            raise InvalidInput(
                f"{self.name} is a task. Run it with {self.name}.start(...), "
                f"or call the plain function as {self.name}.fn(...)."
            )

    def __repr__(self) -> str:
        return f"<{self.definition.option_kind} {self.definition.signature}>"


class Action(Task[P, R]):
    """One handler call: alone, or in a flow's batch."""

    if TYPE_CHECKING:

        def _as_action(self, *args: P.args, **kwargs: P.kwargs) -> R:
            """A marker that lets a type checker tell an action from other tasks."""


class ChainTask(Task[P, Any]):
    def using(self, **given: Unpack[options.ChainOptions]) -> Self:
        return self._using(given)

    def next(self, /, *args: P.args, **kwargs: P.kwargs) -> Next:
        """The step that follows the running one, which must return it."""
        whole_chains = {"session", "context", "dedupe_key", "max_iterations", "priority", "expires"}
        for stray in self.options.keys() & whole_chains:
            raise InvalidInput(f"{stray} belongs to a chain's start, not to its next step.")
        step = Next(
            task=self.name,
            args=join(self.definition.signature.store(args, kwargs)),
            options=options.to_store(self.options),
            at=self.options.get("at"),
            after=self.options.get("after") or 0,
        )
        if inside := scope.get():
            inside.made.append(step)
        return step


class BulkTask(Task[P, None]):
    def using(self, **given: Unpack[options.BulkOptions]) -> Self:
        return self._using(given)


class StatementTask(Task[P, None]):
    def using(self, **given: Unpack[options.StatementOptions]) -> Self:
        return self._using(given)


def task_of(app: AppBase, definition: Definition) -> Task[..., Any]:
    shapes: dict[str, type[Task[..., Any]]] = {
        "action": Action,
        "chain": ChainTask,
        "bulk": BulkTask,
        "statement": StatementTask,
    }
    return shapes.get(definition.option_kind, Task)(app, definition)
