"""Ends a link's transaction, and in the same round trip takes back what it has left."""

from __future__ import annotations

import math
import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Update

from corral.db.link import Link, NoRow
from corral.db.postgres import sockets
from corral.db.postgres.catalog import VERSION
from corral.db.postgres.drivers import Driver, Psycopg, is_from_a_routine, sqlstate
from corral.db.postgres.held_update import HeldUpdate
from corral.db.postgres.leftovers import Harm
from corral.db.postgres.pipelined import Pipelined
from corral.db.postgres.schema_changes import CHECK_TABLES, LOOKUPS, SchemaChanges
from corral.db.postgres.traces import Traces
from corral.db.shortcuts.prepared import Prepared, Query, must_find_a_row
from corral.db.state import Checked

RESET = ("RESET ALL", "RESET ROLE", "DISCARD TEMP", "DISCARD SEQUENCES")
_UNLOCK = "SELECT pg_catalog.pg_advisory_unlock_all()"
_UNLOCK_IF_SERIALIZABLE = (
    f"{_UNLOCK} WHERE pg_catalog.current_setting('transaction_isolation') = 'serializable'"
)


class EndingLink(Link):
    """The half of `PostgresLink` that commits and rolls back."""

    driver: Driver
    prepared: Prepared
    traces: Traces
    changes: SchemaChanges
    is_pooled: bool
    is_outdated = False
    """A migration has spoiled what it keeps prepared, and likely that of all other links."""
    committed_at = -math.inf
    _reset: tuple[str, ...] = ()
    """Makes it as new, but for what the app's listeners had set. Empty if nothing can."""

    def start(self) -> None:
        super().start()
        self.has_snapshot = self.bars_commits = self._has_ended = self._was_reset = False
        self.key: int | None = None
        """The advisory lock that marks a handler's transaction."""
        self._needs_own_role = False
        self._held: HeldUpdate | None = None
        self._pipelined: Pipelined | None = None
        self._receipt: tuple[str, list[Any]] | None = None

    @abstractmethod
    def _note_failure(self, sql: str, args: Any, error: Exception) -> None: ...

    def send(self, *statements: str) -> list[Any]:
        self._send_held()
        return super().send(*statements)

    def _send_held(self, script: Sequence[str] = (), needed: int = -1) -> list[Any]:
        """Sends the held UPDATE, which any later statement must see, and with it `script`."""
        if self._pipelined:
            self._pipelined.send()
        held, self._held = self._held, None
        if held is None:
            return []

        def send() -> list[Any]:
            try:
                return held.send_before(script, needed, self.driver.send)
            except Exception as error:
                if held.has_failed:
                    self.caller = held.caller
                    self._needs_own_role = False  # A denial is the app's, whatever role it has.
                    self.is_outdated |= sqlstate(error) == "0A000"  # A new rule forbids its WITH.
                    self._note_failure(held.sql, (held.values,), error)
                raise

        try:
            return self.call(send)
        except Exception as error:
            if held.has_failed:
                raise held.as_in_a_flush(error) from error
            raise

    def before_commit(self, update: Update, values: Mapping[str, Any]) -> None:
        """It goes in the commit's round trip."""
        sql, names = must_find_a_row(update, tuple(values))
        self._receipt = sql, [values[name] for name in names]

    def check_snapshot(self) -> None:
        if self.has_snapshot:
            self.send(self.prepared.call(CHECK_TABLES, [self.changes.lookups]))

    def _send_commit(self) -> None:
        self.beginning.use()
        script = [self.prepared.call(*self._receipt)] if self._receipt else []
        if self.bars_commits:
            if self.has_snapshot:
                script.append(self.prepared.call(CHECK_TABLES, [self.changes.lookups]))
            script.append("CLOSE ALL")
        ending = self._ending_with("COMMIT")
        try:
            if self.key and len(ending) == 1 and isinstance(self.driver, Psycopg):
                self._commit_and_ask(self.driver, [*script, *ending])
            else:
                self.send(*script, *ending)
        except Exception as error:
            if sqlstate(error) == "22012" and self._receipt and not is_from_a_routine(error):
                raise NoRow from None
            if self.traces.restoration() and sqlstate(error) == "42501":
                self.traces.harm = Harm.PERMANENT  # It may be a setting that it can't restore.
            raise
        self._has_ended, self.committed_at = True, time.monotonic()

    def _commit_and_ask(self, driver: Psycopg, script: list[str]) -> None:
        """What the next transaction needs to know is read after the commit."""
        needed, recheck = len(script), self._wants_recheck and self.beginning.recheck()
        script.append(recheck or self.prepared.call(f"SELECT {LOOKUPS}"))
        row = (
            self._send_held(script, needed)
            if self._held
            else self.call(driver.send, script, needed)
        )
        if row[2:] and row[1]:  # The second value says that the gate is open.
            self.checked = Checked(row[2:], time.monotonic())
        if row and not (self.is_pooled or self.engines.hears_checkin):  # Those look up uncounted.
            self.changes.committed(row[0])

    def _roll_back(self) -> None:
        self._held = self._pipelined = None
        if not self._has_ended and self.in_transaction():
            self.send(*self._ending_with("ROLLBACK"))
        elif not self._has_ended and self.traces.harm:  # A commit that fails ends its script too.
            self.used_up = True
        if self.used_up and self.in_transaction():
            self.hang_up()

    def _ending_with(self, verb: str) -> list[str]:
        """The traces must be gone before a pooler gives the server to another client."""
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
        if self.changes.is_assumed:
            self.changes.confirm(*self.send(self.prepared.call(f"SELECT {VERSION}", (), Query)))
        self.used_up |= self.changes.was_wrong
        if self._was_reset and (listeners := self.engines.connect_listeners()):
            for listener in listeners:  # The reset took their settings too.
                self.call(self.through, listener, self.raw, self._record)
            self.through(self.raw.commit)
            self.driver.use_autocommit()

    def hang_up(self) -> None:
        """Makes the driver's call fail at once, as it would on a connection that was reset."""
        sockets.hang_up(self.driver)
