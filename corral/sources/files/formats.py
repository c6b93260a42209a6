"""Picks a file's format by its extension."""

import codecs
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from corral.sources.files import delimited, jsonlines, limits, mended, table, text, workbook
from corral.sources.files.advice import option
from corral.sources.files.options import File
from corral.sources.files.records import Entry, Record, Refused, head
from corral.sources.files.shape import Shape

_DELIMITED = (".csv", ".tsv", ".tab", ".txt")
_JSON_LINES = (".jsonl", ".ndjson")
_WORKBOOK = (".xlsx", ".xlsm")


@dataclass(frozen=True)
class Source:
    """A table's `records`, or `lines` of JSON. Each call reads the file from its start."""

    records: Callable[[], Iterator[Record]] | None = None
    lines: Callable[[], Iterator[jsonlines.Line]] | None = None
    delimiter: str = ","
    is_download: bool = False
    """It is a download of failures, so its first record is its header."""
    mends: str | None = None
    """The id of the run whose failures they are."""

    def entries(self, shape: Shape, is_item: Callable[[str], bool]) -> Iterator[Entry]:
        if self.lines:
            return jsonlines.entries(self.lines(), shape, self.is_download)
        assert self.records
        return table.entries(self.records, shape, is_item, self.is_download)


def source(file: File, shape: Shape) -> Source:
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
        return _table(partial(workbook.records, path, sheet), ",")
    if file.sheet is not None:
        raise Refused(f"only a workbook has sheets, so {option('sheet', None)}.")
    with path.open("rb") as stream:  # A download of failures is UTF-8, whatever its file was.
        is_marked = stream.read(3) == codecs.BOM_UTF8
    encoding = "utf-8" if is_marked else file.encoding or text.detect_encoding(path)
    if suffix in _JSON_LINES:
        return Source(lines=partial(jsonlines.lines, path, encoding))
    delimiter = file.delimiter or delimited.detect_delimiter(file, path, encoding, shape)
    return _table(partial(delimited.records, path, encoding, delimiter), delimiter)


def _table(read: Callable[[], Iterator[Record]], delimiter: str) -> Source:
    start = head(rest := read())
    header, mends, begun = mended.header_among(start), mended.run_of(start), [chain(start, rest)]

    def records() -> Iterator[Record]:
        every = begun.pop() if begun else read()  # A large workbook is slow to open again.
        return mended.records(every, header) if header else every

    if not header:
        return Source(records, delimiter=delimiter)

    if mended.JSON_ERROR in header.cells:
        return Source(
            None, lambda: mended.json_lines(records()), delimiter, is_download=True, mends=mends
        )
    return Source(records, None, delimiter, is_download=True, mends=mends)
