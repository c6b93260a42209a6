"""`show`, and the report with which other commands end."""

import time
from collections.abc import Iterator

from corral.api.app import App
from corral.api.run import Run
from corral.bulk.diff.reading import has_diff
from corral.model.info import RunInfo, Status, TableChanges
from corral.model.rows import RunRow
from corral.model.text import shorten
from corral.ops import approvals, details, progress, steering, undoing
from corral.ops.words import brief, counted, span, when, without_changes
from corral.starter.common import Json, RunId, chosen, run_named, say, say_json, say_table, warn
from corral.starter.previews import sample_lines
from corral.store import events, outcomes, runs, undo

_RELATED = 10


def show(run: RunId, json: Json = False) -> None:
    """Show how a run stands."""
    report(chosen.app, run_named(run).info(), json)


def report(app: App, info: RunInfo, json: bool) -> None:
    if json:
        return say_json(details.document(app, info))
    db, run = app.visible, app.read(runs.get, info.id)
    say_table((name, text) for name, text in _facts(app, run, info).items() if text)
    if info.traits.has_items and info.failed:
        among = outcomes.GROUPED_FAILURES
        say("\nFailures" + f", of the first {among:,}" * (info.failed > among))
        groups = outcomes.failure_groups(db, info, 10)
        say_table((f"{group.size:,}", shorten(group.error, 200)) for group in groups)
    _say_related(app, run)
    if info.changes is not None:
        what = "These would change:" if info.changes else f"{without_changes(info)}."
        say(f"\nNothing was kept. {what}")
        for table, changes in info.changes.items():
            say("\n".join(_changes(table, changes)))
        if info.caveat:
            say(f"The real run may differ from this dry run. {info.caveat}")
    if has_diff(run) and info.done and info.changes != {}:
        say(f"\nFor every changed row: {chosen.command('diff', info.id)}")
    if info.status is Status.CAPPED and info.iterations and not run.request:
        say(f"\nTo go on: corral retry {info.id} --max-iterations N")
    if info.status is Status.FAILED:
        say(f"\nFor details: corral failures {info.id}")
        if info.changes is None and steering.may_be_retried(app, run):
            say(f"Once the code or the database is mended: corral retry {info.id}")
        original = undo.original_of(run)
        if original and app.read(undoing.left_by, run) and not info.args["force"]:
            say(f"To overwrite the later changes: {chosen.command('undo', original, '--force')}")
        if info.changes is None and outcomes.is_from_file(db, info.id):
            say("A retry reads no file anew. For the failed rows, to mend and run with --over:")
            say(f"  {chosen.command('failures', info.id, '--csv', 'failed.csv')}")


def _facts(app: App, run: RunRow, info: RunInfo) -> dict[str, str | None]:
    ended = info.finished_at or app.now()
    took = (ended - (info.started_at or ended)).total_seconds()
    place, work = f"(place {info.place:,})" if info.place else "", info.workload
    left = progress.Pace.of(app, run, info, _rate(app, run, info)).left
    return {
        "Run": f"{info.id} of {info.task}" + " (dry run)" * (info.changes is not None),
        "Purpose": _purpose(app, run),
        "Tenant": info.tenant,
        "Status": info.status.value,
        "Priority": "" if info.priority == "normal" else info.priority,
        "Waiting for": progress.waiting(info),
        "Approval": approvals.decision(run.request) if run.request else "",
        "Preview": run.option("preview"),
        "Arguments": brief(info.args) if info.args else "",
        "Line": " ".join(filter(None, [info.queue, info.key, place])),
        "Counts": progress.counts(info) if info.traits.counted_in_reports else "",
        "Progress": progress.reported(info),
        "Time left": span(left) if left else "",
        "Due": when(info.scheduled_at)
        if not info.finished_at or info.status is Status.EXPIRED
        else "",
        **details.worded(details.options_of(app, run)),
        "Started": when(info.started_at),
        "Finished": f"{when(ended)}, after {span(took)}" if info.finished_at else "",
        "Workload": f"{counted(work.calls, 'call')}, {counted(work.transactions, 'transaction')}, "
        f"{span(work.seconds)} at work",
        "Way": info.way,
        "Result": "" if run.result in (None, "null") else shorten(run.result, 300),
        "Error": info.error,
        "Since then": standing.words if (standing := app.read(undoing.standing, run.id)) else "",
        "Undo": _undo(app, info) if info.traits.has_items and info.changes is None else "",
        "Triggers": details.left_by_undo(app, run),
        "Temporal": "" if run.lacks_approval else details.temporal_address(app, run),
    }


def _undo(app: App, info: RunInfo) -> str:
    if why := app.read(undoing.obstacle, info.id):
        return f"Not possible. {why}"
    again = "It would apply the changes again. " * app.read(undoing.reapplies, info.id)
    return f"{again}Possible, with: {chosen.command('undo', info.id)}"


def _purpose(app: App, run: RunRow) -> str:
    if not (original := undo.original_of(run)):
        return ""
    task = details.changed_by(app, run)
    if app.read(undoing.reapplies, original):
        return f"To apply {task} again, after its undo {original}"
    return f"To undo run {original} of {task}"


def _rate(app: App, run: RunRow, info: RunInfo) -> float | None:
    """A run that is at work is watched for a moment, so that a past pause does not count."""
    if info.status is not Status.CALCULATING or not info.total:
        return None
    meter = progress.Meter()
    meter.rate(info)
    time.sleep(1)
    return meter.rate(Run(app, run.id).info())


def _say_related(app: App, run: RunRow) -> None:
    started, has_more = details.started_by(app, run, _RELATED)
    if started:
        say("\nRuns that it started")
        say_table((each.id, each.task, each.status) for each in started)
    if has_more:
        say(f"For all of them: corral list --started-by {run.id}")
    if found := details.compensations_of(app, run, _RELATED):
        say("\nCompensations, in the order in which they run")
        say_table((c.action, state, shorten(c.error or c.args, 200)) for c, state in found)
    if history := app.read(events.latest, run.id, _RELATED):
        say("\nWho did what")
        say_table((when(e.at), e.who, e.via, f"{e.action} {e.detail}") for e in reversed(history))


def _changes(table: str, changes: TableChanges) -> Iterator[str]:
    counts = changes.model_dump(exclude={"sample", "unlisted"})
    yield f"{table}: " + ", ".join(f"{count:,} {change}" for change, count in counts.items())
    yield from sample_lines(changes.sample)


def warn_without_worker(info: RunInfo) -> None:
    if (info.waiting_for or "").startswith("a worker"):
        warn(f"It waits for {info.waiting_for}.")
