"""`run` and `watch`."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from corral.api.app import App
from corral.api.run import Run
from corral.model.errors import InvalidInput
from corral.model.info import RunInfo, Status
from corral.ops import details, starting
from corral.ops.words import duration_of, time_of
from corral.processes.supervisor import Orders
from corral.runtime import embedded
from corral.sources.files import File
from corral.starter import progress, reports, serving
from corral.starter.common import (
    Json,
    Local,
    RunId,
    chosen,
    person,
    run_named,
    task_names,
    tell,
    warn,
)
from corral.store import reading
from corral.values.codec import Codec

_WITH_SCHEDULE = ("schedule", "detach", "local", "json")

Duration = Annotated[str | None, typer.Option(metavar="DURATION", help="Such as 90s, 10m or 2h.")]
Carried = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="A carried value. Repeatable.")
]


def run(
    invocation: typer.Context,
    task: Annotated[str | None, typer.Argument(autocompletion=task_names)] = None,
    arguments: Annotated[list[str] | None, typer.Argument(metavar="NAME=VALUE")] = None,
    schedule: Annotated[str | None, typer.Option(help="Start this schedule's run now.")] = None,
    over: Annotated[Path | None, typer.Option(help="A CSV, TSV, JSON Lines or xlsx list.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report changes, keep none.")] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Print the run's id and exit.")] = False,
    local: Local = False,
    json: Json = False,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="When it is due.")] = None,
    after: Duration = None,
    dedupe_key: Annotated[str | None, typer.Option(help="Start only once with this key.")] = None,
    context: Carried = None,
    retries: Annotated[int | None, typer.Option(help="Further attempts after an error.")] = None,
    timeout: Duration = None,
    concurrency: Annotated[int | None, typer.Option(help="Transactions at a time.")] = None,
    commit_every: Annotated[int | None, typer.Option(help="Most items in a transaction.")] = None,
    interval: Duration = None,
    in_order: Annotated[bool, typer.Option("--in-order", help="One item at a time.")] = False,
    keep_results: Annotated[
        bool, typer.Option("--keep-results", help="Store what each call returns.")
    ] = False,
    undoable: Annotated[bool, typer.Option("--undoable", help="Keep the old values.")] = False,
    max_failures: Annotated[int | None, typer.Option(help="Stop past this many.")] = None,
    max_iterations: Annotated[int | None, typer.Option(help="A chain's cap.")] = None,
    dates: Annotated[str | None, typer.Option(help="day-first or month-first.")] = None,
    decimal: Annotated[str | None, typer.Option(help="The file's decimal mark.")] = None,
    encoding: Annotated[str | None, typer.Option(help="The file's encoding.")] = None,
    delimiter: Annotated[str | None, typer.Option(help="The file's delimiter.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The workbook's sheet.")] = None,
) -> None:
    """Start a task, and show its progress until it ends. Its arguments go as name=value."""
    app = chosen.app
    if schedule:
        stray = (value for name, value in invocation.params.items() if name not in _WITH_SCHEDULE)
        if any(value not in (None, (), []) and value is not False for value in stray):
            raise InvalidInput("A schedule names its own task, arguments and options. Give none.")
        works_here = not detach and is_embedded(app, local)
        _end(
            finish(app, starting.start_now(app, person(), schedule), works_here, detach, json),
            detach,
        )
    if not task:
        raise InvalidInput("Name a task, or give --schedule. `corral tasks` lists the tasks.")
    found = app.get_task(task)
    spelling = _given(
        dates=dates, decimal=decimal, encoding=encoding, delimiter=delimiter, sheet=sheet
    )
    if spelling and not over:
        raise InvalidInput(f"--{next(iter(spelling))} describes a file. Name it with --over.")
    texts = _given(after=after, timeout=timeout, interval=interval)
    durations: dict[str, Any] = {name: duration_of(texts[name], f"--{name}") for name in texts}
    found = found.using(
        **durations,
        **_given(
            over=over and File(over, **spelling),
            at=at and time_of(at, "--at"),
            dry_run=dry_run or None,
            in_order=in_order or None,
            keep_results=keep_results or None,
            undoable=undoable or None,
            context=carried(context),
            dedupe_key=dedupe_key,
            retries=retries,
            concurrency=concurrency,
            commit_every=commit_every,
            max_failures=max_failures,
            max_iterations=max_iterations,
        ),
    )
    values = found.definition.signature.parse(_pairs(arguments or []))
    works_here = not detach and is_embedded(app, local)
    started = starting.start(app, person(), found, values, f"with {over.name}" if over else "")
    _end(finish(app, started, works_here, detach, json), detach)


def _end(info: RunInfo, detach: bool = False) -> NoReturn:
    raise typer.Exit(int(not detach and info.status is not Status.COMPLETE))


def finish(app: App, run: Run[Any], works_here: bool, detach: bool, json: bool) -> RunInfo:
    """What follows a start: the run's id, or else its progress and its report."""
    info = run.info()
    if not detach:
        warn(f"Run {run.id} of {info.task}")
        return _watch(app, run, works_here, json)
    tell(json, details.document(app, info), run.id)
    reports.warn_without_worker(info)
    return info


