"""`failures`."""

import contextlib
import itertools
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from corral.model.errors import InvalidInput
from corral.model.info import Failure
from corral.ops import exports
from corral.ops.words import brief
from corral.starter.common import Json, RunId, chosen, say, say_json, say_table, warn
from corral.store import outcomes


def failures(
    run: RunId,
    to_csv: Annotated[
        Path | None, typer.Option("--csv", help="Write all to a file for a spreadsheet, or to -.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Default: 20 as text, or all.")] = None,
    json: Json = False,
) -> None:
    """List a run's failures, each with its item and error."""
    app = chosen.app
    info = app.get_run(run).info()
    most = limit or (None if to_csv or json else 20)
    found = itertools.islice(outcomes.failures(app.binding.db, info.id), most)
    if to_csv:
        _write_csv(to_csv, found)
        return warn(f"The failures are in {to_csv}.") if str(to_csv) != "-" else None
    if json:
        return say_json(list(found))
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


def _write_csv(path: Path, found: Iterable[Failure]) -> None:
    try:
        with contextlib.ExitStack() as stack:
            file = sys.stdout
            if str(path) != "-":  # the BOM tells Excel that it is UTF-8
                file = stack.enter_context(path.open("w", encoding="utf-8-sig", newline=""))
            file.writelines(exports.failures(found))
    except OSError as error:
        raise InvalidInput(f"{path} can't be written: {error.strerror}.") from None
