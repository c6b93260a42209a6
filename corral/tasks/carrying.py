"""Carries context variables, such as the tenant, from the start of a run to all of its work."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import copy
import decimal
import enum
import inspect
import itertools
import json
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from corral.model import limits
from corral.model.checks import suggestion
from corral.model.errors import InvalidInput
from corral.tasks.registry import Registry
from corral.values.codec import Codec

_DECIMAL_SETTINGS = operator.attrgetter(
    "prec", "rounding", "Emin", "Emax", "capitals", "clamp", "traps"
)
_MOST_WATCHED = 1000
# What these packages keep in a context changes all the time, and is no input of a handler's.
_NOT_THE_APPS = frozenset(
    {"corral", "sqlalchemy", "opentelemetry", "sentry_sdk", "ddtrace", "logging"}
)


def capture(registry: Registry, given: Mapping[str, Any] | None) -> str | None:
    """The carried variables' present values, with those `given` by name in their place."""
    values = dict(given or {})
    _check_known(registry, values)
    for variable in registry.carry:
        with contextlib.suppress(LookupError):
            values.setdefault(variable.name, variable.get())
    for name, value in values.items():
        try:
            Codec(Any, f"The carried value {name}").store(value, limits.CARRIED_BYTES)
        except InvalidInput as refusal:
            raise InvalidInput(
                f"A carried value must be plain JSON, so carry a UUID as text. {refusal}"
            ) from None
    return json.dumps(values, sort_keys=True) if values else None


def restored(registry: Registry, stored: str | None) -> contextvars.Context:
    """A context in which nothing is set but the carried variables."""
    context, values = contextvars.Context(), json.loads(stored or "{}")
    _check_known(registry, values)
    for variable in registry.carry:
        if variable.name in values:
            context.run(variable.set, values[variable.name])
    return context


class Snapshot:
    """The present context, to tell later whether a call has changed it for the next."""

    def __init__(self) -> None:
        # `decimal` keeps its settings in a context variable, set at first use and then mutated.
        self._decimals = decimal.getcontext()
        self._as_found = self._decimals.copy()
        self._variables = contextvars.copy_context()
        self._contents = list(itertools.islice(_contents(self._variables.values()), _MOST_WATCHED))

    @property
    def is_whole(self) -> bool:
        """False if the variables' values have too many parts to watch."""
        return len(self._contents) < _MOST_WATCHED

    def is_outdated(self) -> bool:
        self._decimals.clear_flags()  # They say whether an earlier sum was rounded.
        has_new_rules = _DECIMAL_SETTINGS(self._decimals) != _DECIMAL_SETTINGS(self._as_found)
        if has_new_rules or contextvars.copy_context() != self._variables:
            return True
        return bool(self._contents) and any(now != then for now, then in self._contents)


def _contents(values: Iterable[object]) -> Iterator[tuple[object, object]]:
    """Each list, set or dict in `values`, or that holds an object's attributes, with a copy."""
    todo, seen = list(values), set()
    while todo:
        value = todo.pop()
        if (
            id(value) in seen
            or isinstance(value, enum.Enum)
            or type(value).__module__.partition(".")[0] in _NOT_THE_APPS
        ):
            continue
        seen.add(id(value))
        if isinstance(value, dict | list | set | collections.deque):
            yield value, copy.copy(value)
        if isinstance(value, dict | list | set | collections.deque | tuple | frozenset):
            todo += value.values() if isinstance(value, dict) else value
        elif hasattr(value, "__dict__") and not (callable(value) or inspect.ismodule(value)):
            todo.append(vars(value))


def _check_known(registry: Registry, values: Mapping[str, Any]) -> None:
    known = [each.name for each in registry.carry]
    for name in values.keys() - known:
        raise InvalidInput(
            f"The app carries no variable {name}.{suggestion(name, known)} "
            "List its ContextVar in App(carry=[...]), and give a command that app with --app."
        )
