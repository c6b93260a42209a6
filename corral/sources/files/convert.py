"""Rewrites cells in the notation that pydantic reads, and refuses to guess between two readings."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from corral.sources.files import dates, jsonlines, numbers
from corral.sources.files.advice import option
from corral.sources.files.options import File
from corral.sources.files.records import (
    NO_VALUE,
    OTHER_CURRENCY,
    Broken,
    Entry,
    Refused,
    Typed,
    composed,
    quote,
)
from corral.sources.files.shape import VALUE, Kind, Shape

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(?:Z|[-+]\d\d:\d\d)?)?", re.ASCII)
_UNIX_TIME = re.compile(r"\d{9,10}(?:\.\d+)?|\d{13}", re.ASCII)
# Three decimals are left out because they may be a group of thousands.
_PLAIN_NUMBER = re.compile(r"-?\d+(?:\.(?:\d\d?|\d{4,}))?", re.ASCII)
_CHOSEN = {"dates": "dates", "decimal": "the decimal mark"}
_READINGS = {"integer": numbers.readings, "number": numbers.readings, "date": dates.readings}


class Converter:
    """Converts one file's cells. `entries` reads the file anew, which only an ambiguity needs."""

    def __init__(self, file: File, shape: Shape, entries: Callable[[], Iterator[Entry]]) -> None:
        self._file = file
        self._entries = entries
        self._kinds: dict[str, Kind] = {column.key: column.kind for column in shape.columns}
        self._other_kind = shape.extra_kind
        self._currencies: dict[str, str] = {}

    def convert(self, line: int, key: str, cell: Any) -> Any:
        """Give the value to validate, or raise ValueError with the reason that there is none."""
        if not isinstance(cell, str):
            return cell
        if type(cell) is Broken:
            raise ValueError(f"{NO_VALUE}; mend or recalculate it in the spreadsheet")
        kind = self._kinds.get(key, self._other_kind)
        if kind == "text":
            return str(cell) if cell.isascii() else composed(str(cell))
        if kind == "integer":
            if cell.isdigit() and cell.isascii():
                return int(cell)
            return numbers.whole(self._number(line, key, cell))
        if kind == "number":
            return self._number(line, key, cell)
        if kind == "date":
            if _ISO_DATE.fullmatch(cell) or _UNIX_TIME.fullmatch(cell):
                return str(cell)
            found = dates.readings(cell.strip())
            if not found:
                raise ValueError("not a date, such as 2027-03-24")
            return self._choose(line, key, cell, found, "dates", self._file.dates)
        if kind == "time":
            return dates.time_of_day(cell)
        return jsonlines.parse(cell, line) if kind == "json" else str(cell)

    def settled(self, line: int, key: str, cell: str) -> str:
        """The cell, written so that it has the same value without the other rows or an option."""
        kind = self._kinds.get(key, self._other_kind)
        with suppress(ValueError, Refused):  # It has no value, so it is left for a person to mend.
            if kind == "date":
                return str(self.convert(line, key, cell))
            if kind in _READINGS and type(cell) is Typed and self._file.decimal == ",":
                cell = cell.replace(".", ",")  # The download may be read with the same option.
            if kind in _READINGS and len(set(numbers.readings(cell.strip()).values())) > 1:
                return numbers.one_way(cell, self._number(line, key, cell))
        return cell

    def _number(self, line: int, key: str, cell: str) -> str:
        if self._file.decimal != "," and _PLAIN_NUMBER.fullmatch(cell):
            return str(cell)
        found = numbers.readings(cell.strip())
        if type(cell) is Typed and "." in found:
            return found["."]
        if not found:
            raise ValueError("not a number")
        if match := numbers.CURRENCY.search(cell):
            sign = match[2] or match[3]
            if sign != self._currencies.setdefault(key, sign):
                raise ValueError(f"{OTHER_CURRENCY} {self._currencies[key]}")
        return self._choose(line, key, cell, found, "decimal", self._file.decimal)

    def _choose(
        self, line: int, key: str, cell: str, found: dict[str, str], name: str, given: str | None
    ) -> str:
        if given:
            if given not in found:
                raise ValueError(f'it does not fit the choice of "{given}" for {_CHOSEN[name]}')
            return found[given]
        values = set(found.values())
        if len(values) == 1:
            return values.pop()
        evidence = self._evidence[key]
        if not evidence and self._kinds.get(key, self._other_kind) == "integer":
            # Whole numbers never show a decimal mark, so the other columns decide. If they don't,
            # 12,426 is read in the way that makes it a whole number.
            evidence = set().union(*self._evidence.values()) & found.keys()
            evidence = evidence or self._marks_of_whole_numbers[key]
        if len(evidence) == 1:
            return found[next(iter(evidence))]
        column = f"column {quote(key)}" if key != VALUE else "its column"
        cause = "other rows use both forms" if evidence else "no other row settles it"
        choices = " ".join(f"For {value}, {option(name, way)}." for way, value in found.items())
        raise Refused(
            f"{column} can be read two ways: line {line} has {quote(cell)}, and {cause}. {choices}"
        )

    @cached_property
    def _evidence(self) -> defaultdict[str, set[str]]:
        """For each column, the conventions shown by cells that fit only one."""
        return self._survey(_READINGS)

    @cached_property
    def _marks_of_whole_numbers(self) -> defaultdict[str, set[str]]:
        return self._survey({"integer": numbers.whole_readings})

    def _survey(
        self, readers: Mapping[str, Callable[[str], dict[str, str]]]
    ) -> defaultdict[str, set[str]]:
        evidence: defaultdict[str, set[str]] = defaultdict(set)
        for entry in self._entries():
            for key, cell in entry.values.items():
                read = readers.get(self._kinds.get(key, self._other_kind))
                if read and type(cell) is str and not cell.isdigit():
                    found = read(cell.strip())
                    if len(found) == 1:
                        evidence[key].update(found)
        return evidence
