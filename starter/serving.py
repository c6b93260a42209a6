"""`worker`, `dev` and `ui`, and the workers that other commands bring up."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Annotated

import typer

from corral.api.app import App
from corral.model import limits
from corral.model.checks import one_of
from corral.model.contract import DASHBOARD_VARIABLE
from corral.model.errors import InvalidInput, Unavailable
from corral.model.options import DEFAULT_GROUP
from corral.processes import logs
from corral.processes import port as metrics_port
from corral.processes.loading import source_stamps
from corral.processes.supervisor import Orders, Supervisor
from corral.starter.common import Local, chosen, say, warn
from corral.store import identities
from corral.tasks import groups

Processes = Annotated[
    int | None,
    typer.Option(min=1, max=256, help="Default: the CPU count on PostgreSQL, 1 on SQLite."),
]
Slots = Annotated[int, typer.Option(min=2, max=1000, help="Handlers at a time in each process.")]
Port = Annotated[
    int | None,
    typer.Option(min=0, max=65535, help="The dashboard's. Default: 8377, or any if that is taken."),
]
LogLevel = Annotated[str, typer.Option(help="debug, info, warning or error.")]


@contextlib.contextmanager
def workers(
    app: App, orders: Orders, processes: int | None = None
) -> Iterator[tuple[Supervisor, str | None]]:
    """Runs workers, and the embedded server if they need it. Returns the address of the UI too."""
    db = app.binding.db
    logs.set_up(orders.log_level, db.scrub)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = processes or (1 if db.one_writer else cores or 1)
    # The workers start first, to import while Temporal comes up, and stop before it does.
    with contextlib.ExitStack() as outer, Supervisor(orders, count) as supervisor:
        from corral.runtime.connect import located  # Temporal is slow to import.

        yield supervisor, outer.enter_context(located(app.binding.db, orders.local)).list_page


def worker(
    processes: Processes = None,
    slots: Slots = limits.SLOTS,
    group: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Run the tasks with this worker_group. Repeat it for several. Default: "
            f"`{DEFAULT_GROUP}`, which is the tasks that name none.",
        ),
    ] = None,
    local: Local = False,
    metrics: Annotated[
        str | None,
        typer.Option(
            metavar="[HOST:]PORT",
            help="Serve /metrics, /healthz and /readyz, on one port for each process from PORT up.",
        ),
    ] = None,
    log_level: LogLevel = "info",
) -> None:
    """Run workers. Ctrl-C or SIGTERM stops them once the calls under way have committed."""
    if metrics:
        host, _, port = metrics.rpartition(":")
        if not port.isdecimal():
            raise InvalidInput(f"--metrics must be a port, or HOST:PORT, not {metrics!r}.")
        metrics = f"{host or '127.0.0.1'}:{port}"
        with metrics_port.while_starting(metrics):
            _ = chosen.app.binding.db
    served = group or [DEFAULT_GROUP]
    orders = Orders(chosen.spec or "", local, slots, _level(log_level), metrics, groups=served)
    groups.check(chosen.app.registry, served)
    _serve(orders, processes)


def dev(
    processes: Processes = None,
    slots: Slots = limits.SLOTS,
    port: Port = None,
    log_level: LogLevel = "info",
) -> None:
    """Run the embedded Temporal server, workers and the dashboard. They follow code changes."""
    orders, _ = Orders(chosen.spec or "", True, slots, _level(log_level)), chosen.app
    if missing := _lacks_web():
        warn(missing)
        return _serve(orders, processes, on_change=lambda: None)
    from corral.starter.ui_process import Process  # an extra
    from corral.web import alone

    db = chosen.app.binding.db
    token = alone.lasting_token(db.folder(identities.current(db)))  # Open pages outlive a restart.
    with contextlib.closing(Process(orders.app, port, token)) as dashboard:
        warn(f"Dashboard: {dashboard.address}")
        os.environ.setdefault(DASHBOARD_VARIABLE, dashboard.address.partition("?")[0])
        _serve(orders, processes, on_change=dashboard.renew)


def ui(port: Port = None) -> None:
    """Serve the dashboard on loopback. The address that it prints holds its token."""
    if missing := _lacks_web():
        raise Unavailable(missing)
    from corral.web import alone  # an extra

    app, token = chosen.app, alone.new_token()
    logs.set_up("WARNING", app.binding.db.scrub)
    with alone.listen(port) as listener, contextlib.suppress(KeyboardInterrupt):
        say(alone.address(listener, token))
        alone.server(app, token, listener).run([listener])


def _lacks_web() -> str | None:
    if all(map(find_spec, ("starlette", "jinja2", "python_multipart", "uvicorn"))):
        return None
    return "The dashboard needs Corral's extra `web`: pip install 'corral[web]'"


def _level(given: str) -> str:
    one_of(given.lower(), "--log-level", "debug", "info", "warning", "error")
    return given.upper()


def _serve(
    orders: Orders,
    processes: int | None,
    on_change: Callable[[], None] | None = None,
) -> None:
    app = chosen.app
    stamps = source_stamps() if on_change else {}
    with (
        contextlib.suppress(KeyboardInterrupt),
        workers(app, orders, processes) as (supervisor, ui),
    ):
        while not supervisor.ready:
            supervisor.tend()
            time.sleep(0.05)
        warn(f"Workers are ready on {app.binding.db}." + (f" Temporal's UI: {ui}" if ui else ""))
        if orders.groups and (others := groups.declared(app.registry) - set(orders.groups)):
            warn(f"They leave these groups to other workers: {', '.join(sorted(others))}.")
        try:
            while True:
                supervisor.tend()
                if on_change and stamps != (stamps := source_stamps()):
                    supervisor.renew()
                    on_change()
                    warn("The code has changed, so the workers restart.")
                time.sleep(0.3)
        except KeyboardInterrupt:
            warn("Stopping once the calls under way have committed. Ctrl-C again rolls them back.")
