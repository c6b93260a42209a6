"""What differs between PostgreSQL's drivers. Each is kept in autocommit, and Corral sends BEGIN."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from corral.db.blocking import background_loop
from corral.db.internals import asyncpg
from corral.db.shortcuts.prepared import Call, Query


class Driver:
    """psycopg2, and psycopg's async connection, whose SQLAlchemy adapter behaves like it."""

    calls_in: str | None = None
    """The connection's encoding, if Corral may keep prepared statements of its own on it."""

    def __init__(self, raw: Any, native: Any, through: Callable[..., Any]) -> None:
        """`raw` is the connection that SQLAlchemy uses, and `native` the driver's own."""
        self.raw, self.native, self.through = raw, native, through
        self.keeps_statements = getattr(native, "prepare_threshold", None) is not None
        """Whether the driver keeps the app's statements prepared."""

    def use_autocommit(self) -> None:
        self.through(setattr, self.raw, "autocommit", True)

    def cursor(self, **options: Any) -> Any:
        return self.through(self.raw.cursor, **options)

    def send(self, statements: Sequence[str]) -> list[Any]:
        row: list[Any] = self.through(self._send, statements)
        return row

    def _send(self, statements: Sequence[str]) -> list[Any]:
        row: list[Any] = []
        for is_query, some in itertools.groupby(statements, lambda each: isinstance(each, Query)):
            if is_query:
                row = list(self._first_row(str(next(some))) or ())
            else:
                self._script(";".join(some))
        return row

    def _first_row(self, sql: str) -> Any:
        cursor = self.raw.cursor()
        cursor.execute(sql)
        return cursor.fetchone()

    def _script(self, sql: str) -> None:
        self.raw.cursor().execute(sql)

    def has_outdated_types(self, sql: str, error: BaseException) -> bool:
        """Whether the driver itself has refused `sql` for what it remembered of the schema."""
        return False

    def in_transaction(self) -> bool:
        return not self.closed and bool(self.native.info.transaction_status)

    @property
    def closed(self) -> bool:
        return bool(self.native.closed)

    @property
    def backend_pid(self) -> int:
        """The id that the connection was given as it opened. A pooler makes one up."""
        return int(self.native.info.backend_pid)

    @property
    def socket(self) -> int:
        return int(self.native.fileno())

    def cancel(self) -> None:
        """Asks the server to stop the running statement. That takes none of its connections."""
        self.native.cancel()

    def before_close(self) -> None:
        """Comes before SQLAlchemy closes the connection, whose socket may be shut already."""

    def stop_preparing(self) -> None:
        if hasattr(self.native, "prepare_threshold"):
            self.native.prepare_threshold = None
        self.keeps_statements = False


class Psycopg(Driver):
    def __init__(self, raw: Any, native: Any, through: Callable[..., Any]) -> None:
        from corral.db.internals import libpq  # It imports psycopg, which is an extra.

        super().__init__(raw, native, through)
        self._send_script, self._encoding = libpq.send, raw.info.encoding
        self.calls_in = self._encoding if libpq.has_pipelines(raw) else None

    def send(self, statements: Sequence[str], needed: int = -1) -> list[Any]:
        """If a statement fails after the first `needed` have succeeded, the row is empty."""
        script = statements if Call in map(type, statements) else ";".join(statements)
        return self._send_script(self.raw, script, self._encoding, needed)

    def in_transaction(self) -> bool:
        return self.raw.pgconn.transaction_status in (1, 2, 3)

    def cancel(self) -> None:
        self.raw.cancel_safe(timeout=2)


class Asyncpg(Driver):
    def __init__(self, raw: Any, native: Any, through: Callable[..., Any]) -> None:
        super().__init__(raw, native, through)
        self.keeps_statements = True

    def cursor(self, **options: Any) -> Any:
        return self.raw.cursor()

    def _first_row(self, sql: str) -> Any:
        async def fetch(native: Any) -> Any:  # Its values are in its text, so it is not kept.
            return await (await native.prepare(sql, name="")).fetchrow()

        return self._run(fetch)

    def _script(self, sql: str) -> None:
        self._run(lambda native: native.execute(sql))

    def _run(self, work: Callable[[Any], Any]) -> Any:
        try:
            return self.raw.run_async(work)
        except Exception as error:
            asyncpg.raise_as_adapter(self.raw, error)

    def has_outdated_types(self, sql: str, error: BaseException) -> bool:
        if "OutdatedSchemaCacheError" in repr(error.__cause__):
            return True
        if "for query argument" not in str(error):
            return False
        kept = asyncpg.kept_parameter_types(self.raw, sql)
        fresh = kept and self.through(self._run, lambda native: native.prepare(sql, name=""))
        return bool(kept and kept != fresh.get_parameters())

    def before_close(self) -> None:
        """asyncpg's own close fails on such a socket, and SQLAlchemy would log that."""
        with contextlib.suppress(Exception):
            self.through(self.native.terminate)

    def stop_preparing(self) -> None:
        asyncpg.keep_no_statements(self.raw, self.native)
        self.keeps_statements = False

    def in_transaction(self) -> bool:
        return not self.closed and bool(self.native.is_in_transaction())

    @property
    def closed(self) -> bool:
        return bool(self.native.is_closed())

    @property
    def backend_pid(self) -> int:
        return int(self.native.get_server_pid())

    @property
    def socket(self) -> int:
        return asyncpg.socket_of(self.native)

    def cancel(self) -> None:
        """asyncpg cancels the running statement as it closes."""
        closing = self.native.close(timeout=2)
        asyncio.run_coroutine_threadsafe(closing, background_loop("drivers")).result()


def sqlstate(error: BaseException) -> str:
    return str(getattr(error, "sqlstate", None) or getattr(error, "pgcode", None) or "")


def is_from_a_routine(error: BaseException) -> bool:
    """Whether it was raised inside a trigger or a function. asyncpg's own error is the cause."""
    return any(
        getattr(getattr(each, "diag", each), "context", None) for each in (error, error.__cause__)
    )
