"""Makes a run's transactions as savepoints, called parts, and in the end rolls them all back.

Each part has a session of its own, the app's `around` functions, and all that a commit would check.
The database counts the writes, so raw SQL, cascades and triggers count too.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from corral.bulk.dry_run.listing import Listing
from corral.bulk.executor import Executor
from corral.db.link import SAVEPOINT
from corral.db.rows.catalog import Table
from corral.engine import sharing
from corral.engine.transaction import SIGNALS, Reconnect, Redo, Transaction
from corral.model.errors import InvalidInput
from corral.model.faults import CallId, Fault
from corral.model.options import Settings
from corral.model.roles import Refused
from corral.model.rows import LaneRow
from corral.store.claims import Claim

_WHOLE, _PART = "corral_dry_run", "corral_part"
READING = CallId(name="the changed rows")
"""The call to which a timeout is charged while the changed rows are read."""


class Rehearsal:
    def __init__(
        self, executor: Executor, whole: Transaction, claim: Claim[LaneRow], settings: Settings
    ) -> None:
        """`claim` is a copy of the lane's, on whose row the parts note their progress."""
        activity = executor.activity
        self._activity, self._whole, self.claim, self._settings = activity, whole, claim, settings
        self.link = link = whole.link
        self._begin_again = link.checkpoint()
        link.send(f"SAVEPOINT {_WHOLE}")
        try:
            self.listing = Listing(executor, link)
        except InvalidInput as refusal:  # The database can't count, for any item.
            raise Refused(str(refusal)) from None
        self._has_uncounted = activity.db.watch_uncounted(link)
        self._counter = self.listing.counter
        self._sent: set[str] = set()
        self._opening: set[str] = set()
        self.is_broken = False
        """Whether the transaction must restart, as after an error that has ended it on SQLite."""

    def part(
        self, body: Callable[[Transaction], None], call: CallId, *, arounds: bool = True
    ) -> Fault | None:
        """Like `transact`, in a savepoint. `body` must call `begin`, `commit` and `keep`."""
        activity, link = self._activity, self.link
        self._begin_again()
        for sql in (marks := (f"SAVEPOINT {_PART}", SAVEPOINT)):
            self._counter.before_sql(sql)
        link.send(*marks)
        link.begin_part()
        link.before_sql.append(self._counter.before_sql)
        seconds = activity.workload.seconds
        part = Transaction(activity, [self.claim], self._settings, link, call, arounds=arounds)
        fault = part.run(body)
        link.open, activity.workload.seconds = True, seconds  # The time is counted once.
        self._whole.calls += part.calls
        has_meddled = self.listing.end_part(part)
        if part.is_done:
            link.send(f"RELEASE {_PART}")
            return None
        if link.trouble or link.dead:
            raise part.error or link.error or InvalidInput("The transaction has ended.")
        self.is_broken = isinstance(part.error, Reconnect) or not link.in_transaction()
        if not self.is_broken:
            self._counter.before_sql(f"ROLLBACK TO {_PART}")
            link.send(f"ROLLBACK TO {_PART}", f"RELEASE {_PART}")
        self._counter.before_sql(f"RELEASE {_PART}")
        link.error = None
        if isinstance(part.error, SIGNALS):
            raise part.error
        if has_meddled:
            raise Redo
        return fault

    def begin(self, part: Transaction) -> None:
        """Comes after the app's `around` functions, and before the items."""
        part.session.connection()
        self._opening, self._sent = set(self.link.sent), set()
        self.link.before_sql.append(self._sent.add)
        self.listing.begin_part(part)

    def commit(self, part: Transaction) -> None:
        """Does all that a commit would, short of ending the transaction."""
        self.link.shared = True  # The session's commit then sets no savepoint.
        part.session.commit_in_rehearsal()
        self._counter.check_deferred()
        self.listing.check_part()

    def keep(self, part: Transaction) -> None:
        """Marks the part as committed, so that `around` functions can't use it after `yield`."""
        part.is_done, self.link.open = True, False

    def may_have_left_something(self) -> bool:
        """Whether the last part may have left state, such as SET LOCAL, that a commit would end."""
        schema = self._activity.db.catalog.open(self.link.own)
        makes = any("CREATE" in sql.upper() for sql in self._opening)
        return makes or sharing.leftover(schema, self._sent) is not None

    def end(self, transactions: int, *, reads: bool) -> tuple[dict[str, dict[str, Any]], bool]:
        """Rolls back. Gives the report, and whether some changes could not be counted.

        The dry run has about so many `transactions`. Without `reads`, no table is read.
        """
        lister = self.listing.lister
        counts, has_uncounted = lister.count(), self._has_uncounted()
        tables = lister.unread(transactions) if reads and self.listing.is_on else []
        tables = [each for each in tables if self._could_read(lister.read_after, each)]
        self.link.send(f"ROLLBACK TO {_WHOLE}")
        for table in tables:
            self._could_read(lister.read_before, table)
        self._begin_again()
        self.link.before_sql.clear()
        return self.listing.report(counts), has_uncounted

    def _could_read(self, read: Callable[[Table], None], table: Table) -> bool:
        """Row security needs the app's role and tenant. The part is always rolled back."""
        was_read = False

        def body(part: Transaction) -> None:
            nonlocal was_read
            if table.has_policies:
                part.session.connection()
                part.act_as_previewed()
            read(table)
            was_read = True

        if not self.is_broken:
            self.part(body, READING, arounds=table.has_policies)
        return was_read
