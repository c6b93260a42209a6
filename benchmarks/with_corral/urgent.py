"""High jobs arrive one by one, while long calls have every ordinary slot and more of them wait."""

import os
import time
from collections import Counter
from pathlib import Path

from benchmarks.load import Figures, Load
from benchmarks.with_corral.common import PROCESSES, installer, latencies, workers
from corral import App, Context
from corral.model.limits import SLOTS

WORKERS = workers(__name__)
install = installer(__name__)
LONG_CALLS = 200
FILLING_SECONDS = 60
# A long call has a file here, named by its process. It lasts until the file is removed.
CALLS = Path(os.environ["BENCHMARK_FOLDER"]) / "calls"

app = App()
jobs = app.queue("jobs", key="number")


@app.action(priority="high")
def clock(ctx: Context, number: int) -> float:
    return time.time()


@jobs.task(priority="high")
def clock_in_line(ctx: Context, number: int) -> float:
    return time.time()


@app.action(timeout=3_600)
def export(ctx: Context, number: int) -> None:
    own = CALLS / f"{os.getpid()} {ctx.run_id}"
    try:
        own.touch()
    except FileNotFoundError:
        return  # The measurement is over.
    while own.exists():
        time.sleep(0.5)


@jobs.task(timeout=3_600)
def export_in_line(ctx: Context, number: int) -> None:
    export.fn(ctx, number)


TASKS = {"action": (clock, export), "queue": (clock_in_line, export_in_line)}


def calls_by_process() -> list[int]:
    return list(Counter(each.name.split()[0] for each in CALLS.iterdir()).values())


def warm_up(load: Load) -> None:
    latencies(TASKS[load.kind][0], load.resized(3))


def measure(load: Load) -> Figures:
    quick, long = TASKS[load.kind]
    CALLS.mkdir()
    runs = long.start_many({"number": -number} for number in range(1, LONG_CALLS + 1))
    deadline = time.monotonic() + FILLING_SECONDS
    while (found := calls_by_process()) != [SLOTS] * PROCESSES:
        if time.monotonic() > deadline:
            raise RuntimeError(f"The processes have {found} long calls, and not {SLOTS} each.")
        time.sleep(0.1)
    before = set(CALLS.iterdir())
    figures = latencies(quick, load)
    # A slot that had come free would have gone to a waiting call, which would have made a file.
    if set(CALLS.iterdir()) != before or any(run.info().finished_at for run in runs):
        raise RuntimeError("A long call began or ended among the high jobs.")
    CALLS.rename(CALLS.with_name(f"calls-{load.first_id}"))
    for run in runs:
        run.result()
    return figures
