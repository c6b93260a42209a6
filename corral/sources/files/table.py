"""Turns the records of a CSV file or a sheet into entries, by way of its header."""

from collections.abc import Callable, Iterator
from itertools import chain

from corral.sources.files import header, single, totals
from corral.sources.files.records import Entry, Record, head, quote
from corral.sources.files.shape import VALUE, Shape


def entries(
    read: Callable[[], Iterator[Record]],
    shape: Shape,
    is_item: Callable[[str], bool],
    is_headed: bool,
) -> Iterator[Entry]:
    """`read` gives the records, from the start on each call. `is_headed`: the first is a header."""
    records = read()
    start = head(records)
    if shape.form == "scalar":
        first = start[0].line + 1 if is_headed else single.first_line(start, is_item)
        return singles(chain(start, records), first)
    names, keys = header.find(start[:1] if is_headed else start, shape)
    body = chain((record for record in start if record.line > names.line), records)
    rows = _named(body, names.cells, keys, shape)
    if is_headed:  # It has only some rows of a file, so their sums mean nothing.
        return rows
    return totals.marked(rows, lambda: (record for record in read() if record.line > names.line))


def singles(records: Iterator[Record], first_line: int) -> Iterator[Entry]:
    return (_single(record) for record in records if record.line >= first_line)


def _single(record: Record) -> Entry:
    line, cells, error = record
    filled = [cell for cell in cells if cell]
    if len(filled) > 1:
        error = f"{len(filled)} cells where one is expected; quote a value that has a separator"
    return Entry(line, {} if error else {VALUE: filled[0]}, cells, error)


def _named(
    records: Iterator[Record], names: list[str], keys: dict[int, str], shape: Shape
) -> Iterator[Entry]:
    width = len(names)
    if shape.form == "mapping":
        keys = {place: name or f"column {place + 1}" for place, name in enumerate(names)}
    places = list(keys.items())
    for line, cells, error in records:
        if len(cells) < width:
            cells = cells + [""] * (width - len(cells))
        elif any(cells[width:]):
            beyond = next(cell for cell in cells[width:] if cell)
            error = f"{quote(beyond)} is past the last column; quote a value that has a separator"
        elif width > 1 and cells == names:
            error = "it repeats the header"
        values = {} if error else {key: cell for place, key in places if (cell := cells[place])}
        yield Entry(line, values, cells, error)
