"""Times, durations and counts as people type and read them."""

import json
import re
from datetime import UTC, datetime, timedelta

from corral.model.errors import InvalidInput
from corral.model.text import shorten
from corral.model.times import moment, seconds

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?([smhdw]?)")


def duration_of(text: str, name: str) -> float:
    if not (found := _DURATION.fullmatch(text.strip())):
        raise InvalidInput(f"{name} must be a duration such as 90s, 10m, 2h or 30d, not {text!r}.")
    return seconds(float(found[1]) * _UNITS[found[2] or "s"], name)


def time_of(text: str, name: str) -> datetime:
    if text == "now":
        return datetime.now(UTC)
    if text.startswith(("+", "-")):
        return datetime.now(UTC) + int(f"{text[0]}1") * timedelta(0, duration_of(text[1:], name))
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        raise InvalidInput(
            f"{name} must be a time such as 2027-01-31T09:00Z, now, +2h or -1d, not {text!r}."
        ) from None
    return moment(parsed, name)


def brief(value: object) -> str:
    return shorten(json.dumps(value, ensure_ascii=False), 200)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def when(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}Z" if time else ""


def span(length: float) -> str:
    for limit, unit, name in ((100, 1, "s"), (6000, 60, "min"), (172800, 3600, "h")):
        if length < limit:
            return f"{length / unit:.1f} {name}"
    return f"{length / 86400:.1f} days"
