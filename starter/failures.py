"""`failures` and `results`."""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from corral.model.errors import InvalidInput
from corral.model.text import printable
from corral.ops import exports
from corral.ops.words import brief
from corral.starter.common import (
    Json,
    RunId,
    chosen,
    run_named,
    say,
    say_json_list,
    say_table,
    warn,
)
from corral.store import outcomes

Csv = Annotated[
    Path | None, typer.Option("--csv", help="Write all to a file for a spreadsheet, or to -.")
]
Limit = Annotated[int | None, typer.Option(min=1, help="Default: 20 as text, or else all.")]


def failures(run: RunId, to_csv: Csv = None, limit: Limit = None, json: Json = False) -> None:
    """List a run's failures, each with its item and error."""
    app = chosen.app
    info = run_named(run).info()
    most = limit or (None if to_csv or json else 20)
    if to_csv:
        return write_csv(to_csv, exports.failures(app.visible, info.id, most), "failures")
    found = itertools.islice(outcomes.failures(app.visible, info.id), most)
    if json:
        return say_json_list(found)
    shown = list(found)
    rows = [
        (str(each.line or each.iteration or ""), brief(each.item), each.error) for each in shown
    ]
    if rows:
        say_table([("LINE" if shown[0].line else "PLACE", "ITEM", "ERROR"), *rows])
    if traced := next((each for each in shown if each.traceback), None):
        say(f"\nFor {brief(traced.item)}:\n{traced.traceback.rstrip()}")
    if info.failed > len(shown) > 0:
        warn(f"{info.failed - len(shown):,} more. --csv FILE writes them all.")
    if not shown:
        warn(info.error or "Nothing has failed.")


def results(run: RunId, to_csv: Csv = None, limit: Limit = None, json: Json = False) -> None:
    """List what each item's call returned, in a run with keep_results."""
    every = run_named(run).results()
    found = itertools.islice(every, limit or (None if to_csv or json else 20))
    if to_csv:
        return write_csv(to_csv, exports.results(found), "results")
    if json:
        return say_json_list({"item": item, "result": value} for item, value in found)
    if rows := [[brief(exports.plain(part)) for part in pair] for pair in found]:
        say_table([("ITEM", "RESULT"), *rows])
    if not rows or next(every, None):
        warn("There are more. --csv FILE writes them all." if rows else "There are none yet.")


def write_csv(path: Path, lines: Iterator[str], what: str) -> None:
    head = list(itertools.islice(lines, 2))  # A refusal comes here, before any file is replaced.
    if str(path) == "-":
        every: Iterator[str] = itertools.chain(head, lines)
        if sys.stdout.isatty():  # A file's cells keep their control characters.
            every = (printable(line.removesuffix("\r\n")) + "\n" for line in every)
        sys.stdout.writelines(every)
        return
    try:
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(itertools.chain(exports.BOM, head, lines))
    except OSError as error:
        raise InvalidInput(f"{path} can't be written: {error.strerror}.") from None
    warn(f"The {what} are in {path}.")
