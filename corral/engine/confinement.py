"""Keeps flow code and dry runs from using connections whose work Corral could not take back."""

from __future__ import annotations

import contextvars
import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sqlalchemy import Pool, event

from corral.tasks.scope import in_dry_run, refuse_other_connections


@functools.cache
def guard_pools() -> None:
    event.listen(Pool, "checkout", refuse_other_connections)


def begin_dry_run() -> None:
    """Marks the present context, and every thread that its code starts or hands work to."""
    guard_pools()
    _follow_into_threads()
    in_dry_run.set(True)


def _marked(work: Callable[..., Any]) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        token = in_dry_run.set(True)
        try:
            return work(*args, **kwargs)
        finally:
            in_dry_run.reset(token)

    return run


@functools.cache
def _follow_into_threads() -> None:
    """Python gives a new thread no context, so the two ways to use one are wrapped."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_marked(thread: Any) -> None:
        if in_dry_run.get() and not thread.name.startswith("corral"):
            thread.run = _marked(thread.run)
        start(thread)

    def submit_marked(pool: Any, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if not in_dry_run.get():
            return submit(pool, work, *args, **kwargs)
        # The pool's threads outlive the dry run, so only the work is marked.
        return contextvars.Context().run(submit, pool, _marked(work), *args, **kwargs)

    threading.Thread.start = start_marked  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submit_marked  # type: ignore[method-assign]
