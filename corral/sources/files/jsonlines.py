"""JSON Lines: one value on each line."""

import json
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from corral.sources.files import header, limits, text
from corral.sources.files.records import Entry, Refused, listing
from corral.sources.files.shape import VALUE, Shape


class Line(NamedTuple):
    line: int
    text: str
    error: str | None = None


def lines(path: Path, encoding: str) -> Iterator[Line]:
    """Those that are not empty."""
    numbered = enumerate(map(str.strip, text.lines(path, encoding)), 1)
    return (Line(number, line) for number, line in numbered if line)


def entries(found: Iterator[Line], shape: Shape, is_download: bool) -> Iterator[Entry]:
    """All the rows of a download of failures may lack a key, which is why they have failed."""
    wants_list = shape.form == "scalar" and shape.columns[0].kind in ("json", "own")
    not_text = {column.key for column in shape.columns if column.kind not in ("text", "own")}
    absent = {column.key for column in shape.columns if column.required}
    names: list[str] = []
    keys: list[str] = []
    for number, line, fault in found:
        if fault:
            yield Entry(number, {}, line, fault)
            continue
        if number == 1 and not wants_list and (line == "[" or line.startswith("[{")):
            raise Refused("it is one JSON array. Write each item on a line, with no brackets.")
        try:
            value = parse(line, number)
        except ValueError as error:
            yield Entry(number, {}, line, str(error))
            continue
        if shape.form == "scalar" or (shape.untyped and not isinstance(value, dict)):
            yield Entry(number, {VALUE: value}, line)
        elif not isinstance(value, dict):
            yield Entry(number, {}, line, "not a JSON object")
        else:
            if list(value) != names:
                names = list(value)
                places = header.match(names, shape)
                keys = [places.get(place, name) for place, name in enumerate(names)]
                absent.difference_update(keys)
            pairs = zip(keys, value.values(), strict=True)
            values = {key: cell for key, cell in pairs if cell != "" or key not in not_text}
            yield Entry(number, values, line)
    if names and absent and not is_download:
        raise Refused(f"no line has the key {listing(sorted(absent))}. It has {listing(names)}.")


def parse(source: str, line: int) -> Any:
    """Parse strict JSON without rounding its numbers, or raise ValueError."""
    try:
        value = _DECODER.decode(source)
        too_deep = source.count("[") + source.count("{") > limits.JSON_DEPTH and _too_deep(value)
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON: {error.msg} (character {error.pos + 1})") from None
    except RecursionError:
        too_deep = True
    if too_deep:
        raise Refused(f"line {line} nests JSON over the limit of {limits.JSON_DEPTH} levels.")
    if "\\ud" in source or "\\uD" in source:
        # Half of a surrogate pair parses, but no database can store it.
        json.dumps(value, ensure_ascii=False, default=str).encode()
    return value


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.JSON_DEPTH):
        nested = (inner for inner in level if isinstance(inner, dict | list))
        level = [x for inner in nested for x in (inner.values() if type(inner) is dict else inner)]
    return any(isinstance(inner, dict | list) for inner in level)


def _fraction(source: str) -> float | Decimal:
    number = float(source)
    try:
        exact = repr(number) == source or Decimal(repr(number)) == Decimal(source)
    except ArithmeticError:
        _not_a_number(source[:20])
    return number if exact else Decimal(source)


def _not_a_number(source: str) -> NoReturn:
    raise ValueError(f"not valid JSON: {source} is not a number")


_DECODER = json.JSONDecoder(parse_float=_fraction, parse_constant=_not_a_number)
