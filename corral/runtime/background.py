"""A worker in a thread of the caller's process."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from typing import Self

from temporalio.client import Client

from corral.db.database import Database
from corral.engine.threads import in_thread
from corral.engine.worker import log
from corral.runtime.connect import located
from corral.runtime.worker import Worker
from corral.tasks.registry import Registry


@contextlib.contextmanager
def working(worker: Worker, connect: Callable[[], Awaitable[Client]]) -> Iterator[None]:
    """Runs `worker` during the block, and drains it at the end."""
    ready: Future[Callable[[], object]] = Future()
    ended = threading.Event()

    async def main() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()

        def say_ready() -> None:
            ready.set_result(lambda: loop.call_soon_threadsafe(stop.set))

        try:
            await worker.run(await connect(), say_ready, stop)
        except BaseException as error:
            if ready.done():
                log.exception("The worker has stopped.")
            else:
                ready.set_exception(error)
        finally:
            ended.set()

    threading.Thread(target=lambda: asyncio.run(main()), name="corral", daemon=True).start()
    stop = ready.result()
    try:
        yield
    finally:
        with contextlib.suppress(RuntimeError):  # its loop has closed
            stop()
        ended.wait()


class BackgroundWorker:
    def __init__(self, registry: Registry, db: Callable[[], Database], *, local: bool) -> None:
        self._registry, self._db, self._local = registry, db, local
        self._loop: asyncio.AbstractEventLoop | None = None

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            server = stack.enter_context(located(self._db(), self._local))
            worker = Worker(self._registry, self._db(), server.ui)
            worker.state.callers_loop = self._loop
            stack.enter_context(working(worker, server.connect))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()  # Async handlers can then use the caller's clients.
        return await in_thread(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        await in_thread(self.__exit__)
