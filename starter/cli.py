"""`corral`. Its exit status is 0 for done, 1 for work that did not complete, 2 for a wrong call."""

import contextvars
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from corral.model.errors import CorralError
from corral.starter import (
    changing,
    diffs,
    failures,
    listing,
    reports,
    running,
    serving,
    steering,
    upkeep,
)
from corral.starter.common import AppOption, DatabaseOption, chosen, warn
from corral.starter.demo.tour import demo

cli = typer.Typer(
    help="Background changes to a SQL database that land exactly once.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _version(asked: bool) -> None:
    if asked:
        print(version("corral"))
        raise typer.Exit


@cli.callback()
def _options(
    context: typer.Context,
    app: AppOption = None,
    database: DatabaseOption = None,
    _: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True)] = False,
) -> None:
    needs_tasks = context.invoked_subcommand in ("run", "dev", "worker", "tasks", "schedules")
    chosen.choose(app, database, needs_tasks=needs_tasks)


for _command in (
    running.run,
    changing.modify,
    changing.delete,
    changing.copy,
    changing.undo,
    serving.dev,
    serving.worker,
    serving.ui,
    listing.tasks,
    listing.schedules,
    listing.list_,
    reports.show,
    running.watch,
    diffs.diff,
    failures.failures,
    failures.results,
    steering.pause,
    steering.resume,
    steering.cancel,
    steering.retry,
    steering.reschedule,
    steering.adjust,
    steering.send,
    upkeep.migrate,
    upkeep.prune,
    upkeep.doctor,
    demo,
):
    _summary = (_command.__doc__ or "").partition(". ")[0].rstrip(".")
    cli.command(_command.__name__.rstrip("_"), short_help=f"{_summary}.")(_command)


def main(arguments: Sequence[str] | None = None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        contextvars.copy_context().run(_run, sys.argv[1:] if arguments is None else arguments)
    except CorralError as error:
        warn(f"Error: {error}")
        sys.exit(2)


def _run(arguments: Sequence[str]) -> None:
    with chosen.stack:
        cli(_app_first(arguments), prog_name="corral")


def _app_first(arguments: Sequence[str]) -> list[str]:
    """Lets --app and --database stand after the command too."""
    first: list[str] = []
    rest, left = [], iter(arguments)
    for each in left:
        name, equals, _ = each.partition("=")
        if name in ("--app", "--database"):
            first += [each] if equals else [each, next(left, "")]
        else:
            rest.append(each)
    return first + rest
