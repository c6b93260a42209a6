"""Carries context variables, such as the tenant, from the start of a run to all of its work."""

from __future__ import annotations

import contextlib
import contextvars
import decimal
import json
import operator
from collections.abc import Mapping
from typing import Any

from corral.model import limits
from corral.model.checks import suggestion
from corral.model.errors import InvalidInput
from corral.tasks.registry import Registry
from corral.values.codec import Codec

_DECIMAL_SETTINGS = operator.attrgetter(
    "prec", "rounding", "Emin", "Emax", "capitals", "clamp", "traps"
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

    def is_outdated(self) -> bool:
        self._decimals.clear_flags()  # They say whether an earlier sum was rounded.
        has_new_rules = _DECIMAL_SETTINGS(self._decimals) != _DECIMAL_SETTINGS(self._as_found)
        return has_new_rules or contextvars.copy_context() != self._variables


def _check_known(registry: Registry, values: Mapping[str, Any]) -> None:
    known = [each.name for each in registry.carry]
    for name in values.keys() - known:
        raise InvalidInput(
            f"The app carries no variable {name}.{suggestion(name, known)} "
            "List its ContextVar in App(carry=[...]), and give a command that app with --app."
        )
