"""Keeps a number of worker processes running, and replaces one that dies."""

from __future__ import annotations

import contextlib
import json
import logging
import select
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

from corral.model import timing
from corral.model.errors import Unavailable
from corral.model.limits import SLOTS

READY = b"ready"

log = logging.getLogger("corral")


@dataclass(frozen=True)
class Orders:
    app: str
    local: bool = False
    slots: int = SLOTS
    log_level: str = "INFO"
    metrics: str | None = None
    """A host and port. Each further process takes the next port."""
    metrics_ports: Sequence[int] = ()
    """The ports of all the processes. The supervisor fills it in."""
    groups: list[str] | None = None
    """The groups whose tasks the workers run. None means all."""


class _Child:
    def __init__(self, orders: Orders) -> None:
        self.orders, self.started_at, self.output = orders, time.monotonic(), b""
        self.retired = False
        # When this socket closes, the child knows that its supervisor has died.
        self.socket, theirs = socket.socketpair()
        with theirs:
            arguments = [json.dumps(asdict(orders)), str(theirs.fileno())]
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "corral.processes.process", *arguments],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,  # a handler's print must not spoil --json
            )

    def listen(self) -> None:
        with contextlib.suppress(OSError):
            if select.select([self.socket], [], [], 0)[0]:
                self.output += self.socket.recv(65536)


class Supervisor:
    def __init__(self, orders: Orders, processes: int) -> None:
        self._orders, self._processes = orders, processes
        self._children: list[_Child] = []
        self._last_error = ""
        self.ready = False
        """Every process has once been ready."""

    def __enter__(self) -> Self:
        for number in range(self._processes):
            orders = self._orders
            if orders.metrics:
                host, _, port = orders.metrics.rpartition(":")
                ports = list(range(int(port), int(port) + self._processes))
                orders = replace(orders, metrics=f"{host}:{ports[number]}", metrics_ports=ports)
            self._children.append(_Child(orders))
        return self

    def tend(self) -> None:
        """Replaces dead processes, so call it often. Raises if one fails at its first start."""
        for number, child in enumerate(self._children):
            status = child.process.poll()
            child.listen()
            if status is None or time.monotonic() - child.started_at < timing.RESPAWN:
                continue
            why = child.output.removeprefix(READY).decode(errors="replace")
            if not self.ready and not child.output.startswith(READY) and status > 0:
                raise Unavailable(why or f"A worker ended with status {status} as it started.")
            if not child.retired and (not why or why != self._last_error):
                log.warning(
                    "Worker %d ended (%s), and is replaced. %s", child.process.pid, status, why
                )
            self._last_error = why
            child.socket.close()
            self._children[number] = _Child(child.orders)
        self.ready = self.ready or all(child.output == READY for child in self._children)

    def renew(self) -> None:
        """Drains each process, for `tend` to replace it."""
        for child in self._children:
            child.retired = True
            child.process.terminate()

    def __exit__(self, *_: object) -> None:
        """Drains. Another Ctrl-C or SIGTERM kills, which loses nothing that has committed."""
        try:
            for child in self._children:
                child.process.terminate()
            for child in self._children:
                child.process.wait()
        finally:
            for child in self._children:
                child.process.kill()
                child.process.wait()
                child.socket.close()
