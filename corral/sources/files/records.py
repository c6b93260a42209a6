"""What the readers of each format produce: records of cells, and then entries of named values."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

from corral.sources.files import limits

NO_BREAK_SPACE = "\u00a0"  # Comes with text pasted from the web, and looks like a space.
_LOOSE_ACCENT = re.compile("[\u0300-\u036f\u1160-\u11ff\u3099\u309a]")

# Faults of a row that mended.py must know again, by their words.
OPEN_QUOTE = "a quote is not closed at its cell's end"
NO_VALUE = "the cell has no value"
OTHER_CURRENCY = "the rows above are in"
TOTALS = "marks a row of totals"


class Refused(Exception):
    """A fault of the whole file. The reader puts the file's name before the message."""


class Typed(str):
    """A workbook's number or date in standard notation, which can be read only one way."""


class Broken(str):
    """A workbook's cell that has no usable value, such as #N/A."""


class Record(NamedTuple):
    """A row of a table that is not empty. If it can't be divided, its one cell is its text."""

    line: int
    cells: list[str]
    error: str | None = None


class Entry(NamedTuple):
    """A row's values by column key. Empty cells are left out."""

    line: int
    values: dict[str, Any]
    raw: list[str] | str
    error: str | None = None


def head(records: Iterable[Record]) -> list[Record]:
    """Take the first records, among which the header must be."""
    taken: list[Record] = []
    size = 0
    for record in records:
        taken.append(record)
        size += sum(map(len, record.cells)) + len(record.cells)
        if len(taken) == limits.HEAD_ROWS or size > limits.HEAD_CHARACTERS:
            break
    return taken


def composed(text: str) -> str:
    """Join accents to their letters, so that text from macOS equals the same text when typed."""
    # Normalising all text would also replace the variant kanji that are used in names.
    return unicodedata.normalize("NFC", text) if _LOOSE_ACCENT.search(text) else text


def shorten(text: str, length: int = 60) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def quote(value: object) -> str:
    """Show a value in a message: short, and on one line."""
    return repr(shorten(value)) if isinstance(value, str) else shorten(repr(value))


def listing(values: Iterable[str]) -> str:
    return shorten(", ".join(quote(value) for value in values if value), 300)
