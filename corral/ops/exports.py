"""CSV that is safe to open in a spreadsheet, a line at a time."""

import json
from collections.abc import Generator, Iterable

from pydantic_core import to_jsonable_python

from corral.model.info import Failure
from corral.model.text import printable

BOM = "\ufeff"
"""At the start of a file, it tells Excel that the text is UTF-8."""

Lines = Generator[str, None, None]


def failures(found: Iterable[Failure]) -> Lines:
    yield _line("iteration", "line", "item", "error", "traceback")
    for each in found:
        yield _line(each.iteration, each.line or "", each.item, each.error, each.traceback)


def results(found: Iterable[tuple[object, object]]) -> Lines:
    yield _line("item", "result")
    for item, value in found:
        yield _line(plain(item), "" if value is None else plain(value))


def plain(value: object) -> object:
    """A handler's value as JSON's types."""
    return to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="strings", fallback=str)


def _line(*values: object) -> str:
    return (
        ",".join('"' + _without_formula(value).replace('"', '""') + '"' for value in values)
        + "\r\n"
    )


def _without_formula(value: object) -> str:
    """A cell that no spreadsheet takes for a formula. A negative number stays a number."""
    if not isinstance(value, str):
        return printable(json.dumps(value, ensure_ascii=False))
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
