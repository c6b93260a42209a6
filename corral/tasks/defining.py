"""Checks what a decorator was given, and enters it in the registry."""

from __future__ import annotations

import inspect
import os
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from sqlalchemy import Executable

from corral.model import limits
from corral.model.checks import label
from corral.model.context import AsyncContext, Context
from corral.model.errors import InvalidInput
from corral.model.info import RunInfo
from corral.model.kinds import KINDS, Kind, Traits
from corral.model.queues import QueueRules
from corral.model.text import digest
from corral.sources import selects
from corral.sources.files import File
from corral.tasks.definition import Definition, Mode
from corral.tasks.registry import Registry
from corral.values.signature import Signature, parameters_of

_FIRST_PARAMETERS = ("Context", "AsyncContext", "Flow", "Any", "object", "_empty")


def define(
    registry: Registry,
    kind: Kind,
    fn: Any,
    given: Mapping[str, Any],
    *,
    queue: QueueRules | None = None,
    mode: Mode = "handler",
) -> Definition:
    """`given` holds the decorator's options, which have been checked."""
    if not callable(fn) or hasattr(fn, "definition"):
        raise InvalidInput(f"The decorator needs a function, not {fn!r}. Give options by name.")
    name = given.get("name") or label(getattr(fn, "__name__", None), "A task's name")
    leading = KINDS[kind].leading_parameters if mode == "handler" else ()
    _check_function(KINDS[kind], name, fn, leading)
    signature = Signature(fn, name, leading, takes_lists="batch" in given)
    if queue and queue.key is not None and queue.key not in signature.parameters:
        raise InvalidInput(
            f"{name} has no argument {queue.key}, which names the line in the queue "
            f"{queue.name}. Add that parameter."
        )
    _check_over(name, given.get("over"), signature)
    signature.check_list()
    if (limit := given.get("limit")) is not None and limit not in registry.limits.values():
        raise InvalidInput(f"limit must be what this app's app.limit(...) gave, not {limit!r}.")
    on_finish = _on_finish(registry, given["on_finish"]) if given.get("on_finish") else None
    options = {"max_iterations": registry.max_iterations, "throttle": registry.throttle, **given}
    if mode != "handler":
        options = {"database_only": True, "commit_every": limits.STATEMENT_ROWS, **options}
    code = _digest_of_source(fn) if given.get("approval") else None
    return registry.add(
        Definition(kind, name, fn, signature, options, on_finish, queue, mode, code)
    )


def _digest_of_source(fn: Callable[..., Any]) -> str | None:
    """It is taken at the import, since a deploy may replace the file under a running process."""
    try:
        return digest(textwrap.dedent(inspect.getsource(fn)))
    except (OSError, TypeError):  # The function is in no file.
        return None


def _on_finish(registry: Registry, given: Any) -> Definition:
    known = getattr(given, "definition", None) or next((d for d in registry if d.fn is given), None)
    definition = known or define(registry, "action", given, {})
    parameters = list(definition.signature.parameters.values())
    if (
        definition.kind != "action"
        or not registry.owns(definition)
        or not parameters
        or any(each.default is each.empty for each in parameters[1:])
    ):
        raise InvalidInput(
            f"on_finish must be an action (ctx, info: RunInfo) of this app, not {given!r}."
        )
    definition.signature.assumed[parameters[0].name] = RunInfo
    return definition


def _check_function(
    traits: Traits, name: str, fn: Callable[..., Any], leading: Iterable[str]
) -> None:
    is_async = inspect.iscoroutinefunction(inspect.unwrap(fn)) or inspect.iscoroutinefunction(fn)
    if traits.is_replayed and not is_async:
        raise InvalidInput(f"The flow {name} must be an `async def`: it awaits its commits.")
    if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
        raise InvalidInput(f"{name} has a `yield`, so calling it would do nothing. Remove that.")
    if not leading:
        if is_async:
            raise InvalidInput(f"{name} only builds a statement, so make it a plain `def`.")
        return
    first = next(iter(parameters_of(fn).values()), None)
    hint = first.annotation if first else None
    hint = getattr(fn, "__globals__", {}).get(hint) if isinstance(hint, str) else hint
    if isinstance(hint, type) and hint.__name__ not in _FIRST_PARAMETERS:
        raise InvalidInput(
            f"{name} must begin with the parameters ({', '.join(leading)}), "
            f"but its first is a {hint.__name__}."
        )
    if not traits.is_replayed and hint is (Context if is_async else AsyncContext):
        raise InvalidInput(
            f"An `async def` handler is given an AsyncContext, and a plain one a Context. "
            f"Change the first annotation of {name}, or the way that it is defined."
        )


def _check_over(name: str, over: object, signature: Signature) -> None:
    if isinstance(over, Executable):
        if mapped := selects.check(over):
            signature.assumed[signature.item_name] = mapped
    elif isinstance(over, type | str | bytes | Iterator) or not (
        over is None or callable(over) or isinstance(over, Iterable | os.PathLike | File)
    ):
        raise InvalidInput(
            f"over for {name} must be a select(Model), a list, or a function that returns one, "
            f"not {over!r}."
        )
    elif inspect.iscoroutinefunction(over) or inspect.isasyncgenfunction(over):
        raise InvalidInput(f"The over function of {name} must be a plain `def`, as its session is.")
    elif callable(over):
        for each in parameters_of(over).values():
            needed = each.default is each.empty and each.kind is not each.VAR_KEYWORD
            if needed and each.name not in (*signature.parameters, "session"):
                raise InvalidInput(
                    f"The over function asks for {each.name}, which is no argument of {signature}."
                )
