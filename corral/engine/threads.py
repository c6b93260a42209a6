"""Runs blocking work from async code, and gives each blocking method its `_async` version."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import inspect
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy.util import greenlet_spawn

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")

_given_up: contextvars.ContextVar[threading.Event] = contextvars.ContextVar("corral_given_up")
awaited: contextvars.ContextVar[bool] = contextvars.ContextVar("corral_awaited", default=False)


def async_version(
    method: Callable[Concatenate[S, P], R],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, R]]:
    @functools.wraps(method)
    async def call(self: S, /, *args: P.args, **kwargs: P.kwargs) -> R:
        work = functools.partial(method, self, *args, **kwargs)
        # A task has its session among its options, and its keywords are the handler's own.
        session = getattr(self, "options", kwargs).get("session")
        if not is_async(session):
            return await in_thread(work)
        token = awaited.set(True)
        try:
            return await greenlet_spawn(work)
        finally:
            awaited.reset(token)

    call.__name__ += "_async"
    return call


def is_async(session: object) -> bool:
    return inspect.iscoroutinefunction(getattr(session, "commit", None))


async def in_thread(work: Callable[[], R]) -> R:
    """Runs `work` in a thread of its own, which holds up neither other calls nor the exit."""
    future: Future[R] = Future()
    future.set_running_or_notify_cancel()
    given_up = threading.Event()

    def run() -> None:
        _given_up.set(given_up)
        try:
            future.set_result(work())
        except BaseException as error:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    try:
        return await asyncio.wrap_future(future)
    finally:
        given_up.set()


def nap(seconds: float) -> None:
    """Sleeps, but ends the work of an `_async` method whose caller has gone."""
    if _given_up.get(threading.Event()).wait(seconds):
        raise asyncio.CancelledError
