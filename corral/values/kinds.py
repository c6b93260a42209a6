"""The types of column values that a page can name, whichever driver has read them."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any
from uuid import UUID

from pydantic import PlainSerializer, PlainValidator


def _inet(value: object) -> object:
    text = str(value)
    return ipaddress.ip_interface(text) if "/" in text else ipaddress.ip_address(text)


_STANDARD = (int, str, bool, float, bytes, UUID, Decimal, date, datetime, time, timedelta)
TYPES: dict[str, Any] = {
    **{kind.__name__: kind for kind in _STANDARD},
    "inet": Annotated[Any, PlainValidator(_inet), PlainSerializer(str)],
    "cidr": Annotated[Any, PlainValidator(ipaddress.ip_network), PlainSerializer(str)],
}
"""The annotation that stores and reads each of them, by its name. All are immutable."""

_NAMES: dict[type, str] = {
    **{kind: kind.__name__ for kind in _STANDARD},
    **dict.fromkeys((ipaddress.IPv4Address, ipaddress.IPv6Address), "inet"),
    **dict.fromkeys((ipaddress.IPv4Interface, ipaddress.IPv6Interface), "inet"),
    **dict.fromkeys((ipaddress.IPv4Network, ipaddress.IPv6Network), "cidr"),
}


def name_of(kind: type) -> str | None:
    """The name in `TYPES` that stands for `kind`, if any.

    asyncpg's UUID is only a quicker form of the standard one. Any other subclass has no name,
    because its column's type may need it back as it was.
    """
    return _NAMES.get(UUID if _is_asyncpgs(kind, "UUID") else kind)


def common_name(kinds: Iterable[type]) -> str | None:
    """The one name that stands for all of `kinds`, if there is one."""
    names = set(map(name_of, kinds))
    return names.pop() if len(names) == 1 else None


def is_record(value: object) -> bool:
    """Whether `value` is a row that asyncpg has fetched."""
    return _is_asyncpgs(type(value), "Record")


def _is_asyncpgs(kind: type, name: str) -> bool:
    """Compares names, since asyncpg need not be installed."""
    return kind.__name__ == name and kind.__module__.partition(".")[0] == "asyncpg"
