"""What handlers last reported with `ctx.progress`. It is written outside their transactions.

The run's own row is the handler's receipt, so reports have a table of their own. Where there is one
writer, the handler has the write lock, so they are kept in files instead (progress_files.py).
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from sqlalchemy import Connection, Executable, bindparam, select

from corral.db.caching import per_database
from corral.db.database import Database
from corral.model.info import RunProgress
from corral.model.rows import RunRow
from corral.store import progress_files
from corral.store.progress_files import Report

_AT_ONCE = 1_000

committing: ContextVar[Mapping[str, Report]] = ContextVar("corral_reports")
"""The reports of the transaction that is committing, by run. Its snapshot is too old to show them,
and the `RunInfo` for `on_finish` is read in it."""


def write(db: Database, reports: Sequence[Report]) -> None:
    """A report never replaces one of a later epoch, and none is kept for a run that was pruned."""
    if db.one_writer:
        return progress_files.write(db, reports)
    in_order = sorted(reports)  # so that two writers can't deadlock
    rows = [{f"new_{name}": value for name, value in each._asdict().items()} for each in in_order]
    with db.write(durable=False) as connection:
        for statement in _writes(db):
            connection.execute(statement, rows)
    return None


@per_database
def _writes(db: Database) -> tuple[Executable, Executable]:
    table, runs = db.tables.progress, db.tables.runs
    new: dict[str, Any] = {c.name: bindparam(f"new_{c.name}", type_=c.type) for c in table.c}
    of_a_run = select(*new.values()).where(runs.c.id == new["run_id"])
    is_older = table.c.run_id == new["run_id"], table.c.epoch <= new["epoch"]
    return (
        db.insert(table, unless=["run_id"]).from_select(list(new), of_a_run),
        table.update().where(*is_older).values({name: new[name] for name in Report._fields[1:]}),
    )


def of_runs(db: Database, connection: Connection, runs: Sequence[RunRow]) -> dict[str, RunProgress]:
    """What each of the runs shows, by its id."""
    found = {each.run_id: each for each in _read(db, connection, [run.id for run in runs])}
    found |= committing.get({})
    return {
        run.id: RunProgress.model_validate_json(report.content)
        for run in runs
        if (report := found.get(run.id)) and not _has_begun_anew(run, report)
    }


def _has_begun_anew(run: RunRow, report: Report) -> bool:
    """Whether an action or a job has had another attempt since, which began from nothing.

    Steps, items and a flow's actions build on each other, so there a report stands until the next.
    """
    is_one_call = run.traits.calls_in_sequence and not run.traits.has_steps
    return is_one_call and run.calls + (run.status == "calculating") > report.call


def _read(db: Database, connection: Connection, ids: Sequence[str]) -> list[Report]:
    if db.one_writer:
        return progress_files.read(db, ids)
    parts = (ids[at : at + _AT_ONCE] for at in range(0, len(ids), _AT_ONCE))
    return [Report(*row) for some in parts for row in connection.execute(_query(db), {"ids": some})]


@per_database
def _query(db: Database) -> Executable:
    table = db.tables.progress
    return select(table).where(table.c.run_id.in_(bindparam("ids", expanding=True)))


def remove(db: Database, connection: Connection, run_ids: Collection[str]) -> None:
    """Belongs in the transaction that removes these runs."""
    if db.one_writer:
        progress_files.remove(db, run_ids)
    else:
        table = db.tables.progress
        connection.execute(table.delete().where(table.c.run_id.in_(run_ids)))
