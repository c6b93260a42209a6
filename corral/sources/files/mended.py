"""Reads a download of failures as the file that it came from. failed_rows.py writes one.

It is known by the header of its error column, which is no part of the items. That header ends with
the id of the run whose rows they are.
"""

import json
import re
from collections.abc import Iterator
from itertools import chain

from corral.sources.files import jsonlines
from corral.sources.files.records import (
    NO_VALUE,
    OPEN_QUOTE,
    OTHER_CURRENCY,
    TOTALS,
    Broken,
    Record,
    quote,
)

ERROR = "corral_error"
JSON_ERROR = "corral_error (JSON)"
"""The rows came from JSON Lines, so a cell that is valid JSON has that value."""
WHOLE_LINE = "corral_line"
"""The column for a JSON line that can't be divided into columns."""

_HEADER = re.compile(rf"({ERROR}|{re.escape(JSON_ERROR)})(?: ([0-9a-f]+))?")
# A text that begins with an apostrophe of its own gets another, so that it comes back as it was.
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NEGATIVE = re.compile(r"-\d[\d.,]*", re.ASCII)


def guarded(cell: str) -> str:
    """A cell that no spreadsheet takes for a formula. A negative number stays a number."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NEGATIVE.fullmatch(cell) else cell


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def header_among(start: list[Record]) -> Record | None:
    """The header without the run's id, if these are the first records of a download."""
    record, found = _first_row(start)
    cells = [found[1] if found and each == found[0] else each for each in record.cells]
    return record._replace(cells=cells) if found else None


def run_of(start: list[Record]) -> str | None:
    _, found = _first_row(start)
    return found[2] if found else None


def _first_row(start: list[Record]) -> tuple[Record, re.Match[str] | None]:
    """It gives the error column's header too. Only a title may be above that row."""
    record = next((each for each in start if sum(map(bool, each.cells)) > 1), Record(0, []))
    return record, next(filter(None, map(_HEADER.fullmatch, record.cells)), None)


def records(every: Iterator[Record], header: Record) -> Iterator[Record]:
    """The header and the rows, without the error column and the guards."""
    names = header.cells
    place = names.index(ERROR if ERROR in names else JSON_ERROR)
    # A spreadsheet pads the header to the widest row, which would hide a cell too many.
    names = names[: max(at for at, name in enumerate(names) if name) + 1]
    body = (record for record in every if record.line > header.line)
    for line, cells, error in chain([Record(header.line, names)], body):
        if error:
            yield Record(line, cells, error)
        elif any(own := [_unguarded(cell) for at, cell in enumerate(cells) if at != place]):
            yield Record(line, own, lasting_fault(own, "".join(cells[place : place + 1])))


def lasting_fault(cells: list[str], error: str) -> str | None:
    """The row's former error, if it is not mended and only the first file could show it.

    Among a few failed rows, a row of totals or a spreadsheet's #N/A would pass for an item.
    """
    if OPEN_QUOTE in error and any(cell.startswith('"') for cell in cells):
        return OPEN_QUOTE
    if any(cause in error for cause in (TOTALS, NO_VALUE, OTHER_CURRENCY)):
        for shown in map(quote, cells):
            faults = f"value {shown}: {NO_VALUE}", f"value {shown}: {OTHER_CURRENCY}"
            for fault in (*faults, f"{shown} {TOTALS}"):
                if fault in error:
                    return error[error.index(fault) :]
    return None


def json_lines(rows: Iterator[Record]) -> Iterator[jsonlines.Line]:
    """Puts together the line of JSON that each of `records` stands for."""
    names = next(rows).cells
    for line, cells, error in rows:
        filled = {name: cell for name, cell in zip(names, cells, strict=False) if cell}
        whole = filled.pop(WHOLE_LINE, "")
        members = ", ".join(f"{json.dumps(name)}: {_json(cell)}" for name, cell in filled.items())
        if any(cells[len(names) :]) or (whole and filled):
            error = error or "it has a cell too many; clear the one that does not belong"
        if broken := next((cell for cell in cells if type(cell) is Broken), None):
            error = f"value {quote(broken)}: {NO_VALUE}"
        whole = _json(whole) if is_json(whole) else whole or "{}"
        yield jsonlines.Line(line, f"{{{members}}}" if filled else whole, error)


def is_json(cell: str) -> bool:
    """Whether the cell stands for something other than its own text."""
    if cell.lower() in ("true", "false"):  # A spreadsheet saves them in capitals.
        return True
    try:
        json.loads(cell, parse_constant=int)  # `int` refuses NaN and Infinity, which stay text.
    except ValueError:
        return False
    except RecursionError:  # The reader refuses it by its own limit.
        pass
    return True


def _json(cell: str) -> str:
    if not is_json(cell):
        return json.dumps(cell, ensure_ascii=False)
    return cell.lower() if cell.isalpha() else cell
