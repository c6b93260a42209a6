"""Follows a run on standard error: a bar on a terminal, and plain lines elsewhere."""

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Iterator

from corral.api.run import Run
from corral.model.errors import Unavailable
from corral.model.info import RunInfo
from corral.model.text import printable
from corral.ops.progress import Meter, Pace, counts, percent, reported, waiting
from corral.starter.common import warn
from corral.store import runs

_LINE_SECONDS = 5


def follow(run: Run[object], tend: Callable[[], bool]) -> RunInfo:
    """Returns when the run is final. `tend` is false while this command's workers come up."""
    app = run._app
    pace_of = functools.partial(Pace.of, app, app.read(runs.get, run.id))
    meter, began, away = Meter(), time.monotonic(), False
    with (_bar if sys.stderr.isatty() else _lines)() as show:
        while True:
            try:
                info, away = run.info(), False
            except Unavailable as error:
                if not away:
                    warn(f"{error} Still watching.")
                away = True
            else:
                if info.status.final:
                    return info
                why = waiting(info)
                if not tend() and why.startswith("a worker"):
                    why = "the workers to start"
                show(info, why, _describe(info, why, pace_of(info, meter.rate(info))))
            time.sleep(min(0.05 + (time.monotonic() - began) / 50, 0.5))


def _describe(info: RunInfo, why: str, pace: Pace) -> str:
    is_counted = info.traits.counted_in_reports or not info.progress
    parts = [counts(info) * is_counted, reported(info), str(pace), f"waiting for {why}" * bool(why)]
    return f"{info.status}: {', '.join(filter(None, parts))}"


_Show = Callable[[RunInfo, str, str], None]


@contextlib.contextmanager
def _lines() -> Iterator[_Show]:
    state: object = None
    said, said_at = "", 0.0

    def show(info: RunInfo, why: str, text: str) -> None:
        nonlocal state, said, said_at
        due = text != said and time.monotonic() - said_at > _LINE_SECONDS
        now = info.status, why, info.progress is None
        if why != "its turn" and (now != state or due):
            state, said, said_at = now, text, time.monotonic()
            warn(f"{info.task} {text}")

    yield show


@contextlib.contextmanager
def _bar() -> Iterator[_Show]:
    from rich import console, progress  # slow to import, and only for terminals

    columns = (
        progress.TextColumn("{task.fields[name]}", markup=False),
        progress.BarColumn(bar_width=20),
        progress.TextColumn("{task.description}", markup=False),
    )
    terminal = console.Console(stderr=True)
    with progress.Progress(
        *columns, console=terminal, transient=True, redirect_stdout=False
    ) as bar:
        row = bar.add_task("", total=None, name="")

        def show(info: RunInfo, why: str, text: str) -> None:
            part = None if info.traits.has_items else percent(info)
            done, total = (info.iterations, info.total) if part is None else (part, 100)
            bar.update(
                row, name=info.task, description=printable(text), total=total, completed=done
            )

        yield show
