"""What the commands share: the app, options of the same meaning, and safe output."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import typer
from pydantic_core import to_jsonable_python

from corral.api.app import App
from corral.db.sqlite.database import SQLite
from corral.model.errors import InvalidInput
from corral.model.text import printable, shorten
from corral.model.times import moment, seconds
from corral.processes.loading import load
from corral.store.reading import Filter

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?([smhdw]?)")


class Chosen:
    spec: str | None = None

    @functools.cached_property
    def app(self) -> App:
        """With a database that is there: a relative path in the wrong folder must not make one."""
        db = self.bare_app.binding.unprepared
        if isinstance(db, SQLite) and not db.path.exists():
            raise InvalidInput(
                f"There is no database at {db.path}. Run this in the folder that has it, "
                "or make it with `corral migrate`."
            )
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


def filter_of(
    task: str | None,
    status: list[str] | None,
    queue: str | None,
    key: str | None,
    due_after: str | None,
    due_before: str | None,
) -> Filter:
    after = time_of(due_after, "--due-after") if due_after else None
    before = time_of(due_before, "--due-before") if due_before else None
    which = chosen.app.filter(status, task, key, after, before)
    which.queue = queue and printable(queue)
    return which


def duration_of(text: str, name: str) -> float:
    if not (found := _DURATION.fullmatch(text.strip())):
        raise InvalidInput(f"{name} must be a duration such as 90s, 10m, 2h or 30d, not {text!r}.")
    return seconds(float(found[1]) * _UNITS[found[2] or "s"], name)


def time_of(text: str, name: str) -> datetime:
    if text == "now":
        return datetime.now(UTC)
    if text.startswith(("+", "-")):
        return datetime.now(UTC) + timedelta(
            seconds=float(f"{text[0]}1") * duration_of(text[1:], name)
        )
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        raise InvalidInput(
            f"{name} must be a time such as 2027-01-31T09:00Z, now, +2h or -1d, not {text!r}."
        ) from None
    return moment(parsed, name)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def say_json(value: Any) -> None:
    print(json.dumps(to_jsonable_python(value, inf_nan_mode="strings"), indent=2), flush=True)


def say_table(rows: Iterable[Sequence[str]]) -> None:
    """The last column is not padded, so it may be long."""
    cells = [[" ".join(printable(cell).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(map(str.ljust, row, widths)).rstrip())


def brief(value: object) -> str:
    return shorten(json.dumps(value, ensure_ascii=False), 200)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def when(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}Z" if time else ""


def span(length: float) -> str:
    for limit, unit, name in ((100, 1, "s"), (6000, 60, "min"), (172800, 3600, "h")):
        if length < limit:
            return f"{length / unit:.1f} {name}"
    return f"{length / 86400:.1f} days"
