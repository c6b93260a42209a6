"""What `modify`, `delete`, `copy` and `undo` show before they ask."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from corral.api.app import App
from corral.bulk.statements.checks import checked
from corral.bulk.statements.no_code import NoCode, left_out
from corral.bulk.undo import samples
from corral.bulk.undo.recording import wanted_by
from corral.bulk.undo.starting import check_undoable
from corral.db.rows.access import Rows
from corral.model.text import shorten
from corral.ops.words import counted
from corral.store import changes, runs, undo


def sample_lines(sample: Iterable[dict[str, Any]]) -> Iterator[str]:
    for row in sample:
        before, after = row["before"], row["after"]
        values = (
            f"{name} {before.get(name)} -> {value}"
            if row["change"] == "changed"
            else f"{name} {value}"
            for name, value in (after or before).items()
        )
        key = "".join(f" {part}" for part in row["key"])
        yield "  " + shorten(" ".join(f"{row['change']}{key}: {', '.join(values)}".split()), 200)


def of_change(app: App, change: NoCode, undoable: Any, create: bool) -> list[str]:
    db = app.binding.db
    with db.write() if create else db.read() as connection, connection.begin_nested() as trial:
        if create:  # The table is there only for as long as the statement is checked.
            change.create_target(db.rows(connection))
        lines = list(_change(db.rows(connection), change, undoable, create))
        trial.rollback()
    return lines


def _change(rows: Rows, change: NoCode, undoable: Any, create: bool) -> Iterator[str]:
    ranged = checked(rows, change, undoable)
    source, target = ranged.parts.source, ranged.parts.target
    ranged.check_order(rows)
    count = ranged.count(rows)
    into = f" into {'a new table ' * create}{target.name}" if ranged.parts.copies else ""
    yield f"This will {change.verb} {counted(count, 'row')} of {source.name}{into}."
    yield from sample_lines(map(changes.plain_sample, ranged.sample(rows, changes.SAMPLE)))
    if count > changes.SAMPLE:
        yield f"  and {count - changes.SAMPLE:,} more"
    if reached := ranged.reached(rows):
        yield f"Foreign keys carry the change on to rows of: {', '.join(reached)}."
    if ranged.parts.copies and (missing := left_out(source, target)):
        yield f"{target.name} has no place for these columns: {', '.join(missing)}."
    if len(ranged.rechecked) < len(ranged.parts.conditions):
        yield "The condition is judged once, at the start, and not again as each row's turn comes."
    if not undoable:
        yield "It can't be undone."
        return
    for table in filter(wanted_by(undoable), rows.unrecordable_writes(target)):
        yield (
            f"Warning: a trigger writes to {table.name}, which can't be recorded, so each row that "
            f"fires it will fail. To leave that table to the trigger, give --record {target.name}."
        )


def of_undo(app: App, run_id: str, force: bool) -> list[str]:
    with app.reading() as (db, connection):
        check_undoable(db, connection, run_id)
        run, catalog = runs.get(db, connection, run_id), db.rows(connection).catalog
        items = counted(undo.remaining(db, connection, run_id), "item")
        lines = [f"This will take back {items} of run {run.id} of {run.task}."]
        newest = next(undo.newest_first(db, connection, run_id), None)
        steps = samples.inverted(*newest[1:]) if newest else []
        for table, sample in samples.samples(catalog, steps, changes.SAMPLE).items():
            lines += [f"In {table}, for example:", *sample_lines(map(changes.plain_sample, sample))]
    later = "overwritten" if force else "left as they are, and their items are listed"
    return [*lines, f"Values that have changed since are {later}."]
