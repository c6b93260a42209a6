"""A link to PostgreSQL."""

from __future__ import annotations

import contextlib
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

from sqlalchemy import Update, func, select
from sqlalchemy.pool import ConnectionPoolEntry

from corral.db.guard import refusal
from corral.db.internals.engines import Engines
from corral.db.link import Link, NoRow
from corral.db.postgres import statement_text
from corral.db.postgres.drivers import Driver, Psycopg, Query, sqlstate
from corral.db.postgres.streaming import StreamingCursor
from corral.db.shortcuts.prepared import Prepared, must_find_a_row
from corral.db.shortcuts.set_based import SetBased

# A commit runs every cursor WITH HOLD to its end, and this one fails. So the server itself refuses
# any commit until Corral has closed it.
_GUARD = "corral: only Corral may commit"
BAR_COMMITS = f"DECLARE corral_guard CURSOR WITH HOLD FOR SELECT current_setting('{_GUARD}')"

# A table that was rewritten after a snapshot was taken looks empty in that snapshot. The catalog's
# row is then as the snapshot saw it, while the function gives the table's present file.
_REWRITTEN = "corral: a migration has rewritten "
_CHECK_TABLES = f"""
    SELECT CAST('{_REWRITTEN}' || relation::regclass AS int) FROM pg_catalog.pg_locks
    WHERE pid = pg_backend_pid() AND relation >= 16384 AND pg_relation_filenode(relation)
          <> coalesce((SELECT relfilenode FROM pg_catalog.pg_class WHERE oid = relation), 0)"""
# Reading the locks is dear. In a small catalog it is cheaper to see first that no row is outdated.
_IF_ANY_CHANGED = " AND EXISTS (SELECT FROM pg_catalog.pg_class WHERE oid >= 16384 AND xmax <> 0)"
_SMALL_CATALOG = 1500
_ABOUT = """SELECT pg_backend_pid(), to_json(quote_ident(current_user)), to_json(current_user),
                   (SELECT reltuples::int FROM pg_class WHERE oid = 'pg_class'::regclass),
                   json_build_array(pg_postmaster_start_time(), now())"""

# A constraint is set by its name, which those of several tables may share.
_BEGINNING = """
    SELECT to_json(quote_ident(current_user)),
           to_json(current_setting('idle_in_transaction_session_timeout')),
           (SELECT to_json(string_agg(name, ', ')) FROM (
                SELECT connamespace::regnamespace || '.' || quote_ident(conname) AS name
                FROM pg_catalog.pg_constraint
                WHERE condeferrable AND has_schema_privilege(connamespace, 'USAGE')
                  AND NOT pg_is_other_temp_schema(connamespace)
                GROUP BY 1 HAVING NOT bool_or(condeferred)) AS immediate)"""

_RESET = ("RESET ALL", "RESET ROLE", "DISCARD TEMP", "DISCARD SEQUENCES")
_UNLOCK = "SELECT pg_catalog.pg_advisory_unlock_all()"
_CONFLICTS = ("40001", "40P01")
_REMEMBERED_WRITES = 50
PROMPT_SECONDS = 10.0
OWN_ROLE = "corral role"


