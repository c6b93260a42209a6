"""CSV that is safe to open in a spreadsheet, a line at a time."""

import itertools
import json
import re
import tempfile
from collections.abc import Generator, Iterable
from decimal import Decimal

from pydantic_core import to_jsonable_python

from corral.db.database import Database
from corral.model.info import Failure
from corral.model.text import printable
from corral.sources import originals
from corral.sources.files import File
from corral.sources.files.shape import Shape
from corral.store import outcomes
from corral.store.files import StoredFile

BOM = "\ufeff"
"""At the start of a file, it tells Excel that the text is UTF-8."""

Lines = Generator[str, None, None]

# A spreadsheet that expects commas would divide a line of semicolons there, inside its quotes.
_FORMULA_AFTER_A_COMMA = re.compile(r'[,\r\n][\s"]*[=+\-@]')


def failures(db: Database, run_id: str, most: int | None = None) -> Lines:
    """If the run's list came from a file, they are that file's rows, each with its error."""
    found = itertools.islice(outcomes.failures(db, run_id), most)
    with tempfile.NamedTemporaryFile(prefix="corral-") as copy:
        if stored := originals.restore(db, run_id, copy):
            yield from _failed_rows(copy.name, stored, run_id, found)
            return
    yield line("iteration", "line", "item", "error", "traceback")
    for each in found:
        yield line(each.iteration, each.line or "", each.item, each.error, each.traceback)


def _failed_rows(path: str, stored: StoredFile, run_id: str, found: Iterable[Failure]) -> Lines:
    """The header and the separator depend on all the rows, so those wait in a temporary file."""
    from corral.sources.files import mended  # its libraries are slow to import
    from corral.sources.files.failed_rows import FailedRows

    file = File(path, name=stored.name, **stored.options)
    failed = FailedRows(file, Shape.of_json(stored.shape), stored.first_line)
    # A spreadsheet that writes semicolons also expects them.
    separator = ";" if failed.delimiter == ";" else ","
    with tempfile.TemporaryFile("w+", encoding="ascii") as rows:
        for cells, error in failed.rows((each.line, each.error) for each in found if each.line):
            rows.write(json.dumps([cells, error]) + "\n")
            if any(map(_FORMULA_AFTER_A_COMMA.search, (*cells, error))):
                separator = ","
        if any(map(_FORMULA_AFTER_A_COMMA.search, failed.names)):
            separator = ","
        rows.seek(0)
        width, header = len(failed.names), (failed.names, f"{failed.error_name} {run_id}")
        for cells, error in itertools.chain([header], map(json.loads, rows)):
            # Cells past the last column stay past it, so that their row fails until it is mended.
            own, beyond = cells[:width] + [""] * (width - len(cells)), filter(None, cells[width:])
            yield _joined(map(mended.guarded, [*own, printable(error), *beyond]), separator)


def results(found: Iterable[tuple[object, object]]) -> Lines:
    yield line("item", "result")
    for item, value in found:
        yield line(plain(item), "" if value is None else plain(value))


def plain(value: object) -> object:
    """A handler's value as JSON's types."""
    return to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="strings", fallback=str)


def line(*values: object) -> str:
    return _joined(map(_without_formula, values), ",")


def _joined(cells: Iterable[str], separator: str) -> str:
    return separator.join('"' + cell.replace('"', '""') + '"' for cell in cells) + "\r\n"


def _without_formula(value: object) -> str:
    """A cell that no spreadsheet takes for a formula. A negative number stays a number."""
    if isinstance(value, Decimal) and value.is_finite():
        return f"{value:f}"
    if not isinstance(value, str):
        return printable(json.dumps(value, ensure_ascii=False, default=str))
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
