"""What is reported about one run, beyond its `RunInfo`."""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote, urlencode

from corral.api.base import AppBase
from corral.model import naming
from corral.model.contract import task_queue, workflow_id
from corral.model.info import RunInfo
from corral.model.options import OPTIONS, Settings, from_a_row
from corral.model.rows import Compensation, RunRow
from corral.ops.words import duration_text, staying, when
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
from corral.tasks.definition import Definition

_CLOCKS_DIFFER = timedelta(seconds=5)  # a worker's and Temporal's
_WORDS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "expires": ("Expires", lambda length: f"{duration_text(length)} after it is due"),
    "expires_at": ("Expires", when),
    "debounce": ("Debounce", duration_text),
    "debounce_at_most": ("Debounce at most", duration_text),
    "served_by": ("Served by", str),
    "retries": ("Retries", "{:,}".format),
    "retry_on": ("Retry on", lambda names: ", ".join(names) or "no exception"),
    "backoff": ("Backoff", lambda waits: " to ".join(map(duration_text, waits))),
    "worker_group": ("Worker group", str),
}
"""The options that reports and pages spell out, in their order, each with its label and words."""


def settings(app: AppBase, run: RunRow) -> Settings:
    """The options that govern the run, as far as this process knows its task."""
    definition = app.registry.find(run.task, run.kind)
    return definition.settings(run) if definition else Settings.of(json.loads(run.options))


def options_of_task(definition: Definition) -> dict[str, Any]:
    """Those of the everyday options that the task's code sets, as plain values."""
    return _everyday(vars(definition.settings()))


def options_of(app: AppBase, run: RunRow) -> dict[str, Any]:
    """The same for a run, and for a chain those of its present step.

    Its expiry and its debounce are as they were stored, whatever the code says by now.
    """
    step = run.current
    definition = app.registry.find(step.task, run.kind)
    own = from_a_row(step.options)
    given = vars(definition.settings(run, own)) if definition else json.loads(run.options) | own
    stored = {name: run.option(name) for name in ("debounce", "debounce_at_most")}
    stored |= {"expires": None, "expires_at": run.expires_at}
    stored["served_by"] = None if run.served_by == run.id else run.served_by
    return _everyday(given | stored)


def _everyday(given: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out what is not set, or is set to its default."""
    found = {}
    for name in _WORDS:
        value = tuple(value) if isinstance(value := given.get(name), list) else value
        if value is not None and not (name in OPTIONS and value == OPTIONS[name].default):
            found[name] = [each.__name__ for each in value] if name == "retry_on" else value
    return found


def worded(options: Mapping[str, Any]) -> dict[str, str]:
    """What `options_of` or `options_of_task` gives, for people to read, by label."""
    return {_WORDS[name][0]: _WORDS[name][1](value) for name, value in options.items()}


def usual_rate(app: AppBase, run: RunRow, info: RunInfo) -> float | None:
    """Items a second, from the time that a bulk run has spent at work. Pauses don't count."""
    if not run.traits.has_items or not info.workload.seconds:
        return None
    given = settings(app, run)
    at_once = 1 if given.in_order or app.binding.db.one_writer else given.concurrency
    rate: float = info.iterations * at_once / info.workload.seconds
    return min(rate, 1 / given.interval) if given.interval else rate


def temporal_address(app: AppBase, run: RunRow) -> str | None:
    """The page of the run's workflow, if it surely has one, and else a list of what worked on it.

    A run may have ended before it got a workflow, and no row says whether an overflow did its work.
    """
    if not (ui := app.read(workers.live).ui):
        return None
    identity = identities.current(app.binding.db)
    own = workflow_id(run.workflow, identity)
    if run.started_at and not run.traits.calls_in_sequence:
        return f"{ui}/workflows/{quote(own, safe='')}"
    query = f'WorkflowId="{own}"'
    if run.started_at:
        overflows = [
            f'TaskQueue="{task_queue(identity, overflow=True)}"',
            f'WorkflowId STARTS_WITH "{naming.group_of(run.workflow)}/"',
            f'(CloseTime IS NULL OR CloseTime>"{_second(run.started_at - _CLOCKS_DIFFER)}")',
        ]
        if run.finished_at:
            overflows.append(f'StartTime<"{_second(run.finished_at + _CLOCKS_DIFFER)}"')
        query += f" OR ({' AND '.join(overflows)})"
    return f"{ui}/workflows?{urlencode({'query': query}, safe='/:@=')}"


def _second(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def document(app: AppBase, info: RunInfo) -> dict[str, Any]:
    """The run for JSON, with its result and its everyday options."""
    run = app.read(runs.get, info.id)
    result = json.loads(run.result or "null")
    return {**dict(info), "options": options_of(app, run), "result": result}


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
