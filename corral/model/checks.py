"""Checks on small values that users give. Each takes the value and its name for the error."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterable
from typing import Any

from pydantic import PlainValidator, ValidationInfo

from corral.model.errors import InvalidInput


def checked_by(check: Callable[[Any, str], Any]) -> PlainValidator:
    """Has pydantic validate a field with one of these checks."""

    def validate(value: Any, info: ValidationInfo) -> Any:
        return check(value, info.field_name or "The value")

    return PlainValidator(validate)


def label(value: object, name: str) -> str:
    """A task's, queue's or message's name. It stands in workflow ids, so it is kept plain."""
    if not isinstance(value, str) or not re.fullmatch(r"[\w.:-]{1,60}", value):
        raise InvalidInput(
            f"{name} must be 1 to 60 letters, digits, '_', '.', ':' or '-', not {value!r}."
        )
    return value


def whole(value: object, name: str, least: int, most: int = 10**9) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise InvalidInput(
            f"{name} must be a whole number from {least} to {most:,}, not {value!r}."
        )
    return value


def one_of(value: Any, name: str, *choices: object) -> Any:
    if value not in choices:
        raise InvalidInput(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")
    return value


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest of the `known` names, or nothing."""
    close = difflib.get_close_matches(wrong, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""
