"""Fails a row of totals, which could otherwise pass for one very large item."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from decimal import Decimal

from corral.sources.files import limits, numbers
from corral.sources.files.records import TOTALS, Entry, Record, quote

_TOTAL = r"(?:grand |sub-?)?(?:totals?|totale|totaal)|(?:gesamt|zwischen)?summe|gesamt|итого|всего"
_ONLY_THE_WORD = re.compile(rf"(?:{_TOTAL}|sum|[合总小][计計]):?", re.IGNORECASE)
_HAS_THE_WORD = re.compile(rf"\b(?:{_TOTAL})\b|[合总小][计計]", re.IGNORECASE)
_ENDS_IN_THE_WORD = re.compile(rf"(?:{_HAS_THE_WORD.pattern}):?$", re.IGNORECASE)
_PLACEHOLDERS = frozenset({"", "-", "--", "\u2013", "\u2014", "N/A", "n/a"})
_DIGIT = re.compile(r"\d")


def marked(rows: Iterator[Entry], again: Callable[[], Iterator[Record]]) -> Iterator[Entry]:
    """Yield `rows`, with an error on totals. `again` reads them anew, to check a doubtful sum."""
    held: deque[Entry] = deque()  # The latest row of several cells, and any notes below it.
    above: Entry | None = None
    for row in rows:
        if not _is_note(row) or len(held) > limits.HEAD_ROWS:
            while held:
                earlier = held.popleft()
                is_total = above and _is_subtotal(earlier, above)
                yield _failed(earlier) if is_total else earlier
                above = above if is_total else earlier
        held.append(row)
    if held and _closes(held[0], above, again):
        held[0] = _failed(held[0])
    yield from held


def _is_note(row: Entry) -> bool:
    return bool(row.raw[0]) and not any(row.raw[1:])


def _is_subtotal(row: Entry, above: Entry) -> bool:
    """Among the items, "Total" or "North Total" is a total only if its row leaves a gap."""
    if _PLACEHOLDERS.isdisjoint(row.raw):
        return False
    return _named_total(row, _ENDS_IN_THE_WORD.search) and _has_gap(row, above)


def _named_total(row: Entry, names_a_total: Callable[[str], object]) -> bool:
    """Tell whether the row is such a label, and only figures besides."""
    label, *rest = [cell for cell in row.raw if cell not in _PLACEHOLDERS] or [""]
    return bool(rest and names_a_total(label)) and all(map(_DIGIT.search, rest))


def _has_gap(row: Entry, above: Entry) -> bool:
    pairs = zip(row.raw, above.raw, strict=False)
    return any(cell in _PLACEHOLDERS and other not in _PLACEHOLDERS for cell, other in pairs)


def _closes(last: Entry, above: Entry | None, again: Callable[[], Iterator[Record]]) -> bool:
    """Only the rows above can show that "Total Wine" is an item, and "Total due" is not."""
    if _named_total(last, _ONLY_THE_WORD.fullmatch):
        return True
    if above is None:
        return False
    if _named_total(last, _HAS_THE_WORD.search):
        return _has_gap(last, above) or _adds_up(last, again, least=1)
    bare = all(numbers.readings(cell) for cell in last.raw if cell)
    return bare and not last.raw[0] and bool(above.raw[0]) and _adds_up(last, again, least=2)


def _adds_up(last: Entry, again: Callable[[], Iterator[Record]], least: int) -> bool:
    """Tell whether one of the row's figures is the sum of at least `least` in its column."""
    left = {
        (place, mark): Decimal(number)
        for place, cell in enumerate(last.raw)
        for mark, number in numbers.readings(cell).items()
        if Decimal(number)
    }
    count = 0
    for record in again():
        if record.line >= last.line:
            break
        count += 1
        for place, mark in left:
            if place < len(record.cells):
                left[place, mark] -= Decimal(numbers.readings(record.cells[place]).get(mark, 0))
    return count >= least and 0 in left.values()


def _failed(row: Entry) -> Entry:
    first = next(cell for cell in row.raw if cell)
    return row._replace(values={}, error=f"{quote(first)} {TOTALS}")
