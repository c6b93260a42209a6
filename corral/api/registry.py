"""An app's tasks by name, and the checks on each definition."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from sqlalchemy import Executable

from corral.api.tasks import Action, Definition, Task
from corral.flows.flow import Flow
from corral.model import options
from corral.model.context import Context
from corral.model.errors import InvalidInput
from corral.model.info import Kind, RunInfo
from corral.sources.files import File
from corral.sources.selects import Rows
from corral.values.signature import Signature

if TYPE_CHECKING:
    from corral.api.app import App
    from corral.api.queues import Queue

_LEADING = {"bulk": ("ctx", "item"), "flow": ("flow",)}


class Registry:
    def __init__(self, app: App) -> None:
        self._app = app
        self.by_name: dict[str, Task[..., Any]] = {}
        """Aliases included."""
        self.queues: dict[str, Queue] = {}

    def __iter__(self) -> Iterator[Task[..., Any]]:
        return (task for name, task in self.by_name.items() if name == task.name)

    def __getitem__(self, name: str) -> Task[..., Any]:
        if name not in self.by_name:
            known = ", ".join(sorted(task.name for task in self))
            hint = options.suggestion(name, self.by_name)
            raise InvalidInput(
                f"There is no task {name}.{hint} The app's tasks are: {known or 'none'}. "
                "The module that names the app must import every module that defines one."
            )
        return self.by_name[name]

    def find(self, name: str, *kinds: str) -> Definition | None:
        task = self.by_name.get(name)
        return task.definition if task and task.definition.kind in kinds else None

    def names_of(self, name: str) -> list[str]:
        """Every name under which the task's runs may be stored."""
        task = self.by_name.get(name)
        return [each for each, other in self.by_name.items() if other is task] or [name]

    def decorator(
        self,
        shape: type[Task[..., Any]],
        kind: Kind,
        fn: Any,
        given: Mapping[str, Any],
        queue: Queue | None = None,
    ) -> Any:
        """The task if the decorator stands bare, or else the function that makes it."""
        checked = options.checked(kind, given, decorator=True)
        options.check_together(checked)

        def define(fn: Any) -> Task[..., Any]:
            return self._add(shape(self._definition(kind, fn, checked, queue)))

        return define if fn is None else define(fn)

    def _definition(
        self, kind: Kind, fn: Any, given: dict[str, Any], queue: Queue | None
    ) -> Definition:
        if not callable(fn) or isinstance(fn, Task):
            raise InvalidInput(f"The decorator needs a function, not {fn!r}. Give options by name.")
        name = given.get("name") or options.label(getattr(fn, "__name__", None), "A task's name")
        _check_function(kind, name, fn)
        signature = Signature(fn, name, _LEADING.get(kind, ("ctx",)))
        if queue and queue.key is not None and queue.key not in signature.parameters:
            raise InvalidInput(
                f"{name} has no argument {queue.key}, which names the line in the queue "
                f"{queue.name}. Add that parameter."
            )
        _check_over(name, given.get("over"), signature)
        on_finish = self._on_finish(given["on_finish"]) if given.get("on_finish") else None
        return Definition(self._app, kind, name, fn, signature, given, on_finish, queue)

    def _add(self, task: Task[..., Any]) -> Task[..., Any]:
        names = (task.name, *task.definition.options.get("aliases", ()))
        for name in self.by_name.keys() & names:
            raise InvalidInput(f"The app already has a task {name}. Give this one another name=.")
        self.by_name |= dict.fromkeys(names, task)
        return task

    def _on_finish(self, given: Any) -> Definition:
        if not isinstance(given, Task):
            known = (task for task in self if task.fn is given)
            given = next(known, None) or self.decorator(Action, "action", given, {})
        definition: Definition = given.definition
        parameters = list(definition.signature.parameters.values())
        if (
            definition.kind != "action"
            or definition.app is not self._app
            or not parameters
            or any(each.default is each.empty for each in parameters[1:])
        ):
            raise InvalidInput(
                f"on_finish must be an action (ctx, info: RunInfo) of this app, not {given!r}."
            )
        definition.signature.assumed[parameters[0].name] = RunInfo
        return definition


def _check_function(kind: Kind, name: str, fn: Callable[..., Any]) -> None:
    is_async = inspect.iscoroutinefunction(fn) or inspect.isasyncgenfunction(fn)
    if kind == "flow" and not inspect.iscoroutinefunction(fn):
        raise InvalidInput(f"The flow {name} must be an `async def`: it awaits its commits.")
    if kind != "flow" and is_async:
        raise InvalidInput(
            f"{name} is an `async def`, but handlers run in threads. Make it a plain `def`."
        )
    given, wanted = next(iter(inspect.signature(fn).parameters.values()), None), _LEADING.get(kind)
    hint = given.annotation if given else None
    hint = getattr(fn, "__globals__", {}).get(hint) if isinstance(hint, str) else hint
    if isinstance(hint, type) and hint not in (Context, Flow, Any, object, inspect.Parameter.empty):
        raise InvalidInput(
            f"{name} must begin with the parameters ({', '.join(wanted or ['ctx'])}), "
            f"but its first is a {hint.__name__}."
        )
    if inspect.isgeneratorfunction(fn):
        raise InvalidInput(f"{name} has a `yield`, so calling it would do nothing. Remove that.")


def _check_over(name: str, over: object, signature: Signature) -> None:
    if isinstance(over, Executable):
        signature.assumed[signature.item_name] = Rows(over).mapper.class_
    elif isinstance(over, type | str | bytes | Iterator) or not (
        over is None or callable(over) or isinstance(over, Iterable | os.PathLike | File)
    ):
        raise InvalidInput(
            f"over for {name} must be a select(Model), a list, or a function that returns one, "
            f"not {over!r}."
        )
    elif callable(over):
        for each in inspect.signature(over).parameters.values():
            needed = each.default is each.empty and each.kind is not each.VAR_KEYWORD
            if needed and each.name not in signature.parameters:
                raise InvalidInput(
                    f"The over function asks for {each.name}, which is no argument of {signature}."
                )
