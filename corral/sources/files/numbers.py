"""Reads a number as people write it."""

import re
from decimal import Decimal

_PLAIN = str.maketrans(
    {chr(0xFF10 + digit): str(digit) for digit in range(10)}
    | dict.fromkeys("\u2212\u2013\uff0d", "-")
    | dict.fromkeys("\u00a0\u2009\u202f\u2019'", " ")
    | {"\uff0e": ".", "\uff0c": ","}
)
CURRENCY = re.compile(r"^([-+(]?) ?([$€£¥₹])\s?|\s?([$€£¥₹])(\)?)$")


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    thousands = rf"[1-9]\d{{0,2}}(?P<group>[{group} ])\d{{3}}(?:(?P=group)\d{{3}})*"
    lakhs = rf"[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    whole = rf"\d*|{thousands}" + (f"|{lakhs}" if group == "," else "")
    return re.compile(
        rf"(?=\D*\d)(?P<sign>[-+]?)(?P<whole>{whole})(?:[{mark}](?P<fraction>\d*))?"
        r"(?P<exponent>(?<=\d)[eE][-+]?[0-2]?\d?\d)?",  # Up to about what a float holds.
        re.ASCII,
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TWO_WAYS = re.compile(r"[.,\uff0e\uff0c](\d{3})")
_NO_GROUPS = str.maketrans("", "", "., ")


def readings(text: str) -> dict[str, str]:
    """Give the number in standard notation, under each decimal mark that makes sense of it."""
    text = CURRENCY.sub(r"\1\4", text.translate(_PLAIN))
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    found = {}
    for mark, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(text):
            whole = match["whole"].translate(_NO_GROUPS) or "0"
            fraction = f".{match['fraction']}" if match["fraction"] else ""
            found[mark] = match["sign"] + whole + fraction + (match["exponent"] or "")
    return found


def one_way(text: str, reading: str) -> str:
    """Rewrite a number such as 1,234 to have only the given one of its readings: 1,2340 or 1234."""
    return _TWO_WAYS.sub(r"\g<0>0" if "." in reading else r"\1", text)


def whole_readings(text: str) -> dict[str, str]:
    """Give those of the readings that are whole numbers."""
    found = {mark: Decimal(number) for mark, number in readings(text).items()}
    return {mark: str(n) for mark, n in found.items() if n == n.to_integral_value()}


def whole(text: str) -> int:
    """Turn standard notation into an int, unless digits would be lost or made up."""
    number = Decimal(text)
    if number != number.to_integral_value():
        raise ValueError("not a whole number")
    # A spreadsheet saves the id 123456789012 as 1.23457E+11.
    if "e" in text.lower() and number.adjusted() >= max(len(number.as_tuple().digits), 11):
        raise ValueError("its last digits were rounded away; save the column as text")
    return int(number)
