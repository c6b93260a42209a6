"""What is reported about one run, beyond its `RunInfo`."""

import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from corral.api.base import AppBase
from corral.model.contract import workflow_id
from corral.model.info import RunInfo
from corral.model.options import Settings
from corral.model.rows import Compensation, RunRow
from corral.ops.words import staying
from corral.store import (
    compensations,
    flow_runs,
    identities,
    reading,
    runs,
    searches,
    undo,
    workers,
)


def settings(app: AppBase, run: RunRow) -> Settings:
    """The options that govern the run, as far as this process knows its task."""
    definition = app.registry.find(run.task, run.kind)
    return definition.settings(run) if definition else Settings.of(json.loads(run.options))


def usual_rate(app: AppBase, run: RunRow, info: RunInfo) -> float | None:
    """Items a second, from the time that a bulk run has spent at work. Pauses don't count."""
    if not run.traits.has_items or not info.workload.seconds:
        return None
    given = settings(app, run)
    at_once = 1 if given.in_order or app.binding.db.one_writer else given.concurrency
    rate: float = info.iterations * at_once / info.workload.seconds
    return min(rate, 1 / given.interval) if given.interval else rate


def temporal_address(app: AppBase, run: RunRow) -> str | None:
    ui = app.read(workers.live).ui
    workflow = ui and quote(workflow_id(run.workflow, identities.current(app.binding.db)), safe="")
    return ui and f"{ui}/workflows/{workflow}"


def document(app: AppBase, info: RunInfo) -> dict[str, Any]:
    """The run for JSON, with its result."""
    result = app.read(runs.get, info.id).result
    return {**dict(info), "result": json.loads(result or "null")}


def existing(app: AppBase, ids: Sequence[str]) -> list[RunInfo]:
    """Those of the runs that have not been pruned."""
    with app.reading() as (db, connection):
        return reading.infos(db, connection, searches.with_ids(db, connection, ids), app.now())


def started_by(app: AppBase, run: RunRow, most: int) -> tuple[list[RunInfo], bool]:
    """Some of the runs that `run` has started, oldest first, and whether there are more."""
    with app.reading() as (db, connection):
        # A dedupe key may have given a flow runs that are not its children.
        linked = flow_runs.listed(db, connection, run.id, app.now(), most + 1)
        if len(linked) > most:
            return linked[:most], True
        rows, more = searches.newest(db, connection, searches.Search(parent=run.id), most, None)
        children = reading.infos(db, connection, rows[::-1], app.now())
    return list({each.id: each for each in linked + children}.values()), bool(more)


def compensations_of(app: AppBase, run: RunRow, most: int) -> list[tuple[Compensation, str]]:
    """A flow's compensations, in the order in which they run, each with its state in words."""
    found = app.read(compensations.listed, run.id, most) if run.traits.owns_runs else []
    unused = "not needed" if run.status == "complete" else "not run"
    return [(c, "done" if c.done_at else "failed" if c.error else unused) for c in found]


def left_by_undo(app: AppBase, run: RunRow) -> str:
    """A sentence on the rows that the run's triggers have added to other tables, if they have."""
    return staying(app.read(undo.added_to, run.id)) if run.option("undoable") else ""


def changed_by(app: AppBase, run: RunRow | RunInfo) -> str:
    """The task whose changes the run is about. For an undo, that is the task that it takes back."""
    while run.task == undo.UNDO:
        arguments = run.args if isinstance(run, RunInfo) else json.loads(run.args)
        if not (found := app.read(searches.with_ids, [arguments["run"]])):
            break
        run = found[0]
    return run.task
