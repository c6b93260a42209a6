"""CSV and TSV."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from corral.sources.files import header, limits, mended, text
from corral.sources.files.advice import option
from corral.sources.files.options import File
from corral.sources.files.records import NO_BREAK_SPACE, OPEN_QUOTE, Record, Refused, head
from corral.sources.files.shape import Shape

# A file of one column has no separator, and its commas belong to its values.
_UNSPLIT = "\x1f"
_DELIMITERS = ("\t", ";", ",", "|", _UNSPLIT)  # A tie goes to the one that is rarest in text.
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*\s*', re.IGNORECASE)


def detect_delimiter(file: File, path: Path, encoding: str, shape: Shape) -> str:
    """Choose the separator under which the file's start best fits the item type.

    `csv.Sniffer` sees only the counts of characters, which titles and decimal commas mislead.
    """
    if declared := _SEP_LINE.fullmatch(next(text.lines(path, encoding), "")):
        return declared[1]
    heads = {each: head(_until_refused(records(path, encoding, each))) for each in _DELIMITERS}
    for delimiter, start in heads.items():
        if mended.header_among(start):
            return delimiter
    if shape.form == "scalar" and _commas_are_content(file, shape, heads[","]):
        del heads[","]

    def fit(delimiter: str) -> tuple[int, int]:
        rows = [record for record in heads[delimiter] if not record.error]
        best = max(rows, key=lambda record: header.likeness(record, shape), default=None)
        if best and (named := header.likeness(best, shape)):
            return named, len(best.cells) + (delimiter == _UNSPLIT)
        widths = Counter(len(record.cells) for record in rows if len(record.cells) > 1)
        return 0, max(widths.values(), default=0)

    fitting = [delimiter for delimiter in heads if fit(delimiter) > (0, 0)]
    return max(fitting, key=fit, default="," if "," in heads else _UNSPLIT)


def _until_refused(rows: Iterator[Record]) -> Iterator[Record]:
    with suppress(Refused):  # If the fault is not the separator's, reading the file reports it.
        yield from rows


def _commas_are_content(file: File, shape: Shape, start: list[Record]) -> bool:
    """Tell whether, in a file of single values, 1,5 is one value and not two cells."""
    if shape.columns[0].kind not in ("integer", "number"):
        return Path(file.label).suffix.lower() != ".csv"
    headed = bool(start) and len(start[0].cells) == 1 and start[0].cells[0][0].isalpha()
    return headed or file.decimal is not None


class _Feed:
    """Hands lines to the parser, and keeps the current record's so that they can be read again."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines
        self._again: deque[str] = deque()
        self._reread = 0
        self.line = 1
        self.taken: list[str] = []

    def __iter__(self) -> Iterator[str]:
        size = 0
        while (
            line := self._again.popleft() if self._again else next(self._lines, None)
        ) is not None:
            size = size + len(line) if self.taken else len(line)
            if size > limits.ROW_CHARACTERS:
                raise _too_large(self.line, "row", limits.ROW_CHARACTERS)
            self.taken.append(line)
            yield line

    def give_back(self) -> None:
        """Keep the record's first line only: an unclosed quote must not cost the rows below it."""
        self._reread += sum(map(len, islice(self.taken, 1, None)))
        if self._reread > limits.REREAD_CHARACTERS:
            raise Refused(f"too many quotes are left open, as on line {self.line}. Close them.")
        self._again.extendleft(reversed(self.taken[1:]))
        self.line += 1
        self.taken.clear()


def records(path: Path, encoding: str, delimiter: str) -> Iterator[Record]:
    feed = _Feed(text.lines(path, encoding))
    taken = feed.taken
    while True:
        try:
            for row in csv.reader(feed, delimiter=delimiter, skipinitialspace=True, strict=True):
                if len(row) > limits.COLUMNS:
                    raise Refused(
                        f"line {feed.line} is over the limit of {limits.COLUMNS:,} columns. "
                        f"If the separator is wrong, {option('delimiter', ';')}."
                    )
                cells = [cell.strip().replace(NO_BREAK_SPACE, " ") for cell in row]
                if any(cells) and not (feed.line == 1 and _SEP_LINE.fullmatch(taken[0])):
                    yield Record(feed.line, cells)
                feed.line += len(taken)
                taken.clear()
            return
        except csv.Error as error:
            if "field limit" in str(error):
                raise _too_large(feed.line, "cell", csv.field_size_limit()) from error
            yield Record(feed.line, [taken[0].strip()], OPEN_QUOTE)
            feed.give_back()


def _too_large(line: int, part: str, limit: int) -> Refused:
    return Refused(
        f"line {line} starts a {part} over the limit of {limit:,} characters. "
        "Shorten it, or close the quote that was left open."
    )
