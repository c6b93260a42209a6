"""The driver's connection and cursors, as SQLAlchemy and the app's code see them.

Only the driver's methods that are listed here are passed on, since others could end the
transaction.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from corral.db import sql_text
from corral.db.state import Ended, TransactionState
from corral.model.errors import InvalidInput

_TRANSACTION_OPTIONS = ("autocommit", "isolation_level", "read_only", "readonly", "deferrable")
_READ_FREELY = frozenset(
    {
        *_TRANSACTION_OPTIONS,
        *("closed", "broken", "info", "encoding", "status", "notices", "server_version"),
        *("in_transaction", "total_changes", "get_backend_pid", "get_dsn_parameters"),
        *("get_parameter_status", "get_transaction_status", "transaction", "pipeline"),
        *("lobject", "blobopen", "getlimit", "iterdump", "serialize"),
        "_connection",  # SQLAlchemy asks an async driver's own connection whether it is closed.
    }
)
_CHANGE_THE_CONNECTION = frozenset(
    {
        *("adapters", "add_notice_handler", "add_notify_handler", "set_client_encoding"),
        *("create_function", "create_aggregate", "create_window_function", "create_collation"),
    }
)
_RUN_SQL = ("copy", "callproc", "stream")


def refusal(what: str) -> InvalidInput:
    return InvalidInput(
        f"A handler can't run {what}: Corral ends its transaction. "
        "Use ctx.session.begin_nested() for a part that may be rolled back."
    )


class GuardedConnection:
    __slots__ = ("_for_app", "_generation", "_link")
    _link: TransactionState
    _for_app: bool
    _generation: int

    def __init__(self, link: TransactionState, *, for_app: bool) -> None:
        for name, value in (("link", link), ("for_app", for_app), ("generation", link.generation)):
            object.__setattr__(self, f"_{name}", value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Listeners often ask `isinstance` which driver they have been given."""
        return type(self._link.raw)

    def _admit(self) -> TransactionState:
        link = self._link
        if not link.open or (self._for_app and link.generation != self._generation):
            raise Ended("The handler's transaction has ended.")
        return link

    def cursor(self, *args: Any, **kwargs: Any) -> GuardedCursor:
        return GuardedCursor(self, self._admit().cursor(*args, **kwargs))

    def execute(self, *args: Any, **kwargs: Any) -> GuardedCursor:
        return self.cursor().execute(*args, **kwargs)

    def executemany(self, *args: Any, **kwargs: Any) -> GuardedCursor:
        return self.cursor().executemany(*args, **kwargs)

    def commit(self) -> None:
        link = self._link
        if not link.open or (self._for_app and link.generation != self._generation):
            return
        if link.committing:
            link.commit_now()
        elif link.guarded and link.error is not None:
            raise link.error
        elif link.guarded and not (link.shared or link.setting_up):
            link.set_savepoint()

    def rollback(self) -> None:
        link = self._link
        is_current = self._for_app and link.generation == self._generation
        if not (is_current and link.guarded and link.open) or link.committing or link.dead:
            return
        if link.shared:
            link.entangled = True
        elif not (link.beginning.is_unused or link.setting_up) and link.in_transaction():
            link.return_to_savepoint()
            link.error = None

    def close(self) -> None:
        pass

    def invalidate(self) -> None:
        self._link.used_up = True

    def __getattr__(self, name: str) -> Any:
        link = self._link
        if name[0] != "_" and not hasattr(link.raw, name) and hasattr(link.native, name):
            raise InvalidInput(
                f"A handler can't use the async driver's own {name}, which would go round Corral's "
                "guard of the transaction. Send SQL through ctx.session. For many rows, use "
                "`await ctx.session.execute(insert(table), rows)`."
            )
        found = getattr(link.raw, name)
        if name in _CHANGE_THE_CONNECTION:
            link.used_up |= not link.setting_up
        elif link.setting_up and name.startswith(
            ("set_isolation", "set_session", "set_autocommit")
        ):
            return lambda *_, **__: None
        elif name not in _READ_FREELY:
            raise refusal(f"the driver's {name}")
        elif callable(found) and not name.startswith("get_"):
            link.beginning.use()
            link.prepare_for("?", ())
            link.note("?")
        return found

    def __setattr__(self, name: str, value: object) -> None:
        if name not in _TRANSACTION_OPTIONS:
            self._link.used_up = True
            setattr(self._link.raw, name, value)
        elif not self._link.setting_up:
            raise InvalidInput(
                f"A handler can't set {name} on its connection, since its transaction has begun. "
                "Give the task the option isolation= instead."
            )


class GuardedCursor:
    __slots__ = ("_raw", "connection")
    connection: GuardedConnection
    _raw: Any

    def __init__(self, connection: GuardedConnection, raw: Any) -> None:
        object.__setattr__(self, "connection", connection)
        object.__setattr__(self, "_raw", raw)

    def execute(self, sql: Any, *args: Any, **options: Any) -> GuardedCursor:
        link = self._run(sql, args, options, many=False)
        if link.error and isinstance(sql, str) and sql_text.savepoint(sql)[0] == "ROLLBACK":
            link.error = None
        return self

    def executemany(self, sql: Any, *args: Any, **options: Any) -> GuardedCursor:
        self._run(sql, args, options, many=True)
        return self

    def _run(self, sql: Any, args: Any, options: Any, *, many: bool) -> TransactionState:
        link, is_apps = self._in_transaction(), self.connection._for_app
        link.prepare_for(sql, args, repeatable=is_apps and not (many or options))
        if is_apps:
            link.note(sql if isinstance(sql, str) else "?")
            link.call(link.execute, self._raw, sql, args, options, many=many)
        else:
            method = self._raw.executemany if many else self._raw.execute
            link.before_own(sql)
            link.call(link.through, method, sql, *args, **options)
        return link

    def _in_transaction(self) -> TransactionState:
        link = self.connection._admit()
        link.beginning.use()
        if not (link.dead or link.in_transaction()):
            raise link.error or Ended("The handler's transaction has ended.")
        return link

    def executescript(self, script: str) -> None:
        raise refusal("executescript, which commits")

    def fetchone(self) -> Any:
        return self.connection._link.fetch(self._raw, "fetchone")

    def fetchmany(self, *size: int) -> Any:
        return self.connection._link.fetch(self._raw, "fetchmany", *size)

    def fetchall(self) -> Any:
        return self.connection._link.fetch(self._raw, "fetchall")

    def close(self) -> None:
        if not self.connection._link.dead:
            self.connection._link.call_here(self._raw.close)

    async def _async_soft_close(self) -> None:
        """An `AsyncSession` calls this on a cursor whose rows it has read."""

    def __iter__(self) -> Iterator[Any]:
        return iter(self.fetchone, None)

    def __enter__(self) -> GuardedCursor:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._raw, name)
        if not name.startswith(_RUN_SQL):
            return found

        def run(*args: Any, **kwargs: Any) -> Any:
            link = self._in_transaction()
            for each in (*args, *kwargs.values()):  # One of them is the SQL, or names a table.
                if isinstance(each, str | bytes) or hasattr(each, "as_string"):
                    link.prepare_for(each, ())
            link.note("?")
            return found(*args, **kwargs)

        return run

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._raw, name, value)
