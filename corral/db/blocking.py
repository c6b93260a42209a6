"""Makes an async driver's connection usable from any thread, as a blocking one is.

All such connections of a process live on one event loop, which runs none of the app's handlers.
"""

from __future__ import annotations

import asyncio
import functools
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from sqlalchemy.util import greenlet_spawn

R = TypeVar("R")

_starting = threading.Lock()


def background_loop(name: str) -> asyncio.AbstractEventLoop:
    """This process's event loop of that name, which runs in a thread of its own."""
    with _starting:
        return _loop(name, os.getpid())


@functools.cache
def _loop(name: str, pid: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=f"corral {name}", daemon=True).start()
    return loop


def on_driver_loop(work: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    """Calls `work`, which may use SQLAlchemy's adapter of an async driver, and waits for it."""
    adapted = greenlet_spawn(work, *args, **kwargs)
    return asyncio.run_coroutine_threadsafe(adapted, background_loop("drivers")).result()


def directly(work: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    return work(*args, **kwargs)
