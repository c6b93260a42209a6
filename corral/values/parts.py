"""Looks inside values: what they hold, and whether two of them are the same."""

from __future__ import annotations

import dataclasses
import functools
from collections import deque
from collections.abc import Collection
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Literal, get_origin
from uuid import UUID

from pydantic import BaseModel

from corral.values import zones

SCALARS = frozenset({int, float, bool, type(None)})
SIMPLE = SCALARS | {str, bytes, Decimal, date, UUID}
_JSON_TYPES = (str, int, float, list, dict)


def fields(value: object) -> dict[str, object] | None:
    """The fields of a pydantic model or a dataclass, by name. None for any other value."""
    if isinstance(value, BaseModel):
        held = vars(value)
        declared = {name: held[name] for name in _declared(type(value)) if name in held}
        return declared | (value.model_extra or {})
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    return None


def parts(value: object) -> Collection[object]:
    """The values that stand directly inside `value`."""
    if isinstance(value, list | tuple | set | frozenset | deque):
        return value
    if isinstance(value, dict):
        return [*value, *value.values()]
    return (fields(value) or {}).values()


def left_out(model: BaseModel) -> set[str]:
    """The fields that were not set, and that a new instance would fill with the same default.

    They are not stored, so that `model_dump(exclude_unset=True)` gives a handler what it gives the
    caller. A `Literal` is always stored, because it may be what tells a union's members apart.
    """
    defaults, held = _fixed_defaults(type(model)), vars(model)
    unset = defaults.keys() - model.model_fields_set
    return {name for name in unset if held.get(name) == defaults[name]}


@functools.lru_cache(maxsize=1024)
def _declared(model: type[BaseModel]) -> tuple[str, ...]:
    return tuple(model.model_fields)


@functools.lru_cache(maxsize=1024)
def _fixed_defaults(model: type[BaseModel]) -> dict[str, object]:
    return {
        name: field.get_default(call_default_factory=True)
        for name, field in model.model_fields.items()
        if field.default_factory in (None, list, dict, set)
        and not field.is_required()
        and get_origin(field.annotation) is not Literal
    }


def survived(given: object, back: object) -> bool:
    """Whether `back` is `given` again, with the same types and time zones throughout."""
    kind = type(back)
    if kind is type(given):
        if kind in SIMPLE:
            return given == back
    else:
        # A dataclass does not validate, so its `float` may hold the 1 that comes back as 1.0.
        widened = type(given) in (int, bool)
        narrowed = isinstance(given, kind) and kind not in _JSON_TYPES and not parts(given)
        if not (widened or narrowed):
            return False
    if isinstance(given, datetime | time) and isinstance(back, datetime | time):
        return zones.same(given, back)
    if isinstance(given, set | frozenset) and isinstance(back, set | frozenset):
        members = {member: member for member in back}
        return given == back and all(survived(member, members[member]) for member in given)
    if isinstance(given, BaseModel) and isinstance(back, BaseModel):
        if given.__pydantic_private__ != back.__pydantic_private__:
            return False
        if given.model_fields_set != back.model_fields_set and left_out(given) != left_out(back):
            return False
    ours, theirs = parts(given), parts(back)
    if not ours:
        return given == back
    return len(ours) == len(theirs) and all(map(survived, ours, theirs))


def comparable(value: object) -> object:
    """`value` in a form whose `==` depends on neither a class's `__eq__` nor a time's zone.

    Python calls a time in a repeated hour unequal to every time of another zone, and equal to the
    one an hour later in its own.
    """
    if isinstance(value, datetime) and value.utcoffset() is not None:
        return "instant", value - datetime(1970, 1, 1, tzinfo=UTC)
    if (named := fields(value)) is not None:
        return type(value), comparable(named)
    if isinstance(value, dict):
        return {key: comparable(member) for key, member in value.items()}
    if isinstance(value, list | tuple | deque):
        return [comparable(member) for member in value]
    return value
