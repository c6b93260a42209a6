"""`run` and `watch`."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from corral.api.app import App
from corral.api.run import Run
from corral.model.errors import InvalidInput
from corral.model.info import RunInfo, Status
from corral.model.options import IN_USING
from corral.model.waits import WaitKind
from corral.ops import details, starting
from corral.processes.supervisor import Orders
from corral.runtime import embedded
from corral.sources.files import File, advice
from corral.starter import approvals, common, flags, progress, repeats, reports, serving
from corral.starter.common import Json, RunId, chosen, person, run_named, task_names, tell, warn
from corral.store import searches

_DURATION = "Such as 90s, 10m or 2h."
_HELP = {
    "at": "When it is due.",
    "after": _DURATION,
    "dedupe_key": "Start only once with this key.",
    "context": "A carried value. Repeatable.",
    "priority": "high, normal or low.",
    "retries": "Further attempts after an error.",
    "timeout": _DURATION,
    "concurrency": "Transactions at a time.",
    "commit_every": "Most items in a transaction.",
    "batch": "Most items in a call.",
    "interval": _DURATION,
    "in_order": "One item at a time.",
    "keep_results": "Store what each call returns.",
    "undoable": "Keep the old values.",
    "max_failures": "Stop past this many.",
    "max_iterations": "A chain's cap.",
}
"""Shorter words for `--help`. A new option needs none: it follows, with its own description."""
_OPTIONS = [name for name in _HELP | IN_USING if name not in ("session", "over", "dry_run")]


def _file_format(
    dates: Annotated[str | None, typer.Option(help="day-first or month-first.")] = None,
    decimal: Annotated[str | None, typer.Option(help="The file's decimal mark.")] = None,
    encoding: Annotated[str | None, typer.Option(help="The file's encoding.")] = None,
    delimiter: Annotated[str | None, typer.Option(help="The file's delimiter.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The workbook's sheet.")] = None,
) -> dict[str, Any]:
    given = dict(locals())
    return {name: value for name, value in given.items() if value is not None}


@dataclass
class Following:
    """The flags that say what follows a start."""

    detach: Annotated[bool, typer.Option("--detach", help="Print the run's id and exit.")] = False
    local: common.Local = False
    json: Json = False

    def choose_workers(self) -> None:
        """Decides whether this command runs its own. Raises if Temporal can't be used."""
        self.works_here = not self.detach and _is_embedded(chosen.app, self.local)

    def follow(self, run: Run[Any]) -> RunInfo:
        """Prints the run's id, or else its progress and its report."""
        info = run.info()
        if self.detach:
            tell(self.json, details.document(chosen.app, info), run.id)
            reports.warn_without_worker(info)
            if info.wait and info.wait.kind is WaitKind.APPROVAL:
                approvals.say_where(run.id)
            return info
        warn(f"Run {run.id} of {info.task}")
        return _watch(chosen.app, run, self.works_here, self.json, is_own=True)

    def end(self, info: RunInfo) -> NoReturn:
        raise typer.Exit(int(not self.detach and info.status is not Status.COMPLETE))


@flags.grouped(then=Following, given=flags.of_options(_OPTIONS, _HELP), file_format=_file_format)
def run(
    task: Annotated[str | None, typer.Argument(autocompletion=task_names)] = None,
    arguments: Annotated[list[str] | None, typer.Argument(metavar="NAME=VALUE")] = None,
    schedule: Annotated[str | None, typer.Option(help="Start this schedule's run now.")] = None,
    over: Annotated[Path | None, typer.Option(help="A CSV, TSV, JSON Lines or xlsx list.")] = None,
    again: repeats.Again = False,
    dry_run: common.DryRun = False,
    tenant: common.ForTenant = None,
    *,
    then: Following,
    given: dict[str, Any],
    file_format: dict[str, Any],
) -> None:
    """Start a task, and show its progress until it ends. Its arguments go as name=value."""
    app = chosen.app
    if schedule:
        if task is not None or over or dry_run or given or file_format:
            raise InvalidInput("A schedule names its own task, arguments and options. Give none.")
        chosen.confine(tenant)
        then.choose_workers()
        started = starting.start_now(app, person(), schedule)
        then.end(then.follow(started))
    if not task:
        raise InvalidInput("Name a task, or give --schedule. `corral tasks` lists the tasks.")
    found = app.get_task(task)
    if over:
        given["over"] = File(over, **file_format)
    elif file_format:
        raise InvalidInput(f"--{next(iter(file_format))} describes a file. Name it with --over.")
    if dry_run:
        given["dry_run"] = True
    if context := chosen.carried(given.get("context"), tenant):
        given["context"] = context
    found = found.using(**given)
    values = found.definition.signature.parse(flags.pairs(arguments or []))
    then.choose_workers()
    repeats.check(app, found, again)
    with advice.worded(advice.as_flag):
        started = starting.start(app, person(), found, values, f"with {over.name}" if over else "")
    then.end(then.follow(started))


def watch(
    run: RunId,
    local: Annotated[
        bool, typer.Option("--local", help="Run the embedded server and workers meanwhile.")
    ] = False,
    json: Json = False,
) -> None:
    """Show a run's progress until it ends."""
    Following().end(_watch(chosen.app, run_named(run), local, json))


def _is_embedded(app: App, local: bool) -> bool:
    from corral.runtime.connect import configured  # Temporal is slow to import.

    if not local and (server := configured()):
        asyncio.run(server.connect())
        return False
    return (local or app.binding.unprepared.is_local) and bool(embedded.binary())


@contextlib.contextmanager
def own_workers(app: App, spec: str) -> Iterator[Callable[[], bool]]:
    """Runs the embedded server and workers. Returns what `progress.follow` needs to tend them."""
    with serving.workers(app, Orders(spec, local=True, log_level="CRITICAL")) as (supervisor, ui):
        warn(f"Temporal's UI: {ui}")
        warn("Until this ends, its workers also do any other work that is due.")

        def tend() -> bool:
            supervisor.tend()
            return supervisor.ready

        yield tend


def _watch(app: App, run: Run[Any], works_here: bool, json: bool, is_own: bool = False) -> RunInfo:
    alone = contextlib.nullcontext(lambda: True)
    try:
        with own_workers(app, chosen.spec or "") if works_here else alone as tend:
            approvals.introduce(app, run.id, tend, json, is_own)
            info = progress.follow(run, tend)
            while works_here and _has_busy_descendants(app, run.id, tend()):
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


def _has_busy_descendants(app: App, run_id: str, workers_are_up: bool) -> bool:
    """Whether the run's `on_finish`, or what its handlers started, could make progress now."""
    now = app.now()
    live = searches.Search([Status.PENDING, Status.CALCULATING], due_before=now, ancestor=run_id)
    found = app.read(searches.listed, live, now, 50)
    return any(not workers_are_up or info.waiting_for in (None, "its turn") for info in found)
