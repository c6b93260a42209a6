"""What the commands share: the app, options of the same meaning, and safe output."""

import contextlib
import functools
import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer
from pydantic_core import to_jsonable_python

from corral.api.app import App
from corral.model.text import printable
from corral.ops.words import span as span
from corral.processes.loading import load


class Chosen:
    spec: str | None = None

    @functools.cached_property
    def app(self) -> App:
        """With a database that is there: a relative path in the wrong folder must not make one."""
        self.bare_app.binding.unprepared.check_exists()
        return self.bare_app

    @functools.cached_property
    def bare_app(self) -> App:
        with contextlib.redirect_stdout(sys.stderr):  # what the app prints must not spoil --json
            return load(self.spec)


chosen = Chosen()


def task_names(context: typer.Context, incomplete: str) -> list[str]:
    """For shell completion."""
    with contextlib.suppress(Exception):
        app = load(context.find_root().params.get("app") or os.environ.get("CORRAL_APP"))
        return [task.name for task in app.registry if task.name.startswith(incomplete)]
    return []


AppOption = Annotated[
    str | None, typer.Option(envvar="CORRAL_APP", metavar="FILE.py|MODULE:NAME", help="The app.")
]
Json = Annotated[bool, typer.Option("--json", help="Report as JSON.")]
Local = Annotated[bool, typer.Option("--local", help="Use the embedded Temporal server.")]
RunId = Annotated[str, typer.Argument(metavar="RUN")]
TaskFilter = Annotated[
    str | None, typer.Option(help="Runs of this task.", autocompletion=task_names)
]
StatusFilter = Annotated[list[str] | None, typer.Option(help="Runs in this status. Repeatable.")]
QueueFilter = Annotated[str | None, typer.Option(help="Jobs of this queue.")]
KeyFilter = Annotated[str | None, typer.Option(help="Jobs with this key.")]
DueAfter = Annotated[str | None, typer.Option(metavar="TIME", help="Runs due at or after it.")]
DueBefore = Annotated[str | None, typer.Option(metavar="TIME", help="Runs due before it.")]


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def say_json(value: Any) -> None:
    print(json.dumps(to_jsonable_python(value, inf_nan_mode="strings"), indent=2), flush=True)


def tell(as_json: bool, value: Any, text: str) -> None:
    say_json(value) if as_json else say(text)


def say_table(rows: Iterable[Sequence[str]]) -> None:
    """The last column is not padded, so it may be long."""
    cells = [[" ".join(printable(cell).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(map(str.ljust, row, widths)).rstrip())
