"""Excel workbooks."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL

from corral.sources.files import header, limits, mended
from corral.sources.files.advice import option
from corral.sources.files.records import (
    NO_BREAK_SPACE,
    Broken,
    Record,
    Refused,
    Typed,
    head,
    listing,
    quote,
)
from corral.sources.files.shape import Shape


def choose_sheet(path: Path, wanted: str | None, shape: Shape) -> str:
    """Give the sheet that was asked for, or else the only visible one that fits the item type."""
    with _open(path) as book:
        names: list[str] = [sheet.title for sheet in book.worksheets]
        if wanted is not None:
            for name in names:
                if name.strip().casefold() == wanted.strip().casefold():
                    return name
            raise Refused(f"it has no sheet {quote(wanted)}. It has {listing(names)}.")
        names = [name for name in names if book[name].sheet_state == "visible"] or names
        if len(names) == 1:
            return names[0]
        heads = {name: head(_records(path, book[name])) for name in names}
        used = [name for name in names if heads[name]] or names[:1]
        fitting = [name for name in used if _fits(heads[name], shape)] or used
        if len(fitting) > 1:
            raise Refused(
                f"the list may be on any of the sheets {listing(fitting)}. "
                f"To say which, {option('sheet', fitting[0])}, or another of them."
            )
        return fitting[0]


def _fits(start: list[Record], shape: Shape) -> bool:
    if mended.header_among(start):
        return True
    try:
        header.find(start, shape)
    except Refused:
        return False
    return True


def records(path: Path, sheet: str) -> Iterator[Record]:
    with _open(path) as book:
        yield from _records(path, book[sheet])


def _records(path: Path, sheet: Any) -> Iterator[Record]:
    with ExitStack() as stack:
        formulas = None
        for line, row in _rows(sheet):
            cells = [_text(cell) for cell in row]
            blanks = [place for place, cell in enumerate(row) if _may_be_formula(cell)]
            if blanks:
                # A formula that was never calculated looks blank, except in a second reading.
                if formulas is None:
                    formulas = _rows(stack.enter_context(_open(path, values=False))[sheet.title])
                written = next(cells for number, cells in formulas if number == line)
                for place in blanks:
                    if written[place].data_type == "f":
                        cells[place] = Broken(written[place].value)
            if any(cells):
                yield Record(line, cells)


def _may_be_formula(cell: Any) -> bool:
    return cell is not EMPTY_CELL and cell.value is None and cell.data_type == "n"


def _rows(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # Some programs state a size that would cut rows off.
    for line, row in enumerate(sheet.iter_rows(), 1):
        if line > limits.SHEET_ROWS or len(row) > limits.COLUMNS:
            raise Refused(
                f"it is over the limit of {limits.SHEET_ROWS:,} rows or {limits.COLUMNS:,} columns."
            )
        if sum(len(cell.value) for cell in row if type(cell.value) is str) > limits.ROW_CHARACTERS:
            raise Refused(f"row {line} is over the limit of {limits.ROW_CHARACTERS:,} characters.")
        yield line, row


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        text = value.strip().replace(NO_BREAK_SPACE, " ")
        return Broken(text) if cell.data_type == "e" else text
    if isinstance(value, bool):
        return Typed(str(value).upper())
    if isinstance(value, datetime) and value.time() == time.min:
        value = value.date()
    if isinstance(value, date | time):
        return Typed(value.isoformat())
    if isinstance(value, timedelta):
        return Typed(f"{'-' * (value.days < 0)}PT{abs(value).total_seconds()}S")
    # A spreadsheet shows 15 digits; those beyond are the noise of binary fractions.
    number = f"{value:.15g}" if isinstance(value, float) else str(value)
    style = cell.number_format or ""
    # The format 00000 is how a postal code keeps its leading zero.
    return Typed(number.zfill(len(style)) if number.isdigit() and not style.strip("0") else number)


@contextmanager
def _open(path: Path, values: bool = True) -> Iterator[Any]:
    try:
        _check_size(path)
        # Given a path, openpyxl would go by its extension, and a saved upload has none.
        with path.open("rb") as stream:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # They concern what would be lost on saving.
                book = openpyxl.load_workbook(
                    stream, read_only=True, data_only=values, keep_links=False
                )
            with closing(book):
                yield book
    except (Refused, PermissionError):
        raise
    except Exception as error:  # A damaged workbook raises nearly anything from openpyxl.
        raise Refused(
            f"it is damaged, has a password or is not an xlsx workbook ({quote(str(error))}). "
            "Save it again as xlsx or CSV."
        ) from error


def _check_size(path: Path) -> None:
    with ZipFile(path) as archive:
        sizes = {part.filename: part.file_size for part in archive.infolist()}
    held = sum(
        size
        for name, size in sizes.items()
        if not name.startswith(("xl/worksheets/", "xl/media/", "xl/pivotCache/", "xl/calcChain"))
    )
    by_ratio = max(limits.WORKBOOK_SMALL_BYTES, limits.WORKBOOK_RATIO * path.stat().st_size)
    for what, size, limit in (
        ("it expands", sum(sizes.values()), min(limits.WORKBOOK_BYTES, by_ratio)),
        ("its texts and styles expand", held, limits.WORKBOOK_HELD_BYTES),
    ):
        if size > limit:
            raise Refused(f"{what} past the limit of {limit // limits.MIB:,} MiB. Save it as CSV.")
