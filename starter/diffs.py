"""`diff`."""

import itertools
from collections.abc import Iterator
from typing import Annotated

import typer

from corral.bulk.diff.reading import Place
from corral.bulk.diff.totals import Total
from corral.model.info import RowChange
from corral.model.text import shorten
from corral.ops import diffs, exports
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
from corral.starter.failures import Csv, Limit, write_csv
from corral.store import runs

Table = Annotated[str | None, typer.Option(help="Only the rows of this table.")]
Key = Annotated[
    str | None,
    typer.Option(help="Only the row with this key, or with this value in a unique column."),
]
Sums = Annotated[bool, typer.Option("--sums", help="Sum up the columns of a long diff too.")]


def diff(
    run: RunId,
    table: Table = None,
    key: Key = None,
    sums: Sums = False,
    to_csv: Csv = None,
    limit: Limit = None,
    json: Json = False,
) -> None:
    """List the rows that a dry or undoable run changed. If --key finds none, it exits with 1."""
    app = chosen.app
    changes = diffs.Changes(app, app.read(runs.get, run_named(run).id), table)
    found = None if key is None else changes.search(key)
    if to_csv or json:
        every = changes.diff.changes(changes.table) if found is None else (r.change for r in found)
        some = itertools.islice(every, limit)
        if to_csv:
            write_csv(to_csv, diffs.lines(some), "changes")
        else:
            say_json_list(map(_plain, some))
    elif found is None:
        _say_first(changes, limit or 20, sums)
    else:
        _say_rows(found[:limit])
    for note in changes.notes():
        warn(note)
    if found == []:
        warn(f"The diff has no row with the key or unique value {key}. {diffs.BY_KEY}")
        raise typer.Exit(1)


def _say_first(changes: diffs.Changes, size: int, sums: bool) -> None:
    rows, following = changes.page(Place(), size)
    _say_rows(rows)
    if not rows:
        return warn("No changed row is listed.")
    if following:
        warn("There are more. --key KEY finds one, and --csv FILE writes them all.")
    if (totals := changes.totals(asked=sums)) is None:
        warn("--sums adds up each column, which takes a while for so many rows.")
    elif totals:
        say("")
        say_table([("TABLE", "COLUMN", "ROWS", "SUM BEFORE", "SUM AFTER"), *map(_sums, totals)])
    return None


def _sums(total: Total) -> tuple[str, ...]:
    before, after = map(diffs.sum_text, (total.before, total.after))
    return total.table, total.column, f"{total.rows:,} {total.verb}", before, after


def _say_rows(rows: list[diffs.Row]) -> None:
    if rows:
        table = [(r.change.table, r.key, r.name, r.change.verb, ", ".join(_cells(r))) for r in rows]
        say_table([("TABLE", "KEY", "NAME", "CHANGE", "VALUES"), *table])


def _cells(row: diffs.Row) -> Iterator[str]:
    for name, *sides in row.cells:
        yield f"{name} " + " -> ".join(shorten(each, 200) for each in sides if each is not None)


def _plain(change: RowChange) -> object:
    return exports.plain(change._asdict())
