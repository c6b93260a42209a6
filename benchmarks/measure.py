"""Measures one system on one scenario, and prints a line of JSON for each run.

This is a process of its own, so that it imports one system only and its memory is the starter's.
"""

import importlib
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from benchmarks import table
from benchmarks.scenarios import OPERATIONS, Load

IDLE_SECONDS = 8

Figures = dict[str, Any]


class Trial:
    """A system with its workers."""

    def __init__(self, name: str) -> None:
        self.system = importlib.import_module(f"benchmarks.with_{name}")
        self.workers: list[subprocess.Popen[bytes]] = []
        self.next_id = 1

    @contextmanager
    def working(self) -> Iterator[None]:
        self.system.install()
        try:
            for command in self.system.WORKERS:
                self.workers.append(subprocess.Popen(command, stdout=sys.stderr))
            yield
        finally:
            processes = self.processes()
            for worker in self.workers:
                worker.terminate()
            for process in psutil.wait_procs(processes, timeout=2)[1]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def processes(self) -> list[psutil.Process]:
        """The workers and all that they have started."""
        return psutil.Process().children(recursive=True)

    def warm_up(self, load: Load) -> None:
        if load.kind == "latency":
            self.system.latency_ms(3)
            return
        # Twice, because the first round may be over before the second worker is up.
        items = 4_000 if load.kind in (*OPERATIONS, "file") else 20
        for _ in range(2):
            self.run(load.resized(min(items, load.items)))

    def run(self, load: Load) -> Figures:
        """Time the load from its first enqueue to its last commit."""
        # New ids, so that no key is still known to the system from the run before.
        load = replace(load, first_id=self.next_id)
        self.next_id = load.ids.stop
        table.fill(load)
        deadline = time.monotonic() + 120 + load.items * (0.1 if load.items <= 10_000 else 0.001)

        def keep_waiting() -> None:
            if any(worker.poll() is not None for worker in self.workers):
                raise RuntimeError("a worker has exited")
            if time.monotonic() > deadline:
                raise TimeoutError("the work did not finish")

        began = time.perf_counter()
        finish = self.system.start(load)
        enqueued = time.perf_counter()
        ended = table.wait_for_last_commit(load, keep_waiting)
        if finish:
            finish()
        if self.workers:
            time.sleep(0.1)  # lets a job that was delivered twice show
        table.check(load)
        return {
            "items": load.items,
            "seconds": ended - began,
            "enqueue_seconds": enqueued - began,
            "starter_mb": peak_megabytes(psutil.Process()),
            "workers_mb": [peak_megabytes(process) for process in self.processes()],
        }

    def idle(self, seconds: float) -> Figures:
        """The share of one core that all the workers use together, and the server's."""
        groups = {
            "percent": self.processes(),
            "temporal_percent": [psutil.Process(int(os.environ["BENCHMARK_TEMPORAL_PID"]))],
        }
        before = {name: cpu_seconds(group) for name, group in groups.items()}
        time.sleep(seconds)
        return {
            name: 100 * (cpu_seconds(group) - before[name]) / seconds
            for name, group in groups.items()
        }


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def peak_megabytes(process: psutil.Process) -> float:
    """The most resident memory since the process began; off Linux, what it holds now."""
    if not psutil.LINUX:
        return process.memory_info().rss / 1e6
    status = Path(f"/proc/{process.pid}/status").read_text()
    peak = status.partition("VmHWM:")[2].split()
    return int(peak[0]) * 1024 / 1e6 if peak else 0


def measure(trial: Trial, load: Load, repeats: int, *, history: bool) -> Iterator[Figures]:
    if load.kind == "idle":
        trial.run(load)
        for _ in range(60):  # the last chains are still on their way to sleep
            if trial.idle(1)["percent"] < 10:
                break
    else:
        trial.warm_up(load)
    for _ in range(repeats):
        if load.kind == "idle":
            yield {"items": load.items, **trial.idle(IDLE_SECONDS)}
        elif load.kind == "latency":
            yield {"items": load.items, "milliseconds": trial.system.latency_ms(load.items)}
        else:
            yield trial.run(load) | (trial.system.largest_history() if history else {})


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    order = json.loads(sys.argv[1])
    results, sys.stdout = sys.stdout, sys.stderr  # what a system prints goes to the log
    trial = Trial(order["system"])
    with trial.working():
        load = Load(**order["load"])
        for figures in measure(trial, load, order["repeats"], history=order["history"]):
            print(json.dumps(figures), file=results, flush=True)


if __name__ == "__main__":
    main()
