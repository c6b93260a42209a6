"""A link to PostgreSQL."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from sqlalchemy import func, select
from sqlalchemy.pool import ConnectionPoolEntry

from corral.db.catalog import Catalog
from corral.db.guard import refusal
from corral.db.internals.engines import Engines
from corral.db.link import DeferredCheck, Postponement
from corral.db.postgres import deferred, outdated, sockets, statement_text
from corral.db.postgres.catalog import SEND
from corral.db.postgres.drivers import Driver, Psycopg, is_from_a_routine, sqlstate
from corral.db.postgres.ending import RESET, EndingLink
from corral.db.postgres.held_update import HeldUpdate
from corral.db.postgres.pipelined import Pipelined
from corral.db.postgres.schema_changes import REWRITTEN, SchemaChanges
from corral.db.postgres.streaming import StreamingCursor
from corral.db.postgres.traces import Traces, restoring
from corral.db.shortcuts import set_based
from corral.db.shortcuts.prepared import Prepared, Query
from corral.model import timing

# A commit runs every cursor WITH HOLD to its end, and this one fails. So the server itself refuses
# any commit until Corral has closed it.
_GUARD = "corral: only Corral may commit"
BAR_COMMITS = f"DECLARE corral_guard CURSOR WITH HOLD FOR SELECT current_setting('{_GUARD}')"

_ABOUT = """SELECT pg_backend_pid(), to_json(quote_ident(current_user)), to_json(current_user),
                   json_build_array(pg_postmaster_start_time(), now()),
                   (SELECT json_object_agg(name, current_setting(name)) FROM pg_catalog.pg_settings
                    WHERE source = 'session' AND name !~ '^transaction_(iso|read|defer)')"""

_BEGINNING = """
    SELECT to_json(quote_ident(current_user)),
           to_json(current_setting('idle_in_transaction_session_timeout'))"""

_CONFLICTS = ("40001", "40P01")
_REMEMBERED_WRITES = 50
OWN_ROLE = "corral role"


class PostgresLink(EndingLink):
    def __init__(
        self, record: ConnectionPoolEntry, engines: Engines, kind: type[Driver], catalog: Catalog
    ) -> None:
        self.traces, self.changes = Traces(self, catalog), SchemaChanges(catalog)
        super().__init__(record, engines)
        self.driver = kind(self.raw, record.driver_connection, self.through)
        self.through(self.raw.commit)  # whatever the app's listeners for a new connection began
        self.driver.use_autocommit()
        sockets.notice_a_dead_peer(self.driver)
        self.pid, self._role, role, times, settings = self.send_promptly(
            "BEGIN", Query(_ABOUT), "COMMIT"
        )
        self.own.info.update({OWN_ROLE: role, SEND: self.send})
        self._session = {"pid": self.pid, "server": times[0], "opened": times[1]}
        self.orphans: list[dict[str, Any]] = []
        """Its session is added here if the connection is lost, for silence.py to end it."""
        self.is_pooled = self.pid != self.driver.backend_pid
        if self.is_pooled:
            self.driver.stop_preparing()
        self.prepared = Prepared(self._prepare, None if self.is_pooled else self.driver.calls_in)
        if not (self.is_pooled or engines.has_own_creator):
            self._reset = (*RESET, restoring(settings)) if settings else RESET
        self._successes = outdated.Successes(self.driver)

    def start(self) -> None:
        super().start()
        self.tag: str | None = None
        """The name of the call that has the link."""
        self.began = self.blocks_since = time.monotonic()  # giving_way.py owns the second.
        self.traces.clear()
        self._written: list[tuple[str, Any]] = []

    def _send(self, statements: Sequence[str]) -> list[Any]:
        return self.driver.send(statements)

    def _prepare(self, sql: str) -> None:
        self.call(self._send, [sql])

    def send_promptly(self, *statements: str) -> list[Any]:
        """Hangs up unless the answer comes soon. Nobody else watches a link that is in no pool."""
        deadline = threading.Timer(timing.PROMPT_ANSWER, self.hang_up)
        deadline.daemon = True
        deadline.start()
        try:
            return self.send(*statements)
        finally:
            deadline.cancel()

    def ask(self, sql: str, values: Sequence[Any] = (), opening: Sequence[str] = ()) -> list[Any]:
        """Gives the first row of one statement, for which `opening` may begin a transaction."""
        self.start()
        query = self.prepared.call(sql, values, Query)
        return self.send(*opening, query, "COMMIT") if opening else self.send(query)

    def cursor(self, *args: Any, **kwargs: Any) -> Any:
        if args or kwargs.get("server_side") or kwargs.get("name"):
            return StreamingCursor(self.cursor(), self.through)
        return self.call_here(self.driver.cursor, **kwargs)

    def fetch(self, cursor: Any, method: str, *size: int) -> Any:
        call = self.call if isinstance(cursor, StreamingCursor) else self.call_here
        return call(getattr(cursor, method), *size)

    def locks(self) -> list[tuple[str, Any]]:
        return [statement_text.with_used_parameters(*each) for each in self._written]

    def _text(self, sql: Any) -> str:
        if isinstance(sql, bytes):
            return sql.decode(errors="replace")
        return sql if isinstance(sql, str) else str(sql.as_string(self.driver.native))

    def prepare_for(self, sql: Any, args: Any, *, repeatable: bool = False) -> None:
        if not (repeatable and self._can_overtake(sql, args)):
            self._send_held()
        if self.bars_commits and not self.traces.is_reading:
            self.beginning.note(sql if repeatable and isinstance(sql, str) else None, args)
            self.traces.foresee(self._text(sql), args[0] if args else None)

    def _can_overtake(self, sql: Any, args: Any) -> bool:
        """Whether `execute` itself sends what is held back, or adds the statement to that."""
        if self._held:
            return not self._pipelined and isinstance(sql, str) and sql.startswith("SELECT ")
        return self._pipelined is not None and self._pipelined.takes(sql, args)

    def execute(self, cursor: Any, sql: Any, args: Any, options: Any, *, many: bool) -> None:
        reading = statement_text.read(text := self._text(sql))
        if reading.ends:
            raise refusal(reading.ends)
        if reading.deallocates or isinstance(cursor, StreamingCursor):
            self.beginning.note(None)  # A rollback to a savepoint hides what has been read.
        if reading.deallocates:
            self.prepared.forget()
        if reading.locking and not self.shared:
            rows = (
                list(args[0])[:_REMEMBERED_WRITES] if many and isinstance(args[0], list) else args
            )
            self._written += [(reading.locking, each) for each in rows or [None]]
            del self._written[:-_REMEMBERED_WRITES]
        held = self._held
        try:
            if held and self._send_held_with(held, cursor, sql, args):
                return None
            if not (many or options) and self._pipelined and self._pipelined.takes(sql, args):
                return self._pipelined.postpone(cursor, sql, args[0])
            if not many:
                self.through(cursor.execute, sql, *args, **options)
            elif options or not self._execute_quickly(cursor, sql, *args):
                self.through(cursor.executemany, sql, *args, **options)
        except Exception as error:
            if not (held and held.has_failed):
                self._note_failure(text, args, error)
            raise
        return self._successes.add(text, args)

    def _send_held_with(self, held: HeldUpdate, cursor: Any, sql: str, args: Any) -> bool:
        """Sends the held UPDATE, and if it can, a select in the same round trip. True if it did."""
        query = (
            None if isinstance(cursor, StreamingCursor) else held.as_companion(cursor, sql, args)
        )
        self._send_held([query] if query else ())
        return query is not None

    def _execute_quickly(self, cursor: Any, sql: Any, rows: Any) -> bool:
        if not isinstance(self.driver, Psycopg):
            return False
        return set_based.execute(self.raw, cursor, sql, rows) or (
            self.driver.calls_in is not None and Pipelined(self).execute_many(cursor, sql, rows)
        )

    def postponement(self) -> Postponement:
        self._pipelined = Pipelined(self) if self.driver.calls_in else None
        return self._pipelined or Postponement()

    def _note_failure(self, sql: str, args: Any, error: Exception) -> None:
        self.beginning.note(None)
        if _GUARD in str(error) or "cursor WITH HOLD" in str(error):
            raise refusal("COMMIT") from None
        self.is_outdated |= self._successes.show_outdated(sql, args, error)

    def hold_back(self, table: str, sql: str, values: dict[str, Any]) -> bool:
        is_watched = (self.can_give_way and not self.caller) or self.before_sql or self.at_commit
        if is_watched or not (self.prepared.keeps and self._successes.has(sql, (values,))):
            return False
        self.beginning.use()
        self.prepare_for(sql, (values,))
        if not self.traces.is_plain_table(table):
            return False
        try:
            self._held = HeldUpdate(self, table, sql, values)
        except Exception:  # A value can't be converted, as the plain way will say.
            return False
        self.note(sql)
        if locking := statement_text.read(sql).locking:
            self._written.append((locking, values))
        return True

    def before_own(self, sql: str) -> None:
        if sql.startswith(("ROLLBACK", "DROP", "ALTER")):
            self.prepared.forget()

    def checkpoint(self) -> Callable[[], None]:
        role, timeout = self.send(Query(_BEGINNING))
        deferring, _ = deferred.as_at_first(self)
        was_switched = self.traces.may_have_other_role

        def again() -> None:
            self.send(
                f"SET LOCAL ROLE {role}",
                f"SET LOCAL idle_in_transaction_session_timeout = '{timeout}'",
                *deferring,
            )
            self.traces.may_have_other_role = was_switched

        return again

    def deferred_check(self) -> DeferredCheck | None:
        return deferred.check(self)

    def forget_settings(self) -> bool:
        engines = self.engines  # What the app's listeners have set would go too.
        if not self._reset or engines.hears_checkout or engines.connect_listeners():
            return False
        self.send(*self._reset)
        return True

    def take_role(self, role: str) -> None:
        """Until the transaction ends, or `resume_own_role`."""
        self.own.execute(select(func.set_config("role", role, True)))

    def resume_own_role(self) -> None:
        self._needs_own_role = True
        if self.traces.may_have_other_role:
            with self.as_sqlalchemy():  # Deferred triggers are the app's, so they keep its role.
                self.send("SET CONSTRAINTS ALL IMMEDIATE", f"SET LOCAL ROLE {self._role}")
            self.traces.may_have_other_role = False

    @contextlib.contextmanager
    def in_own_role(self) -> Iterator[None]:
        self._needs_own_role = True
        if not self.traces.may_have_other_role:
            yield
            return
        (taken,) = self.send(Query("SELECT to_json(quote_ident(current_user))"))
        self.send(f"SET LOCAL ROLE {self._role}")
        yield
        self.send(f"SET LOCAL ROLE {taken}")

    def in_transaction(self) -> bool:
        return self.driver.in_transaction()

    def classify(self, error: BaseException) -> Literal["conflict", "lost"] | None:
        state = sqlstate(error)
        # A prepared statement that is gone, or whose table has changed, needs a new connection.
        self.is_outdated |= outdated.has_other_columns(error)
        if self.driver.closed or self.is_outdated or state == "26000":
            return "lost"
        is_denied = state == "42501" and self._needs_own_role and not is_from_a_routine(error)
        if is_denied and self.changes.is_assumed:  # A new trigger may have taken another role.
            return "lost"
        if state == "57014" and self.was_cancelled:
            return "conflict"
        return "conflict" if state in _CONFLICTS or REWRITTEN in str(error) else None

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
        self.driver.before_close()
        super().close()