class PostgresLink(Link):
    def __init__(self, record: ConnectionPoolEntry, engines: Engines, kind: type[Driver]) -> None:
        super().__init__(record, engines)
        self.driver = kind(self.raw, record.driver_connection, self.through)
        self.through(self.raw.commit)  # whatever the app's listeners for a new connection began
        self.driver.use_autocommit()
        self._notice_a_dead_peer()
        self.pid, self._role, role, relations, times = self.send_promptly(Query(_ABOUT))
        self.own.info[OWN_ROLE] = role
        self._session = {"pid": self.pid, "server": times[0], "opened": times[1]}
        self.orphans: list[dict[str, Any]] = []
        """Where it leaves word of its session, if the connection is lost."""
        self._check_tables = _CHECK_TABLES + _IF_ANY_CHANGED * (relations < _SMALL_CATALOG)
        self.is_pooled = self.pid != self.driver.backend_pid
        if self.is_pooled:
            self.driver.stop_preparing()
        self.prepared = Prepared(self.send, self.driver.prepares and not self.is_pooled)
        self._set_based = SetBased(self.raw) if isinstance(self.driver, Psycopg) else None
        self._resets = () if engines.has_own_creator else (*_RESET, _UNLOCK)

    def start(self) -> None:
        super().start()
        self.has_snapshot = self.bars_commits = False
        self.key: int | None = None
        """The advisory lock that marks a handler's transaction."""
        self.began = self.blocks_since = time.monotonic()
        self._last: tuple[str, list[Any]] | None = None
        self._switched_role = self._is_reset = False
        self._written: list[tuple[str, Any]] = []

    @contextlib.contextmanager
    def _socket(self) -> Iterator[socket.socket]:
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(self.driver.socket)) as copy:
            yield copy

    def _notice_a_dead_peer(self) -> None:
        options = {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4}
        options["TCP_USER_TIMEOUT"] = 35_000
        with self._socket() as its:
            its.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name in options.keys() & vars(socket).keys():
                its.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), options[name])

    def _send(self, statements: Sequence[str]) -> list[Any]:
        return self.driver.send(statements)

    def send_promptly(self, *statements: str) -> list[Any]:
        """Hangs up unless the answer comes soon. Nobody else watches a link that is in no pool."""
        deadline = threading.Timer(PROMPT_SECONDS, self.hang_up)
        deadline.daemon = True
        deadline.start()
        try:
            return self.send(*statements)
        finally:
            deadline.cancel()

    def cursor(self, *args: Any, **kwargs: Any) -> Any:
        if args or kwargs.get("server_side") or kwargs.get("name"):
            return StreamingCursor(self.cursor(), self.through)
        return self.call_here(self.driver.cursor, **kwargs)

    def fetch(self, cursor: Any, method: str, *size: int) -> Any:
        call = self.call if isinstance(cursor, StreamingCursor) else self.call_here
        return call(getattr(cursor, method), *size)

    def locks(self) -> list[tuple[str, Any]]:
        return [statement_text.with_used_parameters(*each) for each in self._written]

    def execute(self, cursor: Any, sql: Any, args: Any, options: Any, *, many: bool) -> None:
        if isinstance(sql, bytes):
            text = sql.decode(errors="replace")
        else:
            text = sql if isinstance(sql, str) else sql.as_string(self.driver.native)
        reading = statement_text.read(text)
        if reading.ends:
            raise refusal(reading.ends)
        self.used_up |= reading.lasts or (reading.may_set and not self._resets)
        self._switched_role |= reading.switches_role
        if reading.deallocates:
            self.prepared.forget()
        if reading.locking and not self.shared:
            rows = (
                list(args[0])[:_REMEMBERED_WRITES] if many and isinstance(args[0], list) else args
            )
            self._written += [(reading.locking, each) for each in rows or [None]]
            del self._written[:-_REMEMBERED_WRITES]
        try:
            if not many:
                self.through(cursor.execute, sql, *args, **options)
            elif options or not (self._set_based and self._set_based.execute(cursor, sql, *args)):
                self.through(cursor.executemany, sql, *args, **options)
        except Exception as error:
            if _GUARD in str(error) or "cursor WITH HOLD" in str(error):
                raise refusal("COMMIT") from None
            raise

    def before_own(self, sql: str) -> None:
        if sql.startswith(("ROLLBACK", "DROP", "ALTER")):
            self.prepared.forget()

    def before_commit(self, update: Update, values: Mapping[str, Any]) -> None:
        """It goes in the commit's round trip."""
        sql, names = must_find_a_row(update, tuple(values))
        self._last = sql, [values[name] for name in names]

    def beginning(self) -> Callable[[], None]:
        role, patience, immediate = self.send(Query(_BEGINNING))
        was_switched = self._switched_role

        def again() -> None:
            self.send(
                f"SET LOCAL ROLE {role}",
                f"SET LOCAL idle_in_transaction_session_timeout = '{patience}'",
                "SET CONSTRAINTS ALL DEFERRED",
                *[f"SET CONSTRAINTS {immediate} IMMEDIATE"] * bool(immediate),
            )
            self._switched_role = was_switched

        return again

    def forget_settings(self) -> bool:
        engines = self._engines  # What the app's listeners have set would go too.
        if not self._resets or engines.hears_checkout or engines.connect_listeners():
            return False
        self.send(*_RESET)
        return True

    def take_role(self, role: str) -> None:
        """Until the transaction ends, or `resume_own_role`."""
        self.own.execute(select(func.set_config("role", role, True)))
        self._switched_role = True

    def resume_own_role(self) -> None:
        if self._switched_role:  # Deferred triggers are the app's code, so they keep its role.
            # Through SQLAlchemy, a broken constraint raises the error that a commit would.
            self.own.exec_driver_sql("SET CONSTRAINTS ALL IMMEDIATE")
            self.send(f"SET LOCAL ROLE {self._role}")
            self._switched_role = False

    @contextlib.contextmanager
    def in_own_role(self) -> Iterator[None]:
        if not self._switched_role:
            yield
            return
        (taken,) = self.send(Query("SELECT to_json(quote_ident(current_user))"))
        self.send(f"SET LOCAL ROLE {self._role}")
        yield
        self.send(f"SET LOCAL ROLE {taken}")

    def check_snapshot(self) -> None:
        if self.has_snapshot:
            self.send(self.prepared.call(self._check_tables, ()))

    def _send_commit(self) -> None:
        script = ["COMMIT"]
        if self.bars_commits:
            checks = [self.prepared.call(self._check_tables, ())] if self.has_snapshot else []
            script = [*checks, "CLOSE ALL", "COMMIT", *self._resets]
        try:
            self.send(*([self.prepared.call(*self._last)] if self._last else []), *script)
        except Exception as error:
            in_trigger = getattr(getattr(error, "diag", error), "context", None)
            if sqlstate(error) == "22012" and self._last and not in_trigger:
                raise NoRow from None
            raise
        self._is_reset = True

    def _make_as_new(self) -> None:
        if not self._resets:
            return
        if not self._is_reset:
            self.send(*self._resets)
        if listeners := self._engines.connect_listeners():  # The reset took their settings too.
            for listener in listeners:
                self.call(self.through, listener, self.raw, self._record)
            self.through(self.raw.commit)
            self.driver.use_autocommit()

    def in_transaction(self) -> bool:
        return self.driver.in_transaction()

    def classify(self, error: BaseException) -> Literal["conflict", "lost"] | None:
        state = sqlstate(error)
        # A prepared statement that is gone, or whose table has changed, needs a new connection.
        stale = state == "26000" or (state == "0A000" and "cached " in str(error))
        if self.driver.closed or stale:
            return "lost"
        if state == "57014" and self.was_cancelled:
            return "conflict"
        return "conflict" if state in _CONFLICTS or _REWRITTEN in str(error) else None

    def is_outage(self, error: BaseException) -> bool:
        state = sqlstate(error)
        self.used_up |= state in ("25006", "0A000")  # It is a replica now, so connect anew.
        return state.startswith(("08", "53", "57", "58", "55P03", "25006", "0A000"))

    def interrupt(self) -> None:
        self.dead = True
        with contextlib.suppress(Exception):
            if self.waiting_since:
                self.driver.cancel()
        self.hang_up()

    def close(self) -> None:
        if self.trouble == "lost" and not (self.dead or self.is_pooled):
            self.orphans.append(self._session)
        super().close()

    def hang_up(self) -> None:
        """Makes the driver's call fail at once, as it would on a connection that was reset."""
        with contextlib.suppress(Exception), self._socket() as its:
            its.shutdown(socket.SHUT_RDWR)
