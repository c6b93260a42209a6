"""What one worker process serves on its metrics port."""

from __future__ import annotations

import contextlib
import functools
import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException

from temporalio.runtime import LoggingConfig, PrometheusConfig, Runtime, TelemetryConfig

from corral.engine.worker import WorkerState
from corral.model.errors import Unavailable
from corral.processes import port
from corral.processes.metrics import Metrics, family
from corral.processes.port import Answer, verdict
from corral.processes.vitals import Vitals

_LOOPBACK = "127.0.0.1"
_PORT_TRIES = 5


def runtime(metrics: PrometheusConfig | None = None) -> Runtime:
    logging = LoggingConfig("temporalio_sdk_core=ERROR")
    return Runtime(telemetry=TelemetryConfig(logging=logging, metrics=metrics))


class Monitor:
    def __init__(self, address: str, ports: Sequence[int]) -> None:
        """`ports` are those of all the processes of its command."""
        self._address, self._ports = address, ports
        self._host, _ = port.split(address)
        self._metrics: Metrics | None = None
        self._sdk_port: int | None = None
        self.vitals = Vitals()

    def serving(self) -> contextlib.AbstractContextManager[None]:
        pages = {
            "/metrics": self._scrape,
            "/healthz": lambda: verdict(self.vitals.faults()),
            "/readyz": lambda: verdict(self.vitals.obstacles()),
            "/healthz?all": lambda: self._of_all("/healthz"),
            "/readyz?all": lambda: self._of_all("/readyz"),
        }
        return port.serving(self._address, pages)

    def measure(self, worker: WorkerState) -> Runtime:
        """Has the worker count its calls, and gives a runtime of Temporal's that counts too.

        The SDK's server takes no further pages, so it gets a port of its own on loopback. It can't
        say which it was given, so a free one is chosen for it, which another may take first.
        """
        self._metrics, cause = Metrics(worker), ""
        for _ in range(_PORT_TRIES):
            with socket.create_server((_LOOPBACK, 0)) as free:
                number = free.getsockname()[1]
            try:
                made = runtime(PrometheusConfig(f"{_LOOPBACK}:{number}"))
            except (ValueError, RuntimeError) as error:
                cause = str(error)
            else:
                self._sdk_port = number
                return made
        raise Unavailable(f"Temporal's metrics can't be served on loopback: {cause}")

    def _scrape(self) -> Answer:
        is_ready = int(not self.vitals.obstacles())
        text = family("corral_ready", "gauge", "1 while /readyz answers ok", [("", {}, is_ready)])
        text += self._metrics.text() if self._metrics else ""
        if self._sdk_port:
            with contextlib.suppress(OSError, HTTPException):  # Corral's own are still of use.
                status, sdks = port.fetch(_LOOPBACK, self._sdk_port, "/metrics")
                text += sdks if status == 200 else ""
        return 200, text

    def _of_all(self, path: str) -> Answer:
        """A container has one probe of each kind, however many processes it runs."""
        with ThreadPoolExecutor(len(self._ports)) as threads:
            found = threads.map(functools.partial(self._ask, path), self._ports)
            said = zip(self._ports, found, strict=True)
            return verdict([f"Port {number}: {why}" for number, its in said for why in its])

    def _ask(self, path: str, number: int) -> list[str]:
        try:
            status, text = port.fetch(self._host, number, path)
        except ConnectionError:  # The supervisor replaces a dead process, which needs no restart.
            return ["Its process is not running."] if path == "/readyz" else []
        except (OSError, HTTPException):
            return ["Its process does not answer."]
        return [] if status == 200 else text.splitlines()
