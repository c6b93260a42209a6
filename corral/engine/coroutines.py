"""Runs an async handler on the process's loop, while its slot's thread makes the blocking calls.

So plain and async handlers share one guarded connection, one transaction and one receipt.
"""

from __future__ import annotations

import asyncio
import contextvars
import queue
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from sqlalchemy.util import await_only
from sqlalchemy.util.concurrency import in_greenlet

from corral.db.link import Link
from corral.engine.activity import Watch
from corral.model.errors import InvalidInput

_Request = tuple[Callable[[], Any], "Future[Any]"]

_AT_ONCE = (
    "The handler used ctx.session from two tasks at once. It has one connection, so await one "
    "query at a time. Other awaits, such as HTTP calls, may be gathered."
)
_GAVE_UP = (
    "The handler cancelled a query, which ends its transaction, and then went on. "
    "To limit a query and go on, set a statement_timeout inside begin_nested()."
)


def run(loop: asyncio.AbstractEventLoop, watch: Watch, coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Gives what `coroutine` returns. The watchdog can cancel it meanwhile."""
    call = _Call(loop, watch.link)
    watch.link.hand_over, watch.cancel = call.hand_over, call.cancel
    try:
        return call.serve(coroutine)
    finally:
        watch.link.hand_over = watch.cancel = None


class _Call:
    def __init__(self, loop: asyncio.AbstractEventLoop, link: Link) -> None:
        self._loop, self._link = loop, link
        self._interrupter: threading.Thread | None = None
        self._requests: queue.SimpleQueue[_Request | None] = queue.SimpleQueue()
        self._task: asyncio.Task[None] | None = None
        self._loops_thread: int | None = None
        self._is_busy = self._overlapped = False
        self._context = contextvars.copy_context()
        self._value: Any = None
        self._error: BaseException | None = None

    def serve(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        self._loop.call_soon_threadsafe(self._start, coroutine)
        while request := self._requests.get():
            work, answer = request
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(work())
                except BaseException as error:
                    answer.set_exception(error)
        if self._interrupter:
            self._interrupter.join()
            self._link.trouble = None  # The handler lost the connection itself, and so fails.
            raise self._error or InvalidInput(_GAVE_UP)
        for variable, value in self._context.items():  # The flush's listeners may read them.
            variable.set(value)
        if self._overlapped or self._is_busy:
            raise InvalidInput(_AT_ONCE)
        if self._error:
            raise self._error
        return self._value

    def cancel(self) -> None:
        self._loop.call_soon_threadsafe(lambda: self._task and self._task.cancel())

    def _start(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        async def whole() -> None:
            try:
                self._value = await coroutine
            except BaseException as error:  # Even SystemExit must not end the shared loop.
                self._error = error

        self._loops_thread = threading.get_ident()
        self._task = self._loop.create_task(whole(), context=self._context)
        self._task.add_done_callback(lambda _: self._requests.put(None))

    def hand_over(self, work: Callable[[], Any]) -> Any:
        if threading.get_ident() != self._loops_thread:
            return work()
        if not in_greenlet():
            raise InvalidInput(
                "An async handler used the database without `await`. For an attribute that is "
                "not loaded, use selectinload or awaitable_attrs. For a start, await start_async."
            )
        if self._is_busy:
            self._overlapped = True
            raise InvalidInput(_AT_ONCE)
        answer: Future[Any] = Future()
        self._is_busy = True
        self._requests.put((work, answer))
        try:
            return await_only(asyncio.wrap_future(answer))
        except asyncio.CancelledError:
            if not (answer.cancel() or answer.done() or self._link.dead or self._interrupter):
                # The handler has given up on a query, which would otherwise run to its end.
                self._interrupter = threading.Thread(target=self._link.interrupt, name="corral")
                self._interrupter.start()
            raise
        finally:
            self._is_busy = False
