"""Numbers as people type them in a form, whatever their browser's language.

A browser's own number field drops a comma that it does not expect, and so makes 1250 of 12,50.
"""

import re
from decimal import Decimal

from corral.model.errors import InvalidInput
from corral.sources.files import numbers
from corral.sources.files.records import quote

_LONGEST = 1000


def read(text: str, *, is_whole: bool, in_a_list: bool) -> str:
    """The number in standard notation. One that can be read two ways is answered by a question."""
    text = text.strip()
    is_bare = len(text) <= _LONGEST and not numbers.CURRENCY.search(text)
    found = list(dict.fromkeys(numbers.readings(text).values())) if is_bare else []
    if not found:
        example = "1250" if is_whole else "12.50"
        raise InvalidInput(f"{quote(text)} is not a number. Type one such as {example}.")
    if len(found) > 1:
        fraction, whole = sorted(found, key=lambda each: "." not in each)
        if is_whole:
            raise InvalidInput(f"Does {quote(text)} mean {whole}? Type it with no separator.")
        shorter = fraction.removesuffix("0") if fraction.endswith("0") else written(fraction)
        raise InvalidInput(f"Does {quote(text)} mean {whole} or {shorter}? Type one of those.")
    if in_a_list and "." not in found[0] and re.search(r"\d[\s,]\d", text):
        raise InvalidInput(
            f"Is {quote(text)} one number, or several? Type each on a line, with no separator."
        )
    if not is_whole:
        return found[0]
    if (number := Decimal(found[0])) != number.to_integral_value():
        raise InvalidInput(f"{quote(text)} is not a whole number.")
    return str(int(number))


def written(number: str) -> str:
    """A number in standard notation, as `read` takes it with no question: 1.234 as 1.2340."""
    is_clear = len(set(numbers.readings(number).values())) < 2
    return number if is_clear else numbers.one_way(number, number)