def watch(
    run: RunId,
    local: Annotated[
        bool, typer.Option("--local", help="Run the embedded server and workers meanwhile.")
    ] = False,
    json: Json = False,
) -> None:
    """Show a run's progress until it ends."""
    _end(_watch(chosen.app, run_named(run), local, json))


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def carried(given: list[str] | None) -> dict[str, Any] | None:
    """The values of --context."""
    return {name: Codec(Any, name).parse(v) for name, v in _pairs(given or []).items()} or None


def _pairs(arguments: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for each in arguments:
        name, equals, value = each.partition("=")
        if not equals or name in pairs:
            raise InvalidInput(
                f"Give each value once, as name=value, not {each!r}. A file goes after --over."
            )
        pairs[name] = value
    return pairs


def is_embedded(app: App, local: bool) -> bool:
    """Also makes sure of Temporal, before anything is stored."""
    from corral.runtime.connect import configured  # most commands are spared Temporal's import

    if not local and (server := configured()):
        asyncio.run(server.connect())
        return False
    return (local or app.binding.unprepared.is_local) and bool(embedded.binary())


@contextlib.contextmanager
def own_workers(app: App, spec: str) -> Iterator[Callable[[], bool]]:
    """Runs the embedded server and workers. Gives what `progress.follow` needs to tend them."""
    with serving.workers(app, Orders(spec, local=True, log_level="CRITICAL")) as (supervisor, ui):
        warn(f"Temporal's UI: {ui}")
        warn("Until this ends, its workers also do any other work that is due.")

        def tend() -> bool:
            supervisor.tend()
            return supervisor.ready

        yield tend


def _watch(app: App, run: Run[Any], works_here: bool, json: bool) -> RunInfo:
    alone = contextlib.nullcontext(lambda: True)
    try:
        with own_workers(app, chosen.spec or "") if works_here else alone as tend:
            info = progress.follow(run, tend)
            while works_here and _has_busy_offspring(app, run.id, tend()):
                time.sleep(0.1)
    except KeyboardInterrupt:
        how = "go on with it" if works_here else "watch it again"
        warn(
            f"\nRun {run.id} is intact. To {how}: corral watch {run.id}{' --local' * works_here}\n"
            f"To end it: corral cancel {run.id}"
        )
        raise typer.Exit(1) from None
    reports.report(app, info, json)
    return info


def _has_busy_offspring(app: App, run_id: str, workers_are_up: bool) -> bool:
    """Whether the run's `on_finish`, or what its handlers started, could make progress now."""
    now = app.now()
    live = reading.Filter([Status.PENDING, Status.CALCULATING], due_before=now, ancestor=run_id)
    with app.reading() as (db, connection):
        found = reading.listed(db, connection, live, now, 50, None)
    return any(not workers_are_up or info.waiting_for in (None, "its turn") for _, info in found)
