"""`tasks`, `schedules` and `list`."""

import inspect
import textwrap
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from corral.api.app import App
from corral.model.checks import suggestion
from corral.model.errors import InvalidInput
from corral.model.info import RunInfo
from corral.model.schedules import ScheduleInfo
from corral.model.text import shorten
from corral.ops import details, needs, progress, selection
from corral.ops.words import brief, counted, timing, when
from corral.starter import flags
from corral.starter.common import Filters, Json, OfTenant, chosen, say, say_json, say_table, warn
from corral.store import outcomes, pauses, searches
from corral.store.searches import Search

Limit = Annotated[int, typer.Option(min=1, max=10**9, help="At most this many.")]
_FOR_PAUSES = "--paused-lines can be narrowed only by --queue, --key and --tenant."


def tasks(json: Json = False) -> None:
    """List the app's tasks."""
    found: list[dict[str, Any]] = [
        {
            "name": task.name,
            "kind": task.kind,
            "queue": task.queue and task.queue.name,
            "signature": str(task.signature),
            "summary": (inspect.getdoc(task.fn) or "").partition("\n")[0],
            "options": details.options_of_task(task),
        }
        for task in chosen.bare_app.registry
    ]
    if json:
        return say_json(found)
    return say_table((each["kind"], each["signature"], _about(each)) for each in found)


def _about(task: dict[str, Any]) -> str:
    options = "; ".join(f"{name}: {text}" for name, text in details.worded(task["options"]).items())
    return f"{task['summary']} [{options}]" if options else str(task["summary"])


def schedules(tenant: OfTenant = None, json: Json = False) -> None:
    """List the schedules, each with its next ticks and its last result."""
    chosen.confine(tenant)
    found = chosen.app.list_schedules()
    if json:
        return say_json(found)
    if not found:
        return warn("There are none. Declare one with app.schedule(...).")
    say_table([("SCHEDULE", "TASK", "WHEN", "STATUS", "NEXT", "LAST"), *_schedule_rows(found)])
    for each in found:
        if fault := needs.schedule_fault(each):
            say(f"{each.name} {fault}.")
        for skip in each.skipped[:3]:
            why = ": ".join(filter(None, [skip.reason, shorten(skip.detail, 200)]))
            say(
                f"{each.name} skipped {counted(skip.ticks, 'tick')} up to {when(skip.last)} ({why})"
            )


def _schedule_rows(found: list[ScheduleInfo]) -> Iterator[tuple[str, ...]]:
    for each in found:
        first, *later = [when(tick) for tick in each.next_ticks] or [""]
        last = f"{each.last_run.status} ({each.last_run.id})" if each.last_run else ""
        yield each.name, each.task, timing(each), each.status, first, last
        yield from (("", "", "", "", tick, "") for tick in later)


@flags.grouped(filters=Filters)
def list_(
    filters: Filters,
    started_by: Annotated[
        str | None, typer.Option(metavar="RUN", help="Runs that this run started.")
    ] = None,
    limit: Limit = 50,
    before: Annotated[
        str | None, typer.Option(metavar="RUN", help="The page after this run.")
    ] = None,
    items: Annotated[
        str | None, typer.Option(metavar="RUN", help="A bulk run's next items.")
    ] = None,
    paused_lines: Annotated[
        bool, typer.Option("--paused-lines", help="Paused lines and queues, in place of runs.")
    ] = False,
    json: Json = False,
) -> None:
    """List runs, newest first. A TIME is as 2027-01-31T09:00Z, now, +2h or -1d."""
    app, task, schedule = chosen.app, filters.task, filters.schedule
    which = filters.search()
    if items:
        return _list_items(app, items, limit, json)
    if paused_lines:
        if started_by or before:
            raise InvalidInput(_FOR_PAUSES)
        return _list_pauses(app, which, limit, json)
    which.schedule = schedule and app.get_schedule(schedule).name
    which.parent = started_by and selection.named(app, started_by).run.id
    start = selection.named(app, before).run.seq if before else None
    found = app.read(searches.listed, which, app.now(), limit + 1, start)
    if json:
        say_json(found[:limit])
    elif found:
        by_end = bool(which.finished_after or which.finished_before)
        rows = [
            ("RUN", "TENANT", "TASK", "KEY", "STATUS", "FINISHED" if by_end else "DUE", "NOTE"),
            *(_row(run, by_end) for run in found[:limit]),
        ]
        has_tenants = any(run.tenant for run in found)
        say_table(row if has_tenants else (row[0], *row[2:]) for row in rows)
    else:
        is_known = task is None or task in app.registry.by_name
        warn("No run matches." + ("" if is_known else suggestion(task or "", app.registry.by_name)))
    if len(found) > limit:
        warn(f"There are more. Add --before {found[limit - 1].id}")


def _row(run: RunInfo, by_end: bool) -> tuple[str, ...]:
    notes = ["dry run"] * (run.changes is not None)
    notes += [f"{run.priority} priority"] * (run.priority != "normal")
    notes += [progress.counts(run)] * run.traits.counted_in_lists
    if run.progress and not run.traits.has_items:
        notes.append(shorten(progress.reported(run), 80))
    notes += [f"waiting for {run.waiting_for}"] * bool(run.waiting_for)
    if run.error and not run.traits.has_items:
        notes.append(textwrap.shorten(run.error, 80, placeholder=" …"))
    key, tenant = shorten(run.key or "", 24), run.tenant or ""
    time = when(run.finished_at if by_end else run.scheduled_at)
    return run.id, tenant, run.task, key, run.status, time, "; ".join(notes)


def _list_pauses(app: App, which: Search, limit: int, json: bool) -> None:
    if which != Search(queue=which.queue, key=which.key, tenant=which.tenant):
        raise InvalidInput(_FOR_PAUSES)
    with app.reading() as (db, connection):
        targets = pauses.matching(db, connection, which.tenant, which.queue, which.key)
        found = pauses.described(db, connection, targets[:limit])
    if json:
        names = ("queue", "tenant", "key", "is_exact", "detail")
        say_json([{name: getattr(each, name) for name in names} for each in found])
    elif found:
        say_table([("PAUSED", "TO RESUME IT"), *map(_pause_row, found)])
    else:
        warn("No line or queue that matches is paused.")
    if len(targets) > limit:
        warn(f"There are {len(targets):,} in all. Raise --limit to see them.")


def _pause_row(pause: pauses.Pause) -> tuple[str, str]:
    what = pause.queue if pause.key is None else f"{pause.queue} / {shorten(pause.key, 40)}"
    what += f" of {pause.tenant}" * bool(pause.tenant)
    if not pause.is_exact:
        return (
            what,
            "It has no job to tell its exact key. Resume it on the dashboard's Queues page.",
        )
    words = ["--queue", pause.queue] + [f"--key={pause.key}"] * (pause.key is not None)
    return what, chosen.command(
        "resume", *words, *[f"--tenant={pause.tenant}"] * bool(pause.tenant)
    )


def _list_items(app: App, name: str, limit: int, json: bool) -> None:
    run = selection.named(app, name).run
    if not run.traits.has_items:
        raise InvalidInput(f"Run {run.id} has no items, since {run.task} is no bulk task.")
    interval = details.settings(app, run).interval
    found = outcomes.scheduled(app.visible, run.id, interval, limit)
    if run.total is None:
        warn("The run takes its list when it is due.")
    if json:
        return say_json(found)
    rows = ((str(each.iteration), when(each.due) or "now", brief(each.item)) for each in found)
    return say_table([("PLACE", "DUE", "ITEM"), *rows])
