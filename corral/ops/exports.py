"""CSV that is safe to open in a spreadsheet, a line at a time."""

import json
from collections.abc import Iterable, Iterator

from corral.model.info import Failure
from corral.model.text import printable


def failures(found: Iterable[Failure]) -> Iterator[str]:
    yield _line("iteration", "line", "item", "error", "traceback")
    for each in found:
        yield _line(each.iteration, each.line or "", each.item, each.error, each.traceback)


def _line(*values: object) -> str:
    return ",".join('"' + _inert(value).replace('"', '""') + '"' for value in values) + "\r\n"


def _inert(value: object) -> str:
    """A cell that no spreadsheet takes for a formula."""
    text = printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
