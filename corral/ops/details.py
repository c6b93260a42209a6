"""What is reported about one run, beyond its `RunInfo`."""

import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from corral.api.base import AppBase
from corral.model.contract import workflow_id
from corral.model.info import RunInfo
from corral.model.options import Settings
from corral.model.rows import RunRow
from corral.store import identities, runs, searches, workers


def settings(app: AppBase, run: RunRow) -> Settings:
    """The options that govern the run, as far as this process knows its task."""
    definition = app.registry.find(run.task, run.kind)
    return definition.settings(run) if definition else Settings.of(json.loads(run.options))


def usual_rate(app: AppBase, run: RunRow, info: RunInfo) -> float | None:
    """Items a second, from the time that a bulk run has spent at work. Pauses don't count."""
    if run.kind != "bulk" or not info.workload.seconds:
        return None
    given = settings(app, run)
    at_once = 1 if given.in_order or app.binding.db.one_writer else given.concurrency
    rate: float = info.iterations * at_once / info.workload.seconds
    return min(rate, 1 / given.interval) if given.interval else rate


def temporal_address(app: AppBase, run: RunRow) -> str | None:
    with app.reading() as (db, connection):
        ui = workers.live(db, connection).ui
    workflow = ui and quote(workflow_id(run.workflow, identities.current(db)), safe="")
    return ui and f"{ui}/workflows/{workflow}"


def document(app: AppBase, info: RunInfo) -> dict[str, Any]:
    """The run for JSON, with its result."""
    with app.reading() as (db, connection):
        result = runs.get(db, connection, info.id).result
    return {**dict(info), "result": json.loads(result or "null")}


def existing(app: AppBase, ids: Sequence[str]) -> list[RunInfo]:
    """Those of the runs that have not been pruned."""
    with app.reading() as (db, connection):
        return searches.infos(db, connection, searches.with_ids(db, connection, ids), app.now())
