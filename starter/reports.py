"""`show`, and the report with which other commands end."""

from collections.abc import Iterator
from urllib.parse import quote

from corral.api.app import App
from corral.model.contract import workflow_id
from corral.model.info import RunInfo, Status, TableChanges
from corral.model.text import shorten
from corral.ops import progress
from corral.ops.words import brief, counted, span, when
from corral.starter.common import Json, RunId, chosen, say, say_json, say_table, warn
from corral.store import identities, outcomes, runs, workers


def show(run: RunId, json: Json = False) -> None:
    """Show how a run stands."""
    report(chosen.app, chosen.app.get_run(run).info(), json)


def report(app: App, info: RunInfo, json: bool) -> None:
    if json:
        return say_json(info)
    db = app.binding.db
    say_table((name, text) for name, text in _facts(app, info).items() if text)
    if info.kind == "bulk" and info.failed:
        some = f", of the first {outcomes.GROUPED:,}" if info.failed > outcomes.GROUPED else ""
        say(f"\nFailures{some}")
        say_table((f"{count:,}", shorten(e, 200)) for count, e in outcomes.grouped(db, info.id, 10))
    if info.changes is not None:
        say(f"\nNothing was kept. {'These would change:' if info.changes else 'No row would.'}")
        for table, changes in info.changes.items():
            say("\n".join(_changes(table, changes)))
    if info.status is Status.CAPPED and info.iterations:
        say(f"\nTo go on: corral retry {info.id} --max-iterations N")
    if info.status is Status.FAILED:
        say(f"\nFor details: corral failures {info.id}")
        if info.changes is None:
            say(f"Once the code or the database is mended: corral retry {info.id}")
        if info.changes is None and outcomes.is_from_file(db, info.id):
            say("A retry reads no file anew. Put the mended rows, and no others, in a new file.")


def _facts(app: App, info: RunInfo) -> dict[str, str | None]:
    with app.reading() as (db, connection):
        run, ui = runs.get(db, connection, info.id), workers.live(db, connection).ui
    ended = info.finished_at or app.now()
    took = (ended - (info.started_at or ended)).total_seconds()
    place, work = f"(place {info.place:,})" if info.place else "", info.workload
    workflow = ui and quote(workflow_id(run.workflow, identities.current(db)), safe="")
    return {
        "Run": f"{info.id} of {info.task}" + " (dry run)" * (info.changes is not None),
        "Status": info.status.value,
        "Waiting for": progress.waiting(info),
        "Arguments": brief(info.args) if info.args else "",
        "Line": " ".join(filter(None, [info.queue, info.key, place])),
        "Counts": progress.counts(info) if info.kind in ("bulk", "chain", "flow") else "",
        "Time left": span(left) if (left := progress.time_left(info, ended)) else "",
        "Due": "" if info.finished_at else when(info.scheduled_at),
        "Started": when(info.started_at),
        "Finished": f"{when(ended)}, after {span(took)}" if info.finished_at else "",
        "Workload": f"{counted(work.calls, 'call')}, {counted(work.transactions, 'transaction')}, "
        f"{span(work.seconds)} in handlers",
        "Result": "" if run.result in (None, "null") else shorten(run.result, 300),
        "Error": info.error,
        "Temporal": ui and f"{ui}/workflows/{workflow}",
    }


def _changes(table: str, changes: TableChanges) -> Iterator[str]:
    counts = changes.model_dump(exclude={"sample"})
    yield f"{table}: " + ", ".join(f"{count:,} {change}" for change, count in counts.items())
    for row in changes.sample:
        before, after = row["before"], row["after"]
        values = (
            f"{name} {before.get(name)} -> {value}"
            if row["change"] == "changed"
            else f"{name} {value}"
            for name, value in (after or before).items()
        )
        key = "".join(f" {part}" for part in row["key"])
        yield "  " + shorten(" ".join(f"{row['change']}{key}: {', '.join(values)}".split()), 200)


def warn_without_worker(info: RunInfo) -> None:
    if (info.waiting_for or "").startswith("a worker"):
        warn(f"It waits for {info.waiting_for}.")
