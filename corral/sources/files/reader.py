"""Reads a file into validated items, one row at a time."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from corral.model.errors import InvalidInput
from corral.sources.files import formats, streams
from corral.sources.files.convert import Converter
from corral.sources.files.options import File
from corral.sources.files.records import Entry, Refused, quote, shorten
from corral.sources.files.shape import VALUE, shape_of

_SHOWN_CELLS = 20
_SHOWN_FAULTS = 3


class Row(NamedTuple):
    """A validated item, or else a bad row's cells and its `error`. `line` is where it starts."""

    line: int
    item: Any
    error: str | None


def read(file: File, item_type: Any) -> Iterator[Row]:
    """Yield each row of `file` as an `item_type`.

    A fault of the whole file raises InvalidInput, possibly after some rows: act on none of them
    until the iterator has ended.
    """
    with streams.on_disk(file) as saved:
        try:
            yield from _Reader(saved, item_type).rows()
        except Refused as error:
            raise InvalidInput(f"Can't use {file.label}: {error}") from error.__cause__
        except OSError as error:
            raise InvalidInput(f"Can't read {file.label}: {error.strerror or error}.") from error


class _Reader:
    def __init__(self, file: File, item_type: Any) -> None:
        try:
            adapter = TypeAdapter(item_type)
            adapter.rebuild()
        except (PydanticUserError, NameError) as error:
            cause = str(error).splitlines()[0]
            raise Refused(f"pydantic can't validate the item type: {cause}") from error
        self._file = file
        self._validate = adapter.validator.validate_python
        self._shape = shape_of(adapter)
        self._nulls = {c.key: None for c in self._shape.columns if c.required and c.nullable}

    def rows(self) -> Iterator[Row]:
        source = formats.source(self._file, self._shape)
        entries = partial(source.entries, self._shape, self._is_item)
        converter = Converter(self._file, self._shape, entries)
        for entry in entries():
            yield self._row(entry, converter)

    def _is_item(self, text: str) -> bool:
        # Either reading of an ambiguous value is an item, so any convention will do.
        file = replace(self._file, dates="day-first", decimal=".")
        converter = Converter(file, self._shape, lambda: iter(()))
        return self._row(Entry(0, {VALUE: text}, text), converter).error is None

    def _row(self, entry: Entry, converter: Converter) -> Row:
        line, cells, _, error = entry
        if error:
            return _bad(entry, f": {error}")
        values = self._nulls.copy()
        for key, cell in cells.items():
            try:
                values[key] = converter.convert(line, key, cell)
            except ValueError as fault:
                return _bad(entry, _fault(key, cell, str(fault)))
        scalar = VALUE in values
        try:
            # Every cell is text, which a strict model would refuse.
            return Row(
                line, self._validate(values[VALUE] if scalar else values, strict=False), None
            )
        except ValidationError as invalid:
            return _bad(entry, _faults(invalid, cells, scalar))
        except Exception as crash:  # A validator that trips over one row costs only that row.
            return _bad(entry, f": a validator raised {crash!r}")


def _faults(invalid: ValidationError, cells: dict[str, Any], scalar: bool) -> str:
    faults = []
    for error in invalid.errors(include_url=False)[:_SHOWN_FAULTS]:
        key = VALUE if scalar or not error["loc"] else str(error["loc"][0])
        inside = ".".join(map(str, error["loc"][0 if scalar else 1 :]))
        cause = error["msg"].removeprefix("Value error, ")
        if key in cells:
            faults.append(_fault(key, cells[key], f"{inside}: {cause}" if inside else cause))
        elif error["type"] == "missing":
            faults.append(f", column {quote(key)}: empty, but a value is required")
        else:
            faults.append(f": {cause}" if key == VALUE else f", column {quote(key)}: {cause}")
    return faults[0] + "".join(f";{fault.lstrip(',:')}" for fault in faults[1:])


def _fault(key: str, cell: Any, cause: str) -> str:
    column = f", column {quote(key)}" if key != VALUE else ""
    return f"{column}, value {quote(cell)}: {cause}"


def _bad(entry: Entry, fault: str) -> Row:
    item: str | list[str]
    if isinstance(entry.raw, str):
        item = shorten(entry.raw, 500)
    else:
        item = [str(shorten(cell, 100)) for cell in entry.raw[:_SHOWN_CELLS]]
    message = " ".join(f"line {entry.line}{fault}".splitlines())
    return Row(entry.line, item, shorten(message, 500))
