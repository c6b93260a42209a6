"""Groups of flags: those that several commands share, and those made from a task's options."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from inspect import Parameter
from typing import Annotated, Any

import typer

from corral.model.errors import InvalidInput
from corral.model.options import OPTIONS
from corral.ops.words import duration_of, time_of
from corral.values.codec import Codec

Group = Callable[..., Any]
"""A function or dataclass whose parameters are flags."""

_METAVARS = {timedelta: "DURATION", datetime: "TIME", Mapping: "NAME=VALUE", tuple: "FIRST,LONGEST"}


def grouped(**groups: Group) -> Callable[[Group], Group]:
    """Shows Typer the flags of each group in place of the parameter that has the group's name.

    That parameter is then given what the group returns for the flags' values.
    """

    def decorate(command: Group) -> Group:
        inner = {name: inspect.signature(group).parameters for name, group in groups.items()}

        @functools.wraps(command, updated=())
        def call(**given: Any) -> Any:
            for name, group in groups.items():
                given[name] = group(**{flag: given.pop(flag) for flag in inner[name]})
            return command(**given)

        own = inspect.signature(command).parameters
        flags = (flag for name in own for flag in inner.get(name, {name: own[name]}).values())
        return _with_parameters(call, flags)

    return decorate


def of_options(names: Iterable[str], helps: Mapping[str, str]) -> Group:
    """A flag for each of these options. The group returns the values of those that were given.

    An option that `helps` lacks is explained by its description.
    """

    def read(**given: Any) -> dict[str, Any]:
        found = {name: v for name, v in given.items() if v is not None and v is not False}
        return {name: _value(name, text) for name, text in found.items()}

    flags = (_flag(name, helps.get(name, OPTIONS[name].description)) for name in names)
    return _with_parameters(read, flags)


def _flag(name: str, text: str) -> Parameter:
    takes, spelled = OPTIONS[name].takes, _spelled(name)
    metavar = _METAVARS.get(takes)
    read_as = {bool: bool, int: int | None, Mapping: list[str] | None}.get(takes, str | None)
    hint = Annotated[read_as, typer.Option(spelled, metavar=metavar, help=text)]  # type: ignore[valid-type]
    default = False if takes is bool else None
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=hint)


def _value(name: str, given: Any) -> Any:
    takes = OPTIONS[name].takes
    if takes is timedelta:
        return duration_of(given, _spelled(name))
    if takes is tuple:
        return [duration_of(each, _spelled(name)) for each in given.split(",")]
    if takes is datetime:
        return time_of(given, _spelled(name))
    return carried(given) if takes is Mapping else given


def _spelled(name: str) -> str:
    return "--" + name.replace("_", "-")


def _with_parameters(function: Group, parameters: Iterable[Parameter]) -> Group:
    every = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
    vars(function)["__signature__"] = inspect.Signature(every)
    function.__annotations__ = {each.name: each.annotation for each in every}
    return function


def carried(given: list[str] | None) -> dict[str, Any] | None:
    """The values of --context."""
    return {name: Codec(Any, name).parse(v) for name, v in pairs(given or []).items()} or None


def pairs(arguments: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for each in arguments:
        name, equals, value = each.partition("=")
        if not equals or name in found:
            raise InvalidInput(
                f"Give each value once, as name=value, not {each!r}. A file goes after --over."
            )
        found[name] = value
    return found
