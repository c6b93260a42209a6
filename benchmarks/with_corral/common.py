"""What Corral's apps share."""

import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlalchemy.orm import Session

import corral
from benchmarks import table
from benchmarks.load import Figures, Load
from benchmarks.timing import percentile
from benchmarks.work import engine
from corral import Run

# SQLite has one writer, and there Corral's default is one process.
PROCESSES = 2 if table.POSTGRES else 1

# Workers import this too, so no process can be measured on the wrong checkout's code.
if Path(corral.__file__).parent.parent != Path(os.environ["BENCHMARK_CHECKOUT"]):
    raise RuntimeError(f"Corral was imported from {corral.__file__}, which is another checkout.")


def workers(module: str) -> list[list[str]]:
    return [[*_command(module), "worker", "--processes", str(PROCESSES)]]


def installer(module: str) -> Callable[[], None]:
    def install() -> None:
        table.create()
        subprocess.run([*_command(module), "migrate"], stdout=sys.stderr, check=True)

    return install


def _command(module: str) -> list[str]:
    return [sys.executable, "-m", "corral", "--app", module]


def start_many(task: Any, arguments: Iterable[dict[str, Any]], **options: Any) -> list[Run]:
    """Start all in one transaction, and one by one on a baseline that has no batch start."""
    if hasattr(task, "start_many"):
        return task.using(**options).start_many(arguments)
    with Session(engine) as session, session.begin():
        return [task.using(session=session, **options).start(**each) for each in arguments]


def latencies(clock: Any, load: Load) -> Figures:
    """The time from the call to commit until a handler that gives `time.time()` begins."""
    return waits(trickle(clock, ({"number": number} for number in load.ids)))


def trickle(task: Any, arguments: Iterable[dict[str, Any]]) -> list[tuple[Run, float]]:
    """Start one run after another. Gives each with the time of its call to commit."""
    started = []
    for each in arguments:
        with Session(engine) as session:
            run = task.using(session=session).start(**each)
            started.append((run, time.time()))
            session.commit()
        time.sleep(random.uniform(0.1, 0.25))  # out of step with any poll
    return started


def waits(started: list[tuple[Run, float]]) -> Figures:
    found = [1000 * (run.result() - committing) for run, committing in started]
    percents = {"median_ms": 50, "p95_ms": 95, "longest_ms": 100}
    return {name: percentile(found, percent) for name, percent in percents.items()}


def try_out(task: Any, load: Load) -> None:
    """A small run as a warm-up. An undoable one is undone, to show that it kept the old values."""
    load = replace(load.resized(min(load.items, 4_000)), writers=0)
    table.fill(load)
    run = task.start()
    run.result()
    table.check(load)
    if load.undoable:
        run.undo().result()
        table.check(load, undone=True)
    table.empty()
