"""Times, durations and counts as people type and read them."""

import json
import re
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from corral.model.errors import InvalidInput
from corral.model.info import RunInfo, Status
from corral.model.schedules import Declaration
from corral.model.text import counted as counted
from corral.model.text import shorten
from corral.model.text import tidy as tidy
from corral.model.times import moment, seconds

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?([smhdw]?)")


def duration_of(text: str, name: str) -> float:
    if not (found := _DURATION.fullmatch(text.strip())):
        raise InvalidInput(f"{name} must be a duration such as 90s, 10m, 2h or 30d, not {text!r}.")
    return seconds(float(found[1]) * _UNITS[found[2] or "s"], name)


def duration_text(length: float) -> str:
    """As `duration_of` reads it."""
    unit = next((u for u in "dhm" if length and not length % _UNITS[u]), "s")
    return f"{length / _UNITS[unit]:g}{unit}"


def time_of(text: str, name: str, zone: str | None = None) -> datetime:
    """`zone` is that of a time which names none. Without it, such a time is refused."""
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
    if not 1 < parsed.year < 9999:  # Its UTC could fall outside the calendar.
        raise InvalidInput(f"{name} must be in the years 2 to 9998, not {text!r}.")
    if zone and not parsed.tzinfo:
        return parsed.replace(tzinfo=_zone(zone))
    moment(parsed, name)
    return parsed


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidInput(f"{name!r} is not a time zone, such as Europe/Paris.") from None


def brief(value: object) -> str:
    return shorten(json.dumps(value, ensure_ascii=False, default=str), 200)


def without_changes(preview: RunInfo) -> str:
    """What to say of a dry run that lists no changes."""
    is_known = preview.status is Status.COMPLETE and preview.caveat is None
    return "No row would change" if is_known else "It is not known what would change"


def when(time: datetime | None) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z" if time else ""


def span(length: float) -> str:
    for limit, unit, name in ((100, 1, "s"), (6000, 60, "min"), (172800, 3600, "h")):
        if length < limit:
            return f"{length / unit:.1f} {name}"
    return f"{length / 86400:.1f} days"


def timing(schedule: Declaration) -> str:
    if schedule.cron is None:
        return f"every {duration_text(schedule.every or 0)}"
    return f"{schedule.cron} ({schedule.tz})"


def staying(tables: Collection[str]) -> str:
    """Says that an undo leaves what triggers add to `tables`. It is empty if there are none."""
    names = ", ".join(sorted(tables))
    return f"The rows that triggers add to {names} stay after an undo." if tables else ""
