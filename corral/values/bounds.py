"""Refuses values that could never be stored, before pydantic spends time and memory on them."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterator, Mapping, Sized
from datetime import datetime, time
from enum import Enum

from pydantic import Secret, SecretBytes, SecretStr

from corral.model import limits
from corral.model.errors import InvalidInput
from corral.values import zones
from corral.values.parts import SCALARS, parts

_BYTES_A_PART = 2  # The least that a member of a JSON array takes, with its comma.


def length(collection: Sized) -> int:
    """Like `len`, which raises for a range with more members than an index can count."""
    try:
        return len(collection)
    except OverflowError:
        return sys.maxsize


def check(value: object, what: str, limit: int) -> int:
    """Refuses secrets, unknown zones, and what is too large or deep. Gives a minimum size."""
    size = 0
    level = [value]
    for _ in range(limits.NESTING + 1):
        below: list[object] = []
        for part in level:
            if type(part) in SCALARS:
                continue
            if isinstance(part, str | bytes | bytearray):
                size += len(part)
            else:
                members = _members(part, what)
                size += _BYTES_A_PART * length(members)
                if size <= limit:
                    below.extend(members)
                    if isinstance(part, Mapping):
                        below.extend(part.values())
            if size > limit:
                raise too_large(what, limit)
        if not below:
            return size
        level = below
    raise InvalidInput(f"{what} is nested over {limits.NESTING} levels deep. Flatten it.")


def drain(members: Iterator[object], what: str, limit: int) -> list[object]:
    """What an iterator yields, unless that passes the limit. It may be endless."""
    taken, size = [], 0
    for member in members:
        size += _BYTES_A_PART + (0 if type(member) in SCALARS else check(member, what, limit))
        if size > limit:
            raise too_large(what, limit)
        taken.append(member)
    return taken


def too_large(what: str, limit: int) -> InvalidInput:
    return InvalidInput(
        f"{what} is over the limit of {limit // limits.KB:,} KB. "
        "Keep it in a table or a file, and pass its key."
    )


def _members(part: object, what: str) -> Collection[object]:
    if isinstance(part, Collection) and not isinstance(part, Enum):
        return part
    if isinstance(part, Secret | SecretStr | SecretBytes):
        raise InvalidInput(
            f"{what} holds a secret, and Corral stores values as plain text. "
            "Read the secret inside the handler instead."
        )
    if isinstance(part, Iterator):
        raise InvalidInput(f"{what} holds an iterator, which can't be stored. Make it a list.")
    if isinstance(part, datetime | time) and zones.is_foreign(part):
        raise InvalidInput(
            f"{what} holds a {type(part).__name__} whose zone, {part.tzinfo!r}, can't be stored. "
            "Pass a datetime with a zoneinfo.ZoneInfo, or a fixed offset."
        )
    return parts(part)
