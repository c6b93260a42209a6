"""What a handler's session needs of the ORM beyond its public names."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection
from sqlalchemy.orm import Session

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncSession


class NoticesLookups(Session):
    reached = False
    """Whether the handler did something that may touch another item's objects, even without SQL."""

    def _identity_lookup(self, *args: Any, **kwargs: Any) -> Any:
        self.reached = True
        return super()._identity_lookup(*args, **kwargs)

    def _merge(self, *args: Any, **kwargs: Any) -> Any:
        self.reached = True
        return super()._merge(*args, **kwargs)


class _NoListeners(tuple[()]):
    def __call__(self, *_: object) -> None:
        pass


class _Without:
    def __init__(self, hooks: Any, event: str) -> None:
        self._hooks = hooks
        setattr(self, event, _NoListeners())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hooks, name)


@contextlib.contextmanager
def muted(session: Session, event: str) -> Iterator[None]:
    hooks = session.dispatch
    vars(session)["dispatch"] = _Without(hooks, event)
    try:
        yield
    finally:
        vars(session)["dispatch"] = hooks


def async_view(session: Session, connection: Connection, kind: Any) -> AsyncSession:
    """An `AsyncSession`, of the class `kind`, around a plain session on a plain connection."""
    from sqlalchemy.ext.asyncio import AsyncEngine  # Most apps never import it.

    def existing(**_: object) -> Any:
        return session

    view: AsyncSession = kind(sync_session_class=existing)
    # `await session.connection()` wraps the Engine too, and the constructor refuses a plain driver.
    engine: Any = connection.engine
    if not hasattr(engine, "corral_async_view"):
        engine.corral_async_view = wrapper = AsyncEngine.__new__(AsyncEngine)
        wrapper.sync_engine = wrapper._assign_proxied(engine)
    return view
