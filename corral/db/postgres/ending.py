"""Ends a link's transaction, and in the same round trip takes back what it has left."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from corral.db.link import NoRow
from corral.db.postgres.drivers import Psycopg, is_from_a_routine, sqlstate
from corral.db.postgres.leftovers import Harm
from corral.db.postgres.schema_changes import LOOKUPS
from corral.db.postgres.traces import restoring

if TYPE_CHECKING:
    from corral.db.postgres.held_update import HeldUpdate
    from corral.db.postgres.link import PostgresLink

_RESET = ("RESET ALL", "RESET ROLE", "DISCARD TEMP", "DISCARD SEQUENCES")
_UNLOCK = "SELECT pg_catalog.pg_advisory_unlock_all()"
_UNLOCK_IF_SERIALIZABLE = (
    f"{_UNLOCK} WHERE pg_catalog.current_setting('transaction_isolation') = 'serializable'"
)


class Ending:
    """One link's, owned by the thread that has the link."""

    def __init__(self, link: PostgresLink) -> None:
        self._link = link
        self.reset: tuple[str, ...] = ()
        """Makes the connection as new, but for what listeners had set. Empty if nothing can."""
        self.committed_at = -math.inf

    def allow_reset(self, settings: Mapping[str, str] | None) -> None:
        self.reset = (*_RESET, restoring(settings)) if settings else _RESET

    def start(self) -> None:
        self.held: HeldUpdate | None = None
        self.receipt: tuple[str, list[Any]] | None = None
        self._has_ended = self.was_reset = False

    def send_held(self) -> None:
        """Comes before any other statement, which must see what the held UPDATE writes."""
        held, self.held = self.held, None
        if held:
            held.send_before(())

    def commit(self, recheck: bool) -> None:
        link = self._link
        link.beginning.use()
        script = [link.prepared.call(*self.receipt)] if self.receipt else []
        if link.bars_commits:
            script += [link.changes.check_tables()] if link.has_snapshot else []
            script.append("CLOSE ALL")
        ending = self._ending_with("COMMIT")
        try:
            if link.key and len(ending) == 1 and isinstance(link.driver, Psycopg):
                self._commit_and_ask(link.driver, [*script, *ending], recheck)
            else:
                link.send(*script, *ending)
        except Exception as error:
            if sqlstate(error) == "22012" and self.receipt and not is_from_a_routine(error):
                raise NoRow from None
            if link.traces.restoration() and sqlstate(error) == "42501":
                link.traces.harm = Harm.PERMANENT  # It may be a setting that it can't restore.
            raise
        self._has_ended, self.committed_at = True, time.monotonic()

    def _commit_and_ask(self, driver: Psycopg, script: list[str], recheck: bool) -> None:
        """What the next transaction needs to know is read after the commit."""
        link, needed = self._link, len(script)
        script.append(
            (recheck and link.beginning.recheck()) or link.prepared.call(f"SELECT {LOOKUPS}")
        )
        held, self.held = self.held, None
        row = held.send_before(script, needed) if held else link.call(driver.send, script, needed)
        link.checked = row[2:] if row[2:] and row[1] else None  # The second says the gate is open.
        if row and not (link.is_pooled or link.engines.hears_checkin):  # Those look up uncounted.
            link.changes.committed(row[0])

    def roll_back(self) -> None:
        link, self.held = self._link, None
        if not self._has_ended and link.in_transaction():
            link.send(*self._ending_with("ROLLBACK"))
        elif not self._has_ended and link.traces.harm:  # A commit that fails ends its script too.
            link.used_up = True
        if link.used_up and link.in_transaction():
            link.hang_up()

    def _ending_with(self, verb: str) -> list[str]:
        """The traces must be gone before a pooler gives the server to another client."""
        link, harm = self._link, self._link.traces.harm
        if harm and harm < Harm.PERMANENT and self.reset:
            self.was_reset = True
            return [verb, *self.reset, _UNLOCK]
        if harm > Harm.UNREAD and link.is_pooled:
            # A pooler closes a server connection whose client has left it in a transaction. It
            # would keep one whose commit had failed, so what can fail comes before that.
            link.used_up = True
            checks = ["SET CONSTRAINTS ALL IMMEDIATE", _UNLOCK_IF_SERIALIZABLE]
            return [*checks * (verb == "COMMIT"), verb, "BEGIN"]
        link.used_up |= bool(harm) and not link.is_pooled
        restoration = link.traces.restoration() if verb == "COMMIT" else []
        return [verb, "BEGIN", *restoration, "COMMIT"] if restoration else [verb]
