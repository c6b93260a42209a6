"""`tasks`, `list`, `show` and `failures`."""

from __future__ import annotations

import contextlib
import csv
import inspect
import itertools
import json as jsonlib
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from corral.app import App
from corral.errors import InvalidInput
from corral.info import Failure, RunInfo, Status, TableChanges
from corral.starter import common, progress
from corral.starter.common import Json, RunId, chosen, say, say_json, say_table, span, warn, when
from corral.store import outcomes, reading, schema, workers
from corral.tasks import stored_settings
from corral.text import printable, shorten
from corral.workflows.contract import workflow_id

Limit = Annotated[int, typer.Option(min=1, max=10**9, help="At most this many.")]


def tasks(json: Json = False) -> None:
    """List the app's tasks."""
    found = [
        {
            "name": task.name,
            "kind": task.definition.kind,
            "queue": task.definition.queue and task.definition.queue.name,
            "signature": str(task.definition.signature),
            "summary": (inspect.getdoc(task.fn) or "").partition("\n")[0],
        }
        for task in chosen.app.registry
    ]
    if json:
        return say_json(found)
    return say_table(
        [str(each[name]) for name in ("kind", "signature", "summary")] for each in found
    )


def list_(
    task: common.TaskFilter = None,
    status: common.StatusFilter = None,
    queue: common.QueueFilter = None,
    key: common.KeyFilter = None,
    due_after: common.DueAfter = None,
    due_before: common.DueBefore = None,
    limit: Limit = 50,
    before: Annotated[
        str | None, typer.Option(metavar="RUN", help="The page after this run.")
    ] = None,
    items: Annotated[
        str | None, typer.Option(metavar="RUN", help="A bulk run's next items.")
    ] = None,
    json: Json = False,
) -> None:
    """List runs, newest first. A TIME is as 2027-01-31T09:00Z, now, +2h or -1d."""
    app = chosen.app
    if items:
        return _list_items(app, items, limit, json)
    which = common.filter_of(task, status, queue, key, due_after, due_before)
    with app.reading() as (db, connection):
        start = reading.row(db, connection, before).seq if before else None
        found = [
            run for _, run in reading.listed(db, connection, which, app.now(), limit + 1, start)
        ]
    if json:
        say_json(found[:limit])
    elif found:
        say_table([("RUN", "TASK", "KEY", "STATUS", "DUE", "NOTE"), *map(_row, found[:limit])])
    else:
        warn("No run matches.")
    if len(found) > limit:
        warn(f"There are more. Add --before {found[limit - 1].id}")
    return None


def _row(run: RunInfo) -> tuple[str, ...]:
    notes = [progress.counts(run)] * (run.kind in ("bulk", "chain"))
    notes += [f"waiting for {run.waiting_for}"] * bool(run.waiting_for)
    notes += [shorten(run.error or "", 80)] * bool(run.error and run.kind != "bulk")
    key = shorten(run.key or "", 24)
    return run.id, run.task, key, run.status, when(run.scheduled_at), "; ".join(notes)


def _list_items(app: App, run_id: str, limit: int, json: bool) -> None:
    with app.reading() as (db, connection):
        run = reading.row(db, connection, run_id)
    if run.kind != "bulk":
        raise InvalidInput(
            f"Run {run.id} is of {run.task}, which is no bulk task and has no items."
        )
    interval = stored_settings(app.registry[run.task].definition, run).interval
    found = outcomes.scheduled(db, run.id, interval, limit)
    if run.total is None:
        warn("The run takes its list when it is due.")
    if json:
        return say_json(found)
    rows = ((str(each.iteration), when(each.due) or "now", _brief(each.item)) for each in found)
    return say_table([("PLACE", "DUE", "ITEM"), *rows])


def show(run: RunId, json: Json = False) -> None:
    """Show how a run stands."""
    report(chosen.app, chosen.app.get_run(run).info(), json)


