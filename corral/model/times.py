"""Times, durations and cron expressions as users give them."""

from __future__ import annotations

import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from corral.model import cron
from corral.model.errors import InvalidInput

Duration = timedelta | float

_LONGEST = timedelta(days=365 * 100)


@dataclass
class Clock:
    """The wall clock, moved on by `ahead` seconds where Temporal's time is ahead of it."""

    ahead: float = 0

    def now(self) -> datetime:
        return datetime.fromtimestamp(time.time() + self.ahead, UTC)

    def ticks(self) -> float:
        """Seconds for timing a call."""
        return time.monotonic() + self.ahead

    def catch_up(self, timestamp: float) -> None:
        self.ahead = max(self.ahead, timestamp - time.time())


def moment(value: object, name: str) -> datetime:
    """`value` in UTC, if it is a time with a zone."""
    if not isinstance(value, datetime):
        raise InvalidInput(f"{name} must be a datetime with a time zone, not {value!r}.")
    if value.utcoffset() is None:
        raise InvalidInput(
            f"{name} is a naive time ({value}), which could be in any zone. "
            "Give it one, as in datetime.now(UTC) or 2027-01-31T09:00Z."
        )
    return value.astimezone(UTC)


def seconds(value: object, name: str) -> float:
    """`value` in seconds, if it is a timedelta or a number of seconds, and not negative."""
    length = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(length, bool) or not isinstance(length, int | float):
        raise InvalidInput(f"{name} must be a timedelta or a number of seconds, not {value!r}.")
    if length < 0:
        raise InvalidInput(f"{name} is negative ({length:g} s). Give 0 or more.")
    if not length <= _LONGEST.total_seconds():
        raise InvalidInput(f"{name} must be at most 100 years, not {value!r}.")
    return float(length)


def above_zero(value: object, name: str) -> float:
    """As `seconds`, for an option that 0 would not turn off."""
    length = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(length, int | float) and length <= 0:
        raise InvalidInput(f"{name} must be above 0. To do without it, leave it out.")
    return seconds(value, name)


def next_cron(expression: str, *, after: datetime, tz: str | tzinfo = "UTC") -> datetime:
    """The first time later than `after` that `expression` names on the clocks of `tz`.

    A fixed time that a clock change skips or repeats comes once on that day.
    """
    after = moment(after, "after")
    try:
        zone = tz if isinstance(tz, tzinfo) else ZoneInfo(tz)
    except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        raise InvalidInput(
            f"{tz!r} is not a time zone. Use an IANA name, such as 'America/New_York'."
        ) from None
    try:
        times = CronSim(cron.plain(expression), after.astimezone(zone))
        # In a repeated hour, cronsim can offer the first 01:30 to one who asks at the second 01:10.
        return next(due for due in times if due > after)
    except (CronSimError, StopIteration, AttributeError) as error:
        raise InvalidInput(
            f"{expression!r} is not a usable cron expression ({str(error) or 'it never comes'}). "
            "Give minute, hour, day, month and weekday, as in '30 2 * * MON'."
        ) from None
