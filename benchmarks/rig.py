"""One system's database, servers, workers and driver, which stay up from round to round."""

import json
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGSTOP
from typing import Any

import psutil

from benchmarks.load import Figures, Load
from benchmarks.plan import Entrant
from benchmarks.servers import environment_for
from tests.servers import Postgres


class Rig:
    def __init__(self, log: Path, timeout: float) -> None:
        self.log = log
        self._timeout = timeout
        self._stack = ExitStack()
        self._started: list[subprocess.Popen[bytes]] = []  # the driver, then the workers
        self._servers: list[psutil.Process] = []

    def open(self, entrant: Entrant, postgres: Postgres, checkout: Path) -> None:
        enter = self._stack.enter_context
        folder = Path(enter(tempfile.TemporaryDirectory(prefix="corral-benchmark-")))
        environment = enter(environment_for(entrant, postgres, folder, checkout))
        if pid := environment.get("BENCHMARK_TEMPORAL_PID"):
            self._servers.append(psutil.Process(int(pid)))
        log = enter(self.log.open("w"))
        common = {"cwd": folder, "env": environment, "stderr": log}
        command = [sys.executable, "-m", "benchmarks.driver", entrant.module]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self._started.append(subprocess.Popen(command, **pipes, **common))
        for command in self._reply():
            self._started.append(subprocess.Popen(command, stdout=log, **common))

    def close(self) -> None:
        self._signal(SIGKILL)
        for process in self._started:
            process.wait()
        self._started, self._servers = [], []
        self._stack.close()

    def freeze(self) -> None:
        """Stop every process, so that its polling costs the system being measured nothing."""
        self._signal(SIGSTOP)

    def thaw(self) -> None:
        self._signal(SIGCONT)

    def settle(self, *, percent: float = 50, window: float = 0.1, limit: float = 3) -> None:
        """Wait, up to `limit` seconds, until the system uses less than this share of a core."""
        deadline = time.monotonic() + limit
        processes = _families(self._started) + self._servers
        while time.monotonic() < deadline:
            before = _cpu_seconds(processes)
            time.sleep(window)
            if 100 * (_cpu_seconds(processes) - before) / window < percent:
                return

    def warm_up(self, load: Load) -> None:
        self._ask(load, timed=False)

    def measure(self, load: Load) -> Figures:
        """The driver's figures, with the processor time and the memory of the processes."""
        groups = {"workers": _families(self._started[1:]), "temporal": self._servers}
        before = {name: _cpu_seconds(group) for name, group in groups.items()}
        began = time.monotonic()
        figures = {"items": load.items, **self._ask(load, timed=True)}
        passed = time.monotonic() - began
        for name, group in groups.items():
            used = _cpu_seconds(group) - before[name]
            figures |= {f"{name}_cpu_seconds": used, f"{name}_percent": 100 * used / passed}
        if "seconds" in figures:
            figures["rate"] = load.items / figures["seconds"]
        return figures | {"peak_mb": max(map(_peak_megabytes, _families(self._started)))}

    def _ask(self, load: Load, *, timed: bool) -> Any:
        request = json.dumps({"load": asdict(load), "timed": timed})
        self._started[0].stdin.write(f"{request}\n".encode())
        return self._reply()

    def _reply(self) -> Any:
        replies = self._started[0].stdout
        deadline = time.monotonic() + self._timeout
        while not select.select([replies], [], [], 1)[0]:
            if any(process.poll() is not None for process in self._started):
                raise RuntimeError("a process has exited")
            if time.monotonic() > deadline:
                raise RuntimeError(f"the work took over {self._timeout:g} s")
        if not (line := replies.readline()):
            raise RuntimeError("the driver has exited")
        return json.loads(line)

    def _signal(self, number: int) -> None:
        for process in _families(self._started) + self._servers:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)


def _families(started: Iterable[subprocess.Popen[bytes]]) -> list[psutil.Process]:
    """Those of the processes that still run, and all that they have started."""
    found = []
    for each in started:
        if each.poll() is None:
            process = psutil.Process(each.pid)
            found += [process, *process.children(recursive=True)]
    return found


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def _peak_megabytes(process: psutil.Process) -> float:
    """The most resident memory since the process began; off Linux, what it holds now."""
    if not psutil.LINUX:
        return process.memory_info().rss / 1e6
    status = Path(f"/proc/{process.pid}/status").read_text()
    peak = status.partition("VmHWM:")[2].split()
    return int(peak[0]) * 1024 / 1e6 if peak else 0