def report(app: App, info: RunInfo, json: bool) -> None:
    if json:
        return say_json(info)
    with app.reading() as (db, connection):
        run, ui = reading.row(db, connection, info.id), workers.crew(db, connection).ui
    took = (
        ((info.finished_at or app.now()) - info.started_at).total_seconds()
        if info.started_at
        else 0
    )
    left = (info.total or 0) - info.iterations if info.status is Status.CALCULATING else 0
    work = info.workload
    facts = {
        "Run": f"{info.id} of {info.task}" + " (dry run)" * (info.changes is not None),
        "Status": info.status.value,
        "Waiting for": progress.waiting(info),
        "Arguments": _brief(info.args) if info.args else "",
        "Line": " ".join(
            filter(None, [info.queue, info.key, f"(place {info.place:,})" if info.place else ""])
        ),
        "Counts": progress.counts(info) if info.kind in ("bulk", "chain", "flow") else "",
        "Time left": span(left * took / info.iterations) if left and info.iterations else "",
        "Due": when(info.scheduled_at),
        "Started": when(info.started_at),
        "Finished": info.finished_at and f"{when(info.finished_at)}, after {span(took)}",
        "Workload": f"{work.calls:,} calls, {work.transactions:,} transactions, "
        f"{span(work.seconds)} in handlers",
        "Result": "" if run.result in (None, "null") else shorten(run.result, 300),
        "Error": info.error,
        "Temporal": ui
        and f"{ui}/workflows/{quote(workflow_id(run.line, schema.identity(db)), '')}",
    }
    say_table((name, text) for name, text in facts.items() if text)
    if info.kind == "bulk" and info.failed:
        say(
            "\nFailures" + f", of the first {outcomes.GROUPED:,}" * (info.failed > outcomes.GROUPED)
        )
        say_table((f"{count:,}", shorten(e, 200)) for count, e in outcomes.grouped(db, info.id, 10))
    if info.changes is not None:
        say(
            "\nNothing was kept."
            + (" These would change:" if info.changes else " No row would change.")
        )
        for table, changes in info.changes.items():
            say("\n".join(_changes(table, changes)))
    if info.status is Status.FAILED:
        say(f"\nFor details: corral failures {info.id}")
        if info.changes is None:
            say(f"Once it is mended: corral retry {info.id}")
    return None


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


def failures(
    run: RunId,
    to_csv: Annotated[
        Path | None, typer.Option("--csv", help="Write all to a file for a spreadsheet, or to -.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="Default: 20 as text, or else all.")
    ] = None,
    json: Json = False,
) -> None:
    """List a run's failures, each with its item and error."""
    app = chosen.app
    info = app.get_run(run).info()
    most = limit or (None if to_csv or json else 20)
    found = itertools.islice(outcomes.failures(app.binding.db, info.id), most)
    if to_csv:
        return _write_csv(to_csv, found)
    if json:
        return say_json(list(found))
    shown = list(found)
    for each in shown:
        line = f" (line {each.line})" if each.line else ""
        say(f"{each.iteration}{line}: {_brief(each.item)}: {each.error}")
    if traced := next((each for each in shown if each.traceback), None):
        say(f"\nAt {traced.iteration}:\n{traced.traceback.rstrip()}")
    if info.failed > len(shown) > 0:
        warn(f"{info.failed - len(shown):,} more. --csv FILE writes them all.")
    if not shown:
        warn(info.error or "Nothing has failed.")
    return None


def _write_csv(path: Path, found: Iterable[Failure]) -> None:
    try:
        with contextlib.ExitStack() as stack:
            file = sys.stdout
            if str(path) != "-":  # the BOM tells Excel that it is UTF-8
                file = stack.enter_context(path.open("w", encoding="utf-8-sig", newline=""))
            writer = csv.writer(file, quoting=csv.QUOTE_ALL)
            writer.writerow(["iteration", "line", "item", "error", "traceback"])
            for each in found:
                plain = isinstance(each.item, str)
                item = each.item if plain else jsonlib.dumps(each.item, ensure_ascii=False)
                texts = map(_inert, (item, each.error, each.traceback))
                writer.writerow([each.iteration, each.line, *texts])
    except OSError as error:
        raise InvalidInput(f"{path} can't be written: {error.strerror}.") from None


def _inert(text: str) -> str:
    """A cell that no spreadsheet takes for a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _brief(value: object) -> str:
    return shorten(jsonlib.dumps(value, ensure_ascii=False), 200)
