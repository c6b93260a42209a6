"""What `modify`, `delete`, `copy` and `undo` show before they ask."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from corral.api.app import App
from corral.bulk.statements.checks import checked
from corral.bulk.statements.no_code import NoCode, left_out
from corral.bulk.statements.ranged import Ranged
from corral.bulk.undo import samples
from corral.bulk.undo.recording import wanted_by
from corral.bulk.undo.starting import check_undoable
from corral.db.rows.access import Rows
from corral.engine import previewing
from corral.engine.transaction import Transaction
from corral.model.roles import Previewed
from corral.model.text import shorten
from corral.ops import no_code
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


class Preview(NamedTuple):
    lines: list[str]
    session: Previewed
    """What decided the rows, and so must hold for the run too."""


def of_change(app: App, change: NoCode, options: Mapping[str, Any], create: bool) -> Preview:
    """`options` are those of the run's start."""
    db, undoable = app.binding.db, options.get("undoable", False)

    def look(transaction: Transaction) -> Preview:
        if create:  # The table goes with the transaction's rollback.
            change.create_target(db.rows(transaction.own))
        rows, connection = db.rows(transaction.own), transaction.session.connection()
        ranged = checked(rows, change, undoable, connection.get_execution_options())
        lines = list(_change(rows, ranged, change, undoable, create))
        sql = " ".join([change.where or "", *change.set])
        tables = [ranged.parts.source.id, ranged.parts.target.id]
        return Preview(lines, db.read_session(transaction.link, sql, tables))

    with no_code.starting(app, change, options) as (start, arguments):
        return previewing.preview(app.registry, db, start.new(arguments), look)


def _change(
    rows: Rows, ranged: Ranged, change: NoCode, undoable: Any, create: bool
) -> Iterator[str]:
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
