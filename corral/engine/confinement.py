"""Keeps flow code and dry runs from using connections whose work Corral could not take back."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sqlalchemy import Pool, event

from corral.tasks.scope import dry_run, dry_runs_under_way, in_dry_run, refuse_other_connections

_mutex = threading.Lock()
_wrapping = contextlib.ExitStack()


@functools.cache
def guard_pools() -> None:
    event.listen(Pool, "checkout", refuse_other_connections)


@contextlib.contextmanager
def in_a_dry_run(mark: object) -> Iterator[None]:
    """Marks the present context, and each thread that its code starts or hands work to.

    The marks end with the outermost block for `mark`, since a pool's threads outlive it.
    """
    guard_pools()
    dry_run.set(mark)
    if mark in dry_runs_under_way:
        yield
        return
    with _mutex:
        if not dry_runs_under_way:
            _wrapping.enter_context(_following_into_threads())
        dry_runs_under_way.add(mark)
    try:
        yield
    finally:
        with _mutex:
            dry_runs_under_way.remove(mark)
            if not dry_runs_under_way:
                _wrapping.close()


def _marked(work: Callable[..., Any]) -> Callable[..., Any]:
    mark = dry_run.get()

    def run(*args: Any, **kwargs: Any) -> Any:
        token = dry_run.set(mark)
        try:
            return work(*args, **kwargs)
        finally:
            dry_run.reset(token)

    return run


@contextlib.contextmanager
def _following_into_threads() -> Iterator[None]:
    """Python does not tell a thread whose work it does, so the two ways to use one are wrapped."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_marked(thread: Any) -> None:
        if in_dry_run() and not thread.name.startswith("corral"):
            thread.run = _marked(thread.run)
        start(thread)

    def submit_marked(pool: Any, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if not in_dry_run():
            return submit(pool, work, *args, **kwargs)
        # The pool's threads also do the work of others, so only this work is marked.
        return contextvars.Context().run(submit, pool, _marked(work), *args, **kwargs)

    wrapped = [
        (threading.Thread, "start", start, start_marked),
        (ThreadPoolExecutor, "submit", submit, submit_marked),
    ]
    for owner, name, _, wrapper in wrapped:
        setattr(owner, name, wrapper)
    try:
        yield
    finally:
        for owner, name, method, wrapper in wrapped:
            if getattr(owner, name) is wrapper:  # Another library may have wrapped it since.
                setattr(owner, name, method)
