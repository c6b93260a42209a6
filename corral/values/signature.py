"""A handler's parameters and result, and how they are checked and stored."""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import operator
import sys
import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, MutableSequence, Sequence
from datetime import datetime
from typing import Any

from pydantic import NaiveDatetime

from corral.model import limits
from corral.model.context import Next
from corral.model.errors import InvalidInput
from corral.model.times import moment
from corral.values.codec import Codec, join
from corral.values.parts import comparable

# From Python 3.14 on, reading an annotation evaluates it. In this format, a name that is not
# defined gives a ForwardRef instead of a NameError.
if sys.version_info >= (3, 14):
    from annotationlib import Format

    _signature = functools.partial(inspect.signature, annotation_format=Format.FORWARDREF)
    _annotations = functools.partial(inspect.get_annotations, format=Format.FORWARDREF)
else:
    _signature, _annotations = inspect.signature, inspect.get_annotations


def parameters_of(fn: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Those of a user's function, whose annotations may name what is not defined."""
    return _signature(fn).parameters


def _element(hint: Any) -> Any:
    """The type of a list's elements. None if no list fits `hint`."""
    if typing.get_origin(hint) is typing.Annotated:
        return _element(typing.get_args(hint)[0])
    if hint in (Any, object):
        return Any
    lists = (list, MutableSequence, Sequence, Collection, Iterable)
    if (typing.get_origin(hint) or hint) not in lists:
        return None
    element = next(iter(typing.get_args(hint)), Any)
    return types.NoneType if element is None else element


def _shown(hint: Any) -> str:
    return hint.__name__ if isinstance(hint, type) else str(hint)


class Signature:
    """Describes `fn`. Corral supplies its `leading` parameters, and the caller the rest."""

    def __init__(
        self,
        fn: Callable[..., Any],
        task: str,
        leading: Sequence[str],
        *,
        takes_lists: bool = False,
    ) -> None:
        """With `takes_lists`, `item_type` and `result` describe one element of a list."""
        self._fn, self.takes_lists = fn, takes_lists
        self._task = task
        every = list(parameters_of(fn).values())
        self._leading = every[: len(leading)]
        self.parameters = {parameter.name: parameter for parameter in every[len(leading) :]}
        if sum(each.kind <= each.POSITIONAL_OR_KEYWORD for each in self._leading) < len(leading):
            raise InvalidInput(f"{task} must begin with the parameters ({', '.join(leading)}).")
        for each in self.parameters.values():
            if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                raise InvalidInput(
                    f"{task} can't take '{each}': arguments are stored and passed by name. "
                    "List each one as an ordinary parameter."
                )
        self.assumed: dict[str, Any] = {}
        """Types for parameters that have no annotation."""
        self._callers = inspect.Signature(list(self.parameters.values()))

    @functools.cached_property
    def _hints(self) -> dict[str, Any]:
        """Resolved at first use, so that an annotation may name a class defined further down."""
        wanted = {*self.parameters, *(each.name for each in self._leading[1:])}
        if self._leading:  # A function without them builds a statement, which is not stored.
            wanted.add("return")
        annotations = _annotations(self._fn)
        holder = types.SimpleNamespace(
            __annotations__={name: hint for name, hint in annotations.items() if name in wanted}
        )
        scope = getattr(inspect.unwrap(self._fn), "__globals__", {})
        try:
            return self.assumed | typing.get_type_hints(holder, scope, include_extras=True)
        except NameError as error:
            raise InvalidInput(
                f"An annotation of {self._task} can't be resolved: {error}. "
                "Import it at the top of the module, outside TYPE_CHECKING."
            ) from None

    @functools.cached_property
    def codecs(self) -> dict[str, Codec]:
        return {
            name: Codec(self._hints.get(name, Any), f"Argument {name} of {self._task}")
            for name in self.parameters
        }

    @functools.cached_property
    def result(self) -> Codec:
        hint = self._hints.get("return", Any)
        is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
        kept = [
            each for each in (typing.get_args(hint) if is_union else [hint]) if each is not Next
        ]
        if self.takes_lists:
            kept = [_element(each) for each in kept if _element(each)] or [Any]
        hint = functools.reduce(operator.or_, kept) if kept else None
        return Codec(hint, f"The result of {self._task}")

    @property
    def item_name(self) -> str:
        return self._leading[1].name

    @property
    def item_type(self) -> Any:
        hint = self._hints.get(self.item_name, Any) if len(self._leading) > 1 else Any
        if not self.takes_lists or self._leading[1].annotation is inspect.Parameter.empty:
            return hint
        if (element := _element(hint)) is None:
            raise InvalidInput(
                f"{self._task} has batch, so it is given a list, but {self.item_name} is annotated "
                f"as {_shown(hint)}. Annotate it as list[{_shown(hint)}]."
            )
        return self.assumed.get(self.item_name, Any) if element is Any else element

    def check_list(self) -> None:
        """Refuses an item that should be a list and is none, once its annotation is defined."""
        try:
            is_known = self.takes_lists and self._hints
        except InvalidInput:
            return
        if is_known:
            _ = self.item_type

    def results(self, returned: object, items: int) -> list[str]:
        """The JSON of each value that a call with a list of so many `items` has returned."""
        if not isinstance(returned, list | tuple):
            found = "None" if returned is None else f"a {type(returned).__name__}"
        elif len(returned) != items:
            found = f"a list of {len(returned):,}"
        else:
            return [self.result.store(each) for each in returned]
        raise InvalidInput(
            f"With keep_results, {self._task} must return a list with one value for each of its "
            f"items. It was given {items:,}, and returned {found}."
        )

    def store(
        self, args: Sequence[object], kwargs: Mapping[str, object], limit: int = limits.VALUE_BYTES
    ) -> dict[str, str]:
        """The JSON of each argument of a call, by name."""
        stored = {}
        for name, given in self._bind(args, kwargs).items():
            value = self.codecs[name].validate(given, limit)
            hint = self._hints.get(name)
            if isinstance(value, datetime) and NaiveDatetime not in (hint, *typing.get_args(hint)):
                moment(value, self.codecs[name].what)
            stored[name] = self.codecs[name].write(value, limit)
        if len(join(stored)) > limit:
            raise InvalidInput(
                f"The arguments of {self._task} are over the limit of {limit // limits.KB:,} KB. "
                "Keep the data in a table or a file, and pass its key."
            )
        return stored

    def read(self, stored: str) -> dict[str, Any]:
        """Stored arguments as the types that the handler asks for now."""
        given = self._bind((), json.loads(stored))
        return {name: self.codecs[name].read(json.dumps(value)) for name, value in given.items()}

    def same(self, stored_a: str, stored_b: str) -> bool:
        """Whether two starts have equal arguments, however each of them was spelled."""
        if stored_a == stored_b:
            return True
        try:
            return self._compared(stored_a) == self._compared(stored_b)
        except InvalidInput:  # One of them was stored for an earlier version of the handler.
            return bool(json.loads(stored_a) == json.loads(stored_b))

    def _compared(self, stored: str) -> object:
        arguments = self.read(stored)
        for name in self.parameters.keys() - arguments.keys():
            arguments[name] = default = self.parameters[name].default
            with contextlib.suppress(InvalidInput):  # A default need not fit its annotation.
                arguments[name] = self.codecs[name].validate(default)
        return comparable(arguments)

    def parse(self, texts: Mapping[str, str]) -> dict[str, Any]:
        """Arguments as typed on a command line: plain text where that fits, or else JSON."""
        self._bind((), texts)
        return {name: self.codecs[name].parse(text) for name, text in texts.items()}

    def with_defaults(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {name: arguments.get(name, each.default) for name, each in self.parameters.items()}

    def _bind(self, args: Sequence[object], kwargs: Mapping[str, object]) -> dict[str, Any]:
        if not args and kwargs.keys() == self.parameters.keys():
            return {name: kwargs[name] for name in self.parameters}
        try:
            # This reports a misspelt name, which says more than that the right one is missing.
            self._callers.bind_partial(*args, **kwargs)
            return self._callers.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise InvalidInput(f"Wrong arguments: {error}. The task is {self}.") from None

    def __str__(self) -> str:
        parts = []
        for name, each in self.parameters.items():
            hint = each.annotation
            hint = hint.__forward_arg__ if isinstance(hint, typing.ForwardRef) else hint
            parts.append(
                name
                + ("" if hint is each.empty else f": {_shown(hint)}")
                + ("" if each.default is each.empty else f" = {each.default!r}")
            )
        return f"{self._task}({', '.join(parts)})"
