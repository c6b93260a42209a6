"""Tasks: what the decorators return."""

from __future__ import annotations

import contextlib
import copy
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack

from corral.api.run import Run
from corral.engine.threads import twin
from corral.model import limits, options
from corral.model.context import Context, Next, in_flow, refuse_at_import, scope
from corral.model.errors import InvalidInput
from corral.model.info import Kind, Status
from corral.model.options import Settings
from corral.sources import iterables as lists
from corral.store import endings, pages, reading, starts
from corral.values.codec import join
from corral.values.signature import Signature

if TYPE_CHECKING:
    from corral.api.app import App
    from corral.api.queues import Queue

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Definition:
    """What a decorator was given."""

    app: App
    kind: Kind
    name: str
    fn: Callable[..., Any]
    signature: Signature
    options: Mapping[str, Any]
    on_finish: Definition | None = None
    queue: Queue | None = None

    def settings(self, overrides: Mapping[str, Any]) -> Settings:
        """Options that a start did not override follow the code, so a deploy can change them."""
        defaults = {"max_iterations": self.app.max_iterations}
        return Settings.of({**defaults, **self.options, **overrides})


class Task(Generic[P, R]):
    """A handler that can be started."""

    fn: Callable[..., Any]
    """The plain function."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.options: dict[str, Any] = {}
        self.name = definition.name
        self.fn = definition.fn
        self.__doc__ = definition.fn.__doc__

    def using(self, **given: Unpack[options.StartOptions]) -> Self:
        """This task with other options."""
        return self._using(given)

    def _using(self, given: Mapping[str, Any]) -> Self:
        new = options.checked(self.definition.kind, given, decorator=False)
        if "at" in new or "after" in new:
            new = {"at": None, "after": None} | new
        task = copy.copy(self)
        task.options = self.options | new
        options.check_together({**self.definition.options, **task.options})
        return task

    def start(self, /, *args: P.args, **kwargs: P.kwargs) -> Run[R]:
        """Stores a run of this task, and returns at once. It needs no Temporal and no worker."""
        definition, app = self.definition, self.definition.app
        limit = limits.FLOW_VALUE_BYTES if definition.kind == "flow" else limits.VALUE_BYTES
        new = self._new_run(definition.signature.store(args, kwargs, limit))
        if not new.dedupe_key:
            refuse_at_import(f"{self.name}.start()")
        with contextlib.ExitStack() as stack:
            spool = self._copy_list(new, stack)
            session = self.options.get("session", definition.options.get("session"))
            db, connection = stack.enter_context(app.writing(session))
            run_id = starts.add(db, connection, new)
            if run_id == new.id and spool:
                for row in spool.rows(run_id):
                    connection.execute(db.tables.pages.insert(), row)
            if run_id == new.id and new.depth > app.max_depth:
                error = (
                    f"Runs that start runs went past a depth of {app.max_depth}. "
                    "Use a chain for recursion, or raise App(max_depth=)."
                )
                run = reading.row(db, connection, run_id)
                endings.end(db, connection, run, Status.CAPPED, new.now, error=error)
                app.log.error("Run %s of %s is capped: %s", run_id, self.name, error)
        return Run(app, run_id)

    start_async = twin(start)

    def _new_run(self, arguments: dict[str, str]) -> starts.NewRun:
        definition, app, queue = self.definition, self.definition.app, self.definition.queue
        every = {**definition.options, **self.options}
        inside = app.scope()
        now, depth = app.now(), inside.depth + 1 if inside else 0
        stored = self.overrides | (queue.rules if queue else {})
        stored |= {name: every[name] for name in ("in_order", "dry_run") if every.get(name)}
        # A run that is capped for its depth reports that, but what its report starts does not.
        if definition.on_finish and depth <= app.max_depth + 1 and not every.get("dry_run"):
            parameter = next(iter(definition.on_finish.signature.parameters))
            stored["on_finish"] = [definition.on_finish.name, parameter]
        return starts.NewRun(
            task=self.name,
            kind=definition.kind,
            args=join(arguments),
            now=now,
            due=every.get("at") or now + timedelta(seconds=every.get("after") or 0),
            options=stored,
            parent=inside.run_id if inside else None,
            depth=depth,
            queue=queue.name if queue else None,
            key=queue.key_of(definition, arguments) if queue else None,
            dedupe_key=None if every.get("dry_run") else every.get("dedupe_key"),
            aliases=every.get("aliases", ()),
        )

    def _copy_list(self, new: starts.NewRun, stack: contextlib.ExitStack) -> lists.Spool | None:
        return None

    @property
    def overrides(self) -> dict[str, Any]:
        """The options from `using` that govern the work, and so are stored with it."""
        return {name: value for name, value in self.options.items() if name in options.SETTINGS}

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
        return f"<{self.definition.kind} {self.definition.signature}>"


class Action(Task[P, R]):
    """One handler call: alone, or in a flow's batch."""

    fn: Callable[Concatenate[Context, P], R]


class ChainTask(Task[P, Any]):
    fn: Callable[Concatenate[Context, P], Any]

    def using(self, **given: Unpack[options.ChainOptions]) -> Self:
        return self._using(given)

    def next(self, /, *args: P.args, **kwargs: P.kwargs) -> Next:
        """The step that follows the running one, which must return it."""
        if stray := sorted(self.options.keys() & {"session", "dedupe_key", "max_iterations"}):
            raise InvalidInput(f"{stray[0]} belongs to a chain's start, not to its next step.")
        step = Next(
            task=self.name,
            args=join(self.definition.signature.store(args, kwargs)),
            options=self.overrides,
            at=self.options.get("at"),
            after=self.options.get("after") or 0,
        )
        if inside := scope.get():
            inside.made.append(step)
        return step


class BulkTask(Task[P, None]):
    def using(self, **given: Unpack[options.BulkOptions]) -> Self:
        return self._using(given)

    def _copy_list(self, new: starts.NewRun, stack: contextlib.ExitStack) -> lists.Spool | None:
        over = self.options.get("over")
        if over is None:
            if self.definition.options.get("over") is None:
                raise InvalidInput(
                    f"{self.name} has no list. Give it one with using(over=...) or --over FILE, "
                    "or with over= in its decorator."
                )
            return None
        listed = lists.paged(over, self.definition.signature.item_type, self.name)
        spool = lists.Spool(stack.enter_context(lists.Spool.scratch()), pages.rows(new.id, listed))
        new.options, new.total = {**new.options, "list": spool.digest}, spool.total
        return spool


def stored_settings(definition: Definition, run: Any) -> Settings:
    """A list keeps the order, and a dry run stays dry, whatever the code says by now."""
    return definition.settings({"in_order": False, "dry_run": False} | json.loads(run.options))
