"""The question that `corral run` asks before it runs a file for a second time."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from corral.api.app import App
from corral.api.tasks import Task
from corral.model.errors import WrongState
from corral.ops import repeats
from corral.sources import originals
from corral.sources.files import File
from corral.starter.common import warn

Again = Annotated[bool, typer.Option("--again", help="Run a file that was run before.")]


def check(app: App, task: Task[..., Any], again: bool) -> None:
    """A dry run only warns. A real one needs `again`, or a person's answer at a terminal."""
    file = task.options.get("over")
    if not isinstance(file, File) or not (path := Path(str(file.path))).is_file():
        return
    try:
        with path.open("rb") as stream:
            digest = originals.digest_of(stream)
    except OSError:  # The start says why the file can't be read.
        return
    repeat = repeats.of_start(app, task, digest, file.sheet)
    is_dry = task.options.get("dry_run")
    if not repeat or (not is_dry and repeats.is_deduplicated(app, task)):
        return
    warn(str(repeat))
    if repeat.run.failed:
        warn(f"For its failed rows alone: corral failures {repeat.run.id} --csv failed.csv")
    if not (again or is_dry or (sys.stdin.isatty() and _agrees())):
        raise WrongState("Nothing was started. To run all the file's rows again, give --again.")


def _agrees() -> bool:
    try:
        return typer.confirm("Run all its rows again?", err=True)
    except typer.Abort:
        return False
