"""One of a supervisor's worker processes."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import json
import os
import signal
import socket
import sys
import threading

from corral.model.errors import CorralError
from corral.processes import logs
from corral.processes.loading import load
from corral.processes.monitor import Monitor, runtime
from corral.processes.supervisor import READY, Orders
from corral.runtime.connect import Server, located
from corral.runtime.worker import Worker


async def _work(
    worker: Worker, server: Server, monitor: Monitor | None, supervisor: socket.socket
) -> None:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()

    def orphaned() -> None:
        loop.remove_reader(supervisor)
        stop.set()

    loop.add_signal_handler(signal.SIGTERM, stop.set)
    loop.add_reader(supervisor, orphaned)
    client = await server.connect(monitor.measure(worker.state) if monitor else runtime())

    def ready() -> None:
        if monitor:
            monitor.vitals.has_started = True
        supervisor.sendall(READY)

    watching = monitor and asyncio.ensure_future(monitor.vitals.watch(worker.state, client, stop))
    try:
        await worker.run(client, ready, stop)
    finally:
        if watching:
            watching.cancel()


def _part_signals_at_forks() -> None:
    """Lets SIGTERM end a child that a handler forks, and only that child.

    The child inherits the worker's signal handler and the loop's wake-up socket, so it would live
    on and the worker would drain. A signal can come before the child has run at all, so it is
    blocked from before the fork until the child has let go of both.
    """
    forking = threading.local()

    def block() -> None:
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

    def let_go() -> None:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        unblock()

    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=let_go)


def _run(orders: Orders, monitor: Monitor | None, supervisor: socket.socket) -> None:
    app = load(orders.app)
    logs.set_up(orders.log_level, app.binding.db.scrub)
    with located(app.binding.db, orders.local) as server:
        worker = Worker(app.registry, app.binding.db, server.ui, orders.slots, orders.groups)
        # A batch makes thousands of short-lived objects, which the default would scan again
        # and again, along with every imported module.
        gc.freeze()
        gc.set_threshold(50_000, 10, 10)
        asyncio.run(_work(worker, server, monitor, supervisor))


def main(orders: Orders, supervisor: socket.socket) -> int:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the supervisor
    _part_signals_at_forks()
    monitor = Monitor(orders.metrics, orders.metrics_ports) if orders.metrics else None
    try:
        with monitor.serving() if monitor else contextlib.nullcontext():
            _run(orders, monitor, supervisor)
    except CorralError as error:
        supervisor.sendall(str(error).encode())
        return 2
    return 0


if __name__ == "__main__":
    status = main(Orders(**json.loads(sys.argv[1])), socket.socket(fileno=int(sys.argv[2])))
    sys.stdout.flush()
    os._exit(status)  # an abandoned thread may never end
