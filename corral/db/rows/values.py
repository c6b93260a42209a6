"""Turns the values of recorded rows into Python's own, by the types of their columns."""

from __future__ import annotations

import contextlib
import functools
import json
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

Reader = Callable[[Any], Any]

_FROM_TEXT: dict[str, Reader] = {
    r"(small|big|tiny)?int(eger)?": int,
    r"real|float|double( precision)?": float,
    r"numeric|decimal": Decimal,
    r"bool(ean)?": {"true": True, "false": False}.__getitem__,
    r"datetime|timestamp( .*)?": datetime.fromisoformat,
    r"date": date.fromisoformat,
    r"time( .*)?": time.fromisoformat,
    r"uuid": UUID,
    r"jsonb?": json.loads,
    r"bytea": lambda text: bytes.fromhex(text.removeprefix("\\x")),
}
_SIZE = re.compile(r"\s*\(\s*\d+\s*(?:,\s*(\d+)\s*)?\)")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[ T]\d")
_FRACTION = re.compile(r"-?\d+\.\d+")


@functools.lru_cache(maxsize=256)
def reader(declared_type: str) -> Reader:
    """A value that Python has no type for, such as an array or an infinite time, stays text."""
    kind, size = _SIZE.sub("", declared_type).lower(), _SIZE.search(declared_type)
    parse = next((each for name, each in _FROM_TEXT.items() if re.fullmatch(name, kind)), None)
    scale = int(size[1] or 0) if size else 0

    def read(value: Any) -> Any:
        if isinstance(value, str):
            try:
                return parse(value) if parse else value
            except (ValueError, KeyError, ArithmeticError, RecursionError):
                return value
        if parse is Decimal and isinstance(value, int | float):
            return _decimal(value, scale)
        return bool(value) if kind.startswith("bool") and value in (0, 1) else value

    return read


def _decimal(number: float, scale: int) -> Decimal:
    """SQLite stores a decimal as a float, of which 15 digits are sure."""
    exact = Decimal(number if isinstance(number, int) else f"{number:.15g}")
    padded = Decimal(f"{exact:.{scale}f}")
    return padded if padded == exact else exact


def search_form(value: object) -> str:
    """One text for all the ways of writing a value. Different values may share theirs."""
    text = f"\\x{value.hex()}" if isinstance(value, bytes) else str(value).strip()
    if _MOMENT.match(text):
        with contextlib.suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(text)
            text = (moment.astimezone(UTC) if moment.tzinfo else moment).isoformat()[:19]
    elif _FRACTION.fullmatch(text):
        text = text.rstrip("0").rstrip(".")
    return text[:1].lower() + text[1:].lower().replace("-", "")
