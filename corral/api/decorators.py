"""The types of the decorators, by which a type checker sees each task's arguments and result."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Mapping
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from corral.api.base import AppBase
from corral.api.tasks import Action, Task, task_of
from corral.model import options
from corral.model.context import AsyncContext, Context
from corral.model.kinds import Kind
from corral.model.queues import QueueRules
from corral.tasks.defining import define
from corral.tasks.definition import Mode

P = ParamSpec("P")
R = TypeVar("R")

Plain = Callable[Concatenate[Context, P], R]
Async = Callable[Concatenate[AsyncContext, P], Coroutine[Any, Any, R]]
Step = Plain[P, object] | Async[P, object]
ItemHandler = (
    Callable[Concatenate[Context, Any, P], object]
    | Callable[Concatenate[AsyncContext, Any, P], Coroutine[Any, Any, object]]
)


class MakesAction(Protocol):
    @overload
    def __call__(self, fn: Async[P, R], /) -> Action[P, R]: ...
    @overload
    def __call__(self, fn: Plain[P, R], /) -> Action[P, R]: ...


class MakesJob(Protocol):
    @overload
    def __call__(self, fn: Async[P, R], /) -> Task[P, R]: ...
    @overload
    def __call__(self, fn: Plain[P, R], /) -> Task[P, R]: ...


def decorator(
    app: AppBase,
    kind: Kind,
    fn: Any,
    given: Mapping[str, Any],
    *,
    queue: QueueRules | None = None,
    mode: Mode = "handler",
) -> Any:
    """Returns the task for `@app.x`, and the function that makes it for `@app.x(...)`."""
    checked = options.checked(kind if mode == "handler" else "statement", given, decorator=True)
    checked |= {} if mode == "handler" else {"database_only": True}
    options.check_together(checked)

    def make(fn: Any) -> Task[..., Any]:
        return task_of(app, define(app.registry, kind, fn, checked, queue=queue, mode=mode))

    return make if fn is None else make(fn)
