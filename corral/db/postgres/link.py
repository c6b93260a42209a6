"""A link to PostgreSQL."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

from sqlalchemy import Update, func, select
from sqlalchemy.pool import ConnectionPoolEntry

from corral.db.catalog import Catalog
from corral.db.guard import refusal
from corral.db.internals.engines import Engines
from corral.db.link import Link, NoRow
from corral.db.postgres import outdated, sockets, statement_text
from corral.db.postgres.drivers import Driver, Psycopg, Query, is_from_a_routine, sqlstate
from corral.db.postgres.leftovers import Harm
from corral.db.postgres.schema_changes import LOOKUPS, REWRITTEN, SchemaChanges
from corral.db.postgres.streaming import StreamingCursor
from corral.db.postgres.traces import Traces, restoring
from corral.db.shortcuts.prepared import Prepared, must_find_a_row
from corral.db.shortcuts.set_based import SetBased

# A commit runs every cursor WITH HOLD to its end, and this one fails. So the server itself refuses
# any commit until Corral has closed it.
_GUARD = "corral: only Corral may commit"
BAR_COMMITS = f"DECLARE corral_guard CURSOR WITH HOLD FOR SELECT current_setting('{_GUARD}')"

_ABOUT = """SELECT pg_backend_pid(), to_json(quote_ident(current_user)), to_json(current_user),
                   json_build_array(pg_postmaster_start_time(), now()),
                   (SELECT json_object_agg(name, current_setting(name)) FROM pg_catalog.pg_settings
                    WHERE source = 'session' AND name !~ '^transaction_(iso|read|defer)')"""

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
_UNLOCK_IF_SERIALIZABLE = (
    f"{_UNLOCK} WHERE pg_catalog.current_setting('transaction_isolation') = 'serializable'"
)
_CONFLICTS = ("40001", "40P01")
_REMEMBERED_WRITES = 50
PROMPT_SECONDS = 10.0
OWN_ROLE = "corral role"


class PostgresLink(Link):
    def __init__(
        self, record: ConnectionPoolEntry, engines: Engines, kind: type[Driver], catalog: Catalog
    ) -> None:
        self.traces, self.changes = Traces(self, catalog), SchemaChanges(self, catalog)
        self.committed_at = -math.inf
        self.is_outdated = False
        """A migration has spoiled what it keeps prepared, and likely that of all other links."""
        super().__init__(record, engines)
        self.driver = kind(self.raw, record.driver_connection, self.through)
        self.through(self.raw.commit)  # whatever the app's listeners for a new connection began
        self.driver.use_autocommit()
        sockets.notice_a_dead_peer(self.driver)
        self.pid, self._role, role, times, settings = self.send_promptly(
            "BEGIN", Query(_ABOUT), "COMMIT"
        )
        self.own.info[OWN_ROLE] = role
        self._session = {"pid": self.pid, "server": times[0], "opened": times[1]}
        self.orphans: list[dict[str, Any]] = []
        """Where it leaves word of its session, if the connection is lost."""
        self.is_pooled = self.pid != self.driver.backend_pid
        if self.is_pooled:
            self.driver.stop_preparing()
        self.prepared = Prepared(self._prepare, self.driver.prepares and not self.is_pooled)
        self._set_based = SetBased(self.raw) if isinstance(self.driver, Psycopg) else None
        self._reset: tuple[str, ...] = ()
        """Makes it as new, but for what the app's listeners had set. Empty if nothing can."""
        if not (self.is_pooled or engines.has_own_creator):
            self._reset = (*_RESET, *[restoring(settings or {})] * bool(settings))
        self._successes = outdated.Successes(self.driver)

    def start(self) -> None:
        super().start()
        self.has_snapshot = self.bars_commits = False
        self.tag: str | None = None
        """The name of the call that has the link."""
        self.key: int | None = None
        """The advisory lock that marks a handler's transaction."""
        self.began = self.blocks_since = time.monotonic()
        self._last: tuple[str, list[Any]] | None = None
        self._has_ended = self._was_reset = self._needs_own_role = False
        self.traces.clear()
        self._written: list[tuple[str, Any]] = []

    def _send(self, statements: Sequence[str]) -> list[Any]:
        return self.driver.send(statements)

    def _prepare(self, sql: str) -> None:
        self.call(self._send, [sql])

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

    def _text(self, sql: Any) -> str:
        if isinstance(sql, bytes):
            return sql.decode(errors="replace")
        return sql if isinstance(sql, str) else str(sql.as_string(self.driver.native))

    def prepare_for(self, sql: Any, args: Any, *, repeatable: bool = False) -> None:
        if self.bars_commits and not self.traces.is_reading:
            self.beginning.note(sql if repeatable and isinstance(sql, str) else None, args)
            self.traces.foresee(self._text(sql), args[0] if args else None)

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
        try:
            if not many:
                self.through(cursor.execute, sql, *args, **options)
            elif options or not (self._set_based and self._set_based.execute(cursor, sql, *args)):
                self.through(cursor.executemany, sql, *args, **options)
        except Exception as error:
            self.beginning.note(None)
            if _GUARD in str(error) or "cursor WITH HOLD" in str(error):
                raise refusal("COMMIT") from None
            self.is_outdated |= self._successes.show_outdated(text, args, error)
            raise
        self._successes.add(text, args)

    def before_own(self, sql: str) -> None:
        if sql.startswith(("ROLLBACK", "DROP", "ALTER")):
            self.prepared.forget()

    def before_commit(self, update: Update, values: Mapping[str, Any]) -> None:
        """It goes in the commit's round trip."""
        sql, names = must_find_a_row(update, tuple(values))
        self._last = sql, [values[name] for name in names]

    def checkpoint(self) -> Callable[[], None]:
        role, patience, immediate = self.send(Query(_BEGINNING))
        was_switched = self.traces.may_have_other_role

        def again() -> None:
            self.send(
                f"SET LOCAL ROLE {role}",
                f"SET LOCAL idle_in_transaction_session_timeout = '{patience}'",
                "SET CONSTRAINTS ALL DEFERRED",
                *[f"SET CONSTRAINTS {immediate} IMMEDIATE"] * bool(immediate),
            )
            self.traces.may_have_other_role = was_switched

        return again

    def forget_settings(self) -> bool:
        engines = self._engines  # What the app's listeners have set would go too.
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

    def check_snapshot(self) -> None:
        if self.has_snapshot:
            self.send(self.changes.check_tables())

    def _send_commit(self) -> None:
        self.beginning.use()
        script = [self.prepared.call(*self._last)] if self._last else []
        if self.bars_commits:
            script += [self.changes.check_tables()] if self.has_snapshot else []
            script.append("CLOSE ALL")
        ending = self._ending_with("COMMIT")
        try:
            if self.key and len(ending) == 1 and isinstance(self.driver, Psycopg):
                self._commit_and_ask(self.driver, [*script, *ending])
            else:
                self.send(*script, *ending)
        except Exception as error:
            if sqlstate(error) == "22012" and self._last and not is_from_a_routine(error):
                raise NoRow from None
            if self.traces.restoration() and sqlstate(error) == "42501":
                self.traces.harm = Harm.PERMANENT  # It may be a setting that it can't restore.
            raise
        self._has_ended, self.committed_at = True, time.monotonic()

    def _commit_and_ask(self, driver: Psycopg, script: list[str]) -> None:
        """What the next transaction needs to know is read in the same round trip."""
        query = self.beginning.recheck() if self._wants_recheck else None
        query = query or self.prepared.call(f"SELECT {LOOKUPS}", ())
        lookups, *row = self.call(driver.send_and_ask, script, query) or [None]
        self.checked = row[1:] if row and row[0] else None
        if not (self.is_pooled or self._engines.hears_checkin):  # Others' lookups go uncounted.
            self.changes.committed(lookups)

    def _roll_back(self) -> None:
        if not self._has_ended and self.in_transaction():
            self.send(*self._ending_with("ROLLBACK"))
        elif not self._has_ended and self.traces.harm:  # A commit that fails ends its script too.
            self.used_up = True
        if self.used_up and self.in_transaction():
            self.hang_up()

    def _ending_with(self, verb: str) -> list[str]:
        """Ends the transaction, and takes its traces back before a pooler has the server again."""
        harm = self.traces.harm
        if harm and harm < Harm.PERMANENT and self._reset:
            self._was_reset = True
            return [verb, *self._reset, _UNLOCK]
        if harm > Harm.UNREAD and self.is_pooled:
            # A pooler closes a server connection whose client has left it in a transaction. It
            # would keep one whose commit had failed, so what can fail comes before that.
            self.used_up = True
            checks = ["SET CONSTRAINTS ALL IMMEDIATE", _UNLOCK_IF_SERIALIZABLE]
            return [*checks * (verb == "COMMIT"), verb, "BEGIN"]
        self.used_up |= bool(harm) and not self.is_pooled
        restoration = self.traces.restoration() if verb == "COMMIT" else []
        return [verb, "BEGIN", *restoration, "COMMIT"] if restoration else [verb]

    def _make_as_new(self) -> None:
        self.changes.end()
        if self._was_reset and (listeners := self._engines.connect_listeners()):
            for listener in listeners:  # The reset took their settings too.
                self.call(self.through, listener, self.raw, self._record)
            self.through(self.raw.commit)
            self.driver.use_autocommit()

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

    def hang_up(self) -> None:
        """Makes the driver's call fail at once, as it would on a connection that was reset."""
        sockets.hang_up(self.driver)
