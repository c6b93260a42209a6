"""Puts SQLAlchemy's `Connection` on a driver's connection that Corral has opened itself."""

from __future__ import annotations

import collections
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from sqlalchemy import Connection, Engine, NullPool
from sqlalchemy.pool import ConnectionPoolEntry, PoolProxiedConnection, PoolResetState
from sqlalchemy.pool.base import _ConnectionRecord

from corral.db.blocking import directly, on_driver_loop
from corral.model.errors import InvalidInput

_SQLALCHEMYS_OWN = ("create_engine.", "only_once.", "DefaultDialect.")


class Checkout(PoolProxiedConnection):
    """What a `Connection` expects from a pool. Closing it does nothing."""

    driver_connection: Any = None

    def __init__(self, guarded: Any, info: dict[Any, Any]) -> None:
        self.dbapi_connection = self.driver_connection = self._guarded = guarded
        self._info = info
        self._connection_record = SimpleNamespace(
            finalize_callback=collections.deque(),
            dbapi_connection=guarded,
            driver_connection=guarded,
            info=info,
            record_info=info,
            starttime=0.0,
        )

    @property
    def info(self) -> dict[Any, Any]:
        return self._info

    record_info = info

    @property
    def is_valid(self) -> bool:
        return self.dbapi_connection is not None

    def invalidate(self, e: BaseException | None = None, soft: bool = False) -> None:
        if not soft:
            self._guarded.invalidate()
            self.dbapi_connection = None

    def close(self) -> None:
        pass

    @property
    def is_detached(self) -> bool:
        return False

    def detach(self) -> None:
        """Code that detaches a connection means to change it, so it is not used again."""
        self._guarded.invalidate()

    def _close_special(self, transaction_reset: bool = False) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._guarded, name)


def _module(listener: object) -> str:
    return getattr(listener, "__module__", None) or ""


def _refuse() -> Any:
    raise InvalidInput("A handler has one connection, and can't open another through its session.")


class Engines:
    """Stand-ins for the app's Engine. They share its dialect, and never use its pool."""

    def __init__(self, app: Engine) -> None:
        self._app = app
        self.through = on_driver_loop if app.dialect.is_async else directly
        self._own, self._like_app = (
            Engine(NullPool(_refuse), app.dialect, app.url, echo=echo, hide_parameters=True)
            for echo in (None, app.echo)
        )

    def connect(self) -> ConnectionPoolEntry:
        """A new connection, made as the app's pool makes one, of which that pool knows nothing."""
        return self.through(_ConnectionRecord, self._app.pool)

    def own(self, guarded: Any) -> Connection:
        """A connection for Corral's own SQL, on which none of the app's listeners fire."""
        checkout = Checkout(guarded, {})
        return Connection(self._own, checkout, _has_events=False, _allow_revalidate=False)

    def like_app(self, checkout: Checkout) -> Connection:
        """A connection with the app's listeners and execution options, as they are now."""
        engine, app = self._like_app, self._app
        engine.dispatch, engine._has_events = app.dispatch, app._has_events
        engine._execution_options = app._execution_options
        return Connection(engine, checkout, _allow_revalidate=False)

    def fire_checkout(self, checkout: Checkout) -> None:
        for listener in self._checkout_listeners():
            listener(checkout.dbapi_connection, checkout._connection_record, checkout)

    @property
    def hears_checkout(self) -> bool:
        return bool(self._checkout_listeners())

    def _checkout_listeners(self) -> list[Callable[..., None]]:
        """Those of the app. Corral has one on every pool, which watches for other connections."""
        listeners = self._app.pool.dispatch.checkout
        return [each for each in listeners if not _module(each).startswith("corral.")]

    @property
    def hears_checkin(self) -> bool:
        return bool(self._app.pool.dispatch.checkin or self._app.pool.dispatch.reset)

    def fire_checkin(self, raw: Any, checkout: Checkout) -> None:
        state = PoolResetState(transaction_was_reset=True, terminate_only=False, asyncio_safe=True)
        self._app.pool.dispatch.reset(raw, checkout._connection_record, state)
        self._app.pool.dispatch.checkin(raw, checkout._connection_record)

    def connect_listeners(self) -> list[Callable[[Any, Any], None]]:
        """The app's own listeners for a new connection, without those that SQLAlchemy adds."""
        return [
            each
            for each in self._app.pool.dispatch.connect
            if not getattr(each, "__qualname__", "").startswith(_SQLALCHEMYS_OWN)
        ]

    @property
    def has_own_creator(self) -> bool:
        """Whether the app's own code makes connections, and so may have set anything on them."""
        creator = getattr(self._app.pool._creator, "__qualname__", "")
        return not creator.startswith("create_engine.") or bool(
            self._app.dialect.dispatch.do_connect
        )

    @property
    def isolation(self) -> str:
        """The level at which the app's own transactions run, in lower case."""
        dialect: Any = self._app.dialect
        given = self._app.get_execution_options().get("isolation_level")
        level = given or getattr(dialect, "default_isolation_level", None) or ""
        return level.lower().replace("_", " ")


def sqlite3_connection(driver_connection: Any) -> Any:
    """The standard library's connection, which aiosqlite wraps."""
    return getattr(driver_connection, "_conn", driver_connection)
