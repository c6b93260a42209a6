"""Picks a file's format by its extension."""

import os
import stat
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from corral.sources.files import delimited, jsonlines, limits, table, text, workbook
from corral.sources.files.options import File
from corral.sources.files.records import Entry, Refused
from corral.sources.files.shape import Shape

_DELIMITED = (".csv", ".tsv", ".tab", ".txt")
_JSON_LINES = (".jsonl", ".ndjson")
_WORKBOOK = (".xlsx", ".xlsm")


def source(
    file: File, shape: Shape, is_item: Callable[[str], bool]
) -> Callable[[], Iterator[Entry]]:
    """Give a function that reads the file's entries, from the start on each call."""
    assert isinstance(file.path, str | os.PathLike), "a stream is saved before it is read"
    path = Path(file.path)
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise Refused("it is a folder, pipe or device. Give the path of a file.")
    if status.st_size > limits.FILE_BYTES:
        raise Refused(f"it is over the limit of {limits.FILE_BYTES // limits.MIB:,} MiB. Split it.")
    suffix = Path(file.label).suffix.lower()
    if suffix not in _DELIMITED + _JSON_LINES + _WORKBOOK:
        raise Refused("its format is unknown. Save it as .csv, .tsv, .jsonl or .xlsx.")

    if suffix in _WORKBOOK:
        sheet = workbook.choose_sheet(path, file.sheet, shape)
        return lambda: table.entries(partial(workbook.records, path, sheet), shape, is_item)
    if file.sheet is not None:
        raise Refused("only a workbook has sheets. Leave out sheet= (--sheet).")
    encoding = file.encoding or text.detect_encoding(path)
    if suffix in _JSON_LINES:
        return lambda: jsonlines.entries(path, encoding, shape)
    delimiter = file.delimiter or delimited.detect_delimiter(file, path, encoding, shape)
    records = partial(delimited.records, path, encoding, delimiter)
    return lambda: table.entries(records, shape, is_item)
