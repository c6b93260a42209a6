"""Takes the failed rows out of a run's file, as a table that mended.py reads with the same values.

A few rows may lack the cell that settled how their column is read. So dates are rewritten in ISO
8601, and a number that can be read two ways is rewritten so that it can't.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from corral.sources.files import formats, header, jsonlines, limits, mended, table
from corral.sources.files.convert import Converter
from corral.sources.files.options import File
from corral.sources.files.records import NO_BREAK_SPACE, OPEN_QUOTE, Entry, Record, head
from corral.sources.files.shape import VALUE, Shape

Row = tuple[list[str], str]
"""A row's cells, and its error."""
_Numbered = TypeVar("_Numbered", Record, jsonlines.Line)

_BETWEEN_MEMBERS = re.compile(r"[\s,:]*")
_QUOTED = re.compile(r'"[^"]*"')
_DECODER = json.JSONDecoder()


class FailedRows:
    """`names` has the headers of the file's columns, once `rows` has ended."""

    def __init__(self, file: File, shape: Shape, first_line: int) -> None:
        self._shape, self._first_line = shape, first_line
        self._source = source = formats.source(file, shape)
        self._converter = Converter(file, shape, self._entries)
        self.delimiter = source.delimiter
        self.names: list[str] = []
        self.error_name = mended.JSON_ERROR if source.lines else mended.ERROR

    def _entries(self) -> Iterator[Entry]:
        if self._source.records and self._shape.form == "scalar":
            return table.singles(self._source.records(), self._first_line)
        return self._source.entries(self._shape, bool)

    def rows(self, errors: Iterable[tuple[int, str]]) -> Iterator[Row]:
        """`errors` has the line and the error of each failed row, in the file's order."""
        if self._source.lines:
            return self._of_json(_chosen(self._source.lines(), errors))
        assert self._source.records
        start = head(self._source.records())
        if self._shape.form == "scalar":
            above = [record for record in start if record.line < self._first_line]
            self.names = [next(filter(None, above[-1].cells)) if above else "value"]
            keys = {0: VALUE}
        else:
            names, keys = header.find(start[:1] if self._source.is_download else start, self._shape)
            self.names = names.cells
        chosen = _chosen(self._source.records(), errors)
        return ((self._cells(record, keys, error), error) for record, error in chosen)

    def _cells(self, record: Record, keys: dict[int, str], error: str) -> list[str]:
        cells = record.cells
        if record.error == OPEN_QUOTE and len(cells) == 1:
            pieces = map(str.strip, cells[0].split(self.delimiter))
            cells = [piece[1:-1] if _QUOTED.fullmatch(piece) else piece for piece in pieces]
        if self._shape.form == "scalar":
            cells = list(filter(None, cells))
        return [
            self._settled(record.line, keys[place], cell, error) if place in keys else cell
            for place, cell in enumerate(cells)
        ]

    def _settled(self, line: int, key: str, cell: str, error: str) -> str:
        if not cell or mended.lasting_fault([cell], error):
            return cell
        return self._converter.settled(line, key, cell)

    def _of_json(self, chosen: Iterator[tuple[jsonlines.Line, str]]) -> Iterator[Row]:
        places: dict[str, int] = {}
        for line, error in chosen:
            cells = self._members(line, error)
            if len(places.keys() | cells.keys()) > limits.COLUMNS - 2:
                cells = {mended.WHOLE_LINE: line.text}
            for name in cells:
                places.setdefault(name, len(places))
            yield [cells.get(name, "") for name in places], error
        # A required key that these rows lack gets a column too, in which they can be mended.
        self.names = list(places)
        folded = set(map(header.fold, places))
        for column in self._shape.columns if self._shape.form == "fields" else ():
            if column.required and folded.isdisjoint(map(header.fold, column.names)):
                self.names.append(column.key)

    def _members(self, line: jsonlines.Line, error: str) -> dict[str, str]:
        """The line's cells, by their headers."""
        try:
            value = jsonlines.parse(line.text, line.line)
        except ValueError:
            return {mended.WHOLE_LINE: _unbroken(line.text)}
        if isinstance(value, str) and self._shape.form == "scalar":
            return {mended.WHOLE_LINE: _quoted(self._settled(line.line, VALUE, value, error))}
        if not (isinstance(value, dict) and value and all(map(_is_header, value))):
            return {mended.WHOLE_LINE: _unbroken(line.text)}
        keys, cells = header.match(list(value), self._shape), {}
        for place, (name, written) in enumerate(_written(line.text).items()):
            if isinstance(text := value[name], str):
                text = self._settled(line.line, keys.get(place, name), text, error)
                cells[name] = text if _is_plain(text) else _quoted(text)
            else:
                cells[name] = _unbroken(written)
        return cells


def _chosen(
    rows: Iterator[_Numbered], errors: Iterable[tuple[int, str]]
) -> Iterator[tuple[_Numbered, str]]:
    for line, error in errors:
        yield next(row for row in rows if row.line == line), error


def _written(line: str) -> dict[str, str]:
    """The members of a valid JSON object, each as it is written, so that no digit is lost."""
    parts: list[tuple[Any, str]] = []
    end = 1
    while (gap := _BETWEEN_MEMBERS.match(line, end)) and line[gap.end()] != "}":
        value, end = _DECODER.raw_decode(line, gap.end())
        parts.append((value, line[gap.end() : end]))
    return {name: text for (name, _), (_, text) in zip(parts[::2], parts[1::2], strict=True)}


def _is_header(name: str) -> bool:
    is_ours = name in (mended.ERROR, mended.JSON_ERROR, mended.WHOLE_LINE)
    return not is_ours and bool(name) and name == name.strip() and name.isprintable()


def _is_plain(text: str) -> bool:
    """Whether a cell keeps the text as it is. A spreadsheet would make a number of 007."""
    is_kept = text and text == text.strip() and text.isprintable() and not text.isdigit()
    return bool(is_kept) and not mended.is_json(text)


def _quoted(text: str) -> str:
    return _unbroken(json.dumps(text, ensure_ascii=False))


def _unbroken(written: str) -> str:
    """A cell's no-break spaces are read as plain ones, but their escapes in JSON are not."""
    return written.replace(NO_BREAK_SPACE, r"\u00a0")
