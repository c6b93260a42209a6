"""Times that keep their zone in JSON.

An offset alone is not enough: a day after 09:00 in New York is 09:00, also when the clocks change.
So the zone's name follows the offset, as in RFC 9557: 2027-03-13T09:00:00-05:00[America/New_York].
"""

from __future__ import annotations

import re
from datetime import datetime, time
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_ZONED = re.compile(r"(\d{4}-\d\d-\d\dT[\d:.]{8,15}(?:Z|[-+][\d:]{5,15}))\[([\w+\-/]{1,64})\]")
_IN_JSON = re.compile(f'"{_ZONED.pattern}"')


def spell(moment: datetime) -> str | None:
    """`moment` with the name of its zone, or None if the zone has no name."""
    zone = moment.tzinfo
    return f"{moment.isoformat()}[{zone.key}]" if isinstance(zone, ZoneInfo) and zone.key else None


def named_in(stored: str) -> bool:
    return _IN_JSON.search(stored) is not None


def unnamed(stored: str) -> str:
    """JSON whose times have only their offsets."""
    return _IN_JSON.sub(r'"\1"', stored)


def revive(plain: Any) -> Any:
    """Parsed JSON, with a datetime in place of each text that `spell` made."""
    if isinstance(plain, list):
        return [revive(member) for member in plain]
    if isinstance(plain, dict):
        return {revive(key): revive(member) for key, member in plain.items()}
    if not (isinstance(plain, str) and (found := _ZONED.fullmatch(plain))):
        return plain
    try:
        moment, zone = datetime.fromisoformat(found[1]), ZoneInfo(found[2])
    except (ValueError, ZoneInfoNotFoundError, OSError):
        return plain  # Validation then refuses it, and shows the text.
    for fold in (0, 1):
        local = moment.replace(tzinfo=zone, fold=fold)
        if local.utcoffset() == moment.utcoffset():
            return local
    return moment.astimezone(zone)  # The zone's rules have changed since, and the instant stays.


def same(given: datetime | time, back: datetime | time) -> bool:
    """Whether two times have the same wall-clock time, offset and daylight-saving rules."""
    return (
        given.replace(tzinfo=None) == back.replace(tzinfo=None)
        and given.utcoffset() == back.utcoffset()
        and _rules(given) == _rules(back)
    )


def readings(value: object) -> list[object]:
    """`value`, and the other instant with its wall-clock time if that hour is repeated.

    Python calls those two equal.
    """
    if not isinstance(value, datetime):
        return [value]
    other = value.replace(fold=1 - value.fold)
    return [value] if other.utcoffset() == value.utcoffset() else [value, other]


def is_foreign(value: object) -> bool:
    """Whether `value` is a time whose zone is neither a fixed offset nor one that `spell` names."""
    if not isinstance(value, datetime | time) or _rules(value) is None:
        return False
    return not (isinstance(value, datetime) and spell(value))


def _rules(value: datetime | time) -> object:
    """What identifies the zone's daylight-saving rules. None for no zone, or a fixed offset."""
    zone = value.tzinfo
    if isinstance(zone, ZoneInfo) and zone.key:
        return zone.key
    return None if zone is None or zone.utcoffset(None) is not None else zone
