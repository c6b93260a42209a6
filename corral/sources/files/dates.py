"""Reads dates and times as people write them."""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

ORDERS = ("day-first", "month-first")

_CLOCK = re.compile(
    r"(?:^|(?<=\d)T|\s)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?P<seconds>:\d\d(?:[.,]\d+)?)?"
    r"\s?(?:(?P<half>[ap])\.?m\.?)?\s?(?P<utc>Z|UTC|GMT)?\s?(?P<offset>[-+]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_NOISE = re.compile(
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|(?<=sep)t\b|\b(?:of|at)\b"
    r"|[-/.,年月日]"
)
_ONE_WAY = (
    *("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%Y %B %d"),
    *("%d %b %y", "%d %B %y", "%b %d %y", "%B %d %y"),
)
_TWO_WAYS = {"day-first": ("%d %m %Y", "%d %m %y"), "month-first": ("%m %d %Y", "%m %d %y")}
_LONGEST = 80


def readings(text: str) -> dict[str, str]:
    """Give the date, with any time, in ISO 8601 under each order that makes sense of it."""
    if len(text) > _LONGEST:
        return {}
    match = _CLOCK.search(text)
    if match is None:
        return _days(text)
    clock = _iso_clock(match)
    return {order: f"{day}T{clock}" for order, day in _days(text[: match.start()]).items()}


def time_of_day(text: str) -> str:
    """Give a time such as 6:05 PM in ISO 8601."""
    match = _CLOCK.fullmatch(text)
    if match is None:
        raise ValueError("not a time of day, such as 18:05")
    return _iso_clock(match)


def _iso_clock(match: re.Match[str]) -> str:
    hour = int(match["hour"])
    if match["half"] and hour <= 12:
        hour = hour % 12 + (12 if match["half"] in "pP" else 0)
    zone = match["offset"] or ("Z" if match["utc"] else "")
    if len(zone) == len("+01"):
        zone += ":00"
    return f"{hour:02}:{match['minute']}{(match['seconds'] or '').replace(',', '.')}{zone}"


@lru_cache(maxsize=16_384)
def _days(text: str) -> dict[str, str]:
    words = " ".join(_NOISE.sub(" ", text.lower()).split())
    formats = ("%Y%m%d",) if re.fullmatch(r"(19|20)\d{6}", words) else _ONE_WAY
    by_order = {order: day for order in ORDERS if (day := _parse(words, _TWO_WAYS[order]))}
    if by_order:
        return by_order
    day = _parse(words, formats)
    return dict.fromkeys(ORDERS, day) if day else {}


def _parse(words: str, formats: tuple[str, ...]) -> str | None:
    for spelling in formats:
        with suppress(ValueError):
            return datetime.strptime(words, spelling).date().isoformat()
    return None
