"""What `modify`, `delete`, `copy` and `undo` show before they ask."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from corral.api.app import App
from corral.bulk.diff.writes import first_changes
from corral.bulk.statements.checks import checked
from corral.bulk.statements.executor import StatementExecutor
from corral.bulk.statements.no_code import NoCode, left_out
from corral.bulk.statements.ranged import Ranged
from corral.bulk.undo import samples
from corral.bulk.undo.forecast import Forecast
from corral.bulk.undo.recording import wanted_by
from corral.bulk.undo.starting import check_undoable
from corral.db.rows.access import Rows
from corral.db.rows.writes import TriggerWrites, described
from corral.engine import previewing
from corral.engine.activity import Activity
from corral.engine.transaction import Transaction
from corral.model.errors import WrongState
from corral.model.roles import Previewed
from corral.model.rows import RunRow
from corral.model.text import shorten
from corral.ops import approvals, details, no_code, undoing
from corral.ops.words import counted, staying, tidy
from corral.store import changes, runs, undo

T = TypeVar("T")


def sample_lines(sample: Iterable[dict[str, Any]]) -> Iterator[str]:
    for row in sample:
        before, after = row["before"], row["after"]
        values = (
            f"{name} {tidy(before.get(name), value)} -> {tidy(value, before.get(name))}"
            if row["change"] == "changed"
            else f"{name} {tidy(value)}"
            for name, value in (after or before).items()
        )
        key = "".join(f" {part}" for part in row["key"])
        yield "  " + shorten(" ".join(f"{row['change']}{key}: {', '.join(values)}".split()), 200)


class Preview(NamedTuple):
    change: NoCode
    """As it is to be run, which may be with a version column added."""
    lines: list[str]
    session: Previewed
    """What decided the rows, and so must hold for the run too."""


def of_change(app: App, change: NoCode, options: Mapping[str, Any], create: bool) -> Preview:
    """`options` are those of the run's start."""
    db, undoable = app.binding.db, options.get("undoable", False)

    def seen(look: previewing.Look[T]) -> T:
        with no_code.starting(app, change, options) as (start, arguments):
            return previewing.preview(app.registry, db, start.new(arguments), look)

    def look(transaction: Transaction, activity: Activity, run: RunRow) -> Preview:
        if create:  # The table goes with the transaction's rollback.
            change.create_target(db.rows(transaction.own))
        rows, connection = db.rows(transaction.own), transaction.session.connection()
        ranged = checked(rows, change, undoable, connection.get_execution_options())
        lines = list(_change(rows, ranged, change, create))
        sql = " ".join([change.where or "", *change.set])
        session = db.read_session(
            transaction.link, sql, [ranged.parts.source.id, ranged.parts.target.id]
        )
        if not undoable:
            return Preview(change, [*lines, "It can't be undone."], session)
        rows.limit_lock_waits()  # The run tries its undo again, and may wait for the app then.
        triggers = StatementExecutor(activity, run).try_undo(transaction)
        return Preview(change, [*lines, *_of_its_undo(triggers, ranged, undoable)], session)

    if change.verb == "modify":
        change = seen(lambda transaction, *_: change.raising_version(db.rows(transaction.own)))
    return seen(look)


def _of_its_undo(found: Forecast, ranged: Ranged, undoable: Any) -> Iterator[str]:
    reached = {each.table.name: each for each in ranged.verdict.reach.writes}
    recorded = [name for name, each in reached.items() if wanted_by(undoable)(each.table)]
    if lost := sorted(reached.keys() - recorded):
        yield f"Warning: an undo won't restore {', '.join(lost)}, since --record leaves that out."
    if found.added:
        yield staying(found.added)
    for table, trigger in found.unrecordable.items():
        if table in reached:  # Most such triggers write only the rows that are recorded anyway.
            continue
        fact = (
            f"Warning: the trigger {trigger} may change rows of {table}, though it did not for the "
            "rows that were tried. The run would end at the first row for which it does."
        )
        yield str(TriggerWrites(fact, table, recorded))


def _change(rows: Rows, ranged: Ranged, change: NoCode, create: bool) -> Iterator[str]:
    source, target = ranged.parts.source, ranged.parts.target
    ranged.check_order(rows)
    count = ranged.count(rows)
    into = f" into {'a new table ' * create}{target.name}" if ranged.parts.copies else ""
    yield f"This will {change.verb} {counted(count, 'row')} of {source.name}{into}."
    yield from sample_lines(map(changes.plain_sample, ranged.sample(rows, changes.SAMPLE)))
    if count > changes.SAMPLE:
        yield f"  and {count - changes.SAMPLE:,} more"
    if source.has_policies:
        yield (
            f"{source.name} has row security. These are the rows that this role and tenant can "
            "see, and any that they may not write are skipped."
        )
    if reached := ranged.reached(rows):
        yield f"Foreign keys carry the change on to rows of: {', '.join(reached)}."
    if ranged.parts.copies and (missing := left_out(source, target)):
        yield f"{target.name} has no place for these columns: {', '.join(missing)}."
    if len(ranged.verdict.rechecked) < len(ranged.parts.conditions):
        yield "The condition is judged once, at the start, and not again as each row's turn comes."


def of_undo(app: App, run_id: str, force: bool) -> list[str]:
    run = app.read(runs.get, run_id)
    task = details.changed_by(app, run)
    with app.reading() as (db, connection):
        if why := undoing.obstacle(db, connection, run_id):
            raise WrongState(f"Run {run_id} can't be undone. {why}")
        check_undoable(db, connection, run_id)
        catalog = db.rows(connection).catalog
        items = counted(undo.remaining(db, connection, run_id), "item")
        lines = [each.words for each in [undoing.standing(db, connection, run_id)] if each]
        if undoing.reapplies(db, connection, run_id):
            lines.append(f"Run {run.id} is an undo. This will apply {items} of {task} again.")
        else:
            lines.append(f"This will take back {items} of run {run.id} of {task}.")
        newest = next(undo.newest_first(db, connection, run_id), None)
        steps = samples.inverted(*newest[1:]) if newest else []
        steps = [described(catalog, step) for step in steps]
        for table, sample in first_changes(steps, changes.SAMPLE).items():
            lines += [f"In {table}, for example:", *sample_lines(map(changes.sample_of, sample))]
        lines += filter(None, [staying(undo.added_to(db, connection, run_id))])
    later = "overwritten" if force else "left as they are, and their items are listed"
    lines.append(f"Values that have changed since are {later}.")
    return lines + ["Another person must approve it first."] * approvals.is_needed(app, run)
