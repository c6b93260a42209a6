"""Times one load, from its first enqueue to its last commit."""

import math
import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from benchmarks import table
from benchmarks.load import Figures, Load
from benchmarks.work import engine

# Enqueues the work, and may give a function that waits for the system's own bookkeeping.
Start = Callable[[Load], Callable[[], object] | None]

TOUCH = text("UPDATE accounts SET touches = touches + 1 WHERE id = :id")


def timed(load: Load, start: Start, *, blocks: bool = False) -> Figures:
    """If `start` `blocks` until all is done, its return ends the time, and no table is watched."""
    table.fill(load)
    with writing(load.ids, load.writers) as writes:
        began = time.perf_counter()
        finish = start(load)
        enqueued = time.perf_counter()
        ended = enqueued if blocks else table.wait_for_last_commit(load)
    if finish:
        finish()
    if not blocks:
        time.sleep(0.1)  # lets a job that was delivered twice show
    waits = [milliseconds for milliseconds in writes if milliseconds is not None]
    table.check(load, writes=len(waits))
    table.empty()
    figures = {"seconds": ended - began, "enqueue_seconds": enqueued - began}
    if load.writers:
        figures |= {"writes": len(writes), "failed_writes": len(writes) - len(waits)}
        figures |= {"write_p999_ms": percentile(waits, 99.9), "write_longest_ms": max(waits)}
    return figures


@contextmanager
def writing(ids: range, clients: int, pause: float = 0.005) -> Iterator[list[float | None]]:
    """Clients write random accounts. Gives each write's milliseconds, or None if it failed."""
    writes: list[float | None] = []
    ready, over = threading.Barrier(clients + 1), threading.Event()

    def write() -> None:
        with engine.connect() as connection:
            ready.wait()
            while True:
                began = time.perf_counter()
                try:
                    with connection.begin():
                        connection.execute(TOUCH, {"id": random.choice(ids)})
                    writes.append(1000 * (time.perf_counter() - began))
                except DBAPIError:
                    writes.append(None)
                if over.wait(pause):
                    return

    with ThreadPoolExecutor() as threads:
        writers = [threads.submit(write) for _ in range(clients)]
        try:
            ready.wait(30)
            yield writes
        finally:
            over.set()
    for writer in writers:
        writer.result()


def percentile(values: list[float], percent: float) -> float:
    """The least of the values that this share of them does not exceed."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]
