"""The `AsyncSession` that an async handler gets. It notices a call that was never awaited."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import Any

from corral.db.database import Database
from corral.db.internals.sessions import async_view
from corral.engine.session import HandlerSession
from corral.model.errors import InvalidInput

_DONE_ANYWAY = ("commit", "flush", "close", "aclose")


def _is_unstarted(call: Coroutine[Any, Any, Any]) -> bool:
    return inspect.getcoroutinestate(call) == inspect.CORO_CREATED


def _noting(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(session: Any, *args: Any, **kwargs: Any) -> Any:
        made = method(session, *args, **kwargs)
        session.corral_calls = [*filter(_is_unstarted, session.corral_calls), made]
        return made

    return call


@functools.cache
def _kind(base: type | None) -> type:
    from sqlalchemy.ext.asyncio import AsyncSession  # Most apps never import it.

    base = base or AsyncSession
    methods = {
        name: _noting(method)
        for name, method in inspect.getmembers(base, inspect.iscoroutinefunction)
        if inspect.isfunction(method) and name[0] != "_" and name not in _DONE_ANYWAY
    }
    return type(base.__name__, (base,), {**methods, "corral_calls": ()})


def around(db: Database, session: HandlerSession) -> Any:
    """An async session of the app's class, on `session`."""
    assert session.link is not None
    apps_class = db.async_sessions.class_ if db.async_sessions else None
    return async_view(session, session.link.lend(), _kind(apps_class))


def check_awaited(session: Any) -> None:
    calls, session.corral_calls = session.corral_calls, ()
    if forgotten := list(filter(_is_unstarted, calls)):
        for each in forgotten:
            each.close()
        raise InvalidInput(
            f"ctx.session.{forgotten[0].__name__}(...) was not awaited, so it did nothing. "
            "Write `await` before it."
        )
