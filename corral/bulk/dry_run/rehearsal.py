"""Makes a run's transactions as savepoints, called parts, and in the end rolls them all back.

Each part has a session of its own, the app's `around` functions, and all that a commit would check.
The database counts the writes, so raw SQL, cascades and triggers count too.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from sqlalchemy import event

from corral.bulk.dry_run.samples import Place, Samples, Values
from corral.db.link import SAVEPOINT
from corral.engine import sharing
from corral.engine.activity import Activity
from corral.engine.transaction import SIGNALS, Reconnect, Transaction
from corral.model.errors import InvalidInput
from corral.model.faults import CallId, Fault
from corral.model.options import Settings
from corral.model.roles import Refused
from corral.model.rows import LaneRow
from corral.store.claims import Claim

_WHOLE, _PART = "corral_dry_run", "corral_part"
READING = CallId(name="the samples")
"""The call to which a timeout is charged while the samples are read."""


class Rehearsal:
    def __init__(
        self, activity: Activity, whole: Transaction, claim: Claim[LaneRow], settings: Settings
    ) -> None:
        """`claim` is a copy of the lane's, on whose row the parts note their progress."""
        self._activity, self._whole, self.claim, self._settings = activity, whole, claim, settings
        self.link = link = whole.link
        self._begin_again = link.checkpoint()
        link.send(f"SAVEPOINT {_WHOLE}")
        try:
            self._counter = activity.db.rows(link.own).counter()
        except InvalidInput as refusal:  # The database can't count, for any item.
            raise Refused(str(refusal)) from None
        self._has_uncounted = activity.db.watch_uncounted(link)
        self._samples = self._draft = Samples()
        self._sent: set[str] = set()
        self._opening: set[str] = set()
        self.is_broken = False
        """Whether the transaction must restart, as after an error that has ended it on SQLite."""

    def part(self, body: Callable[[Transaction], None], call: CallId) -> Fault | None:
        """Like `transact`, in a savepoint. `body` must call `begin`, `commit` and `keep`."""
        activity, link = self._activity, self.link
        self._begin_again()
        for sql in (marks := (f"SAVEPOINT {_PART}", SAVEPOINT)):
            self._counter.before_sql(sql)
        link.send(*marks)
        link.begin_part()
        link.before_sql.append(self._counter.before_sql)
        self._draft, seconds = Samples(self._samples), activity.workload.seconds
        part = Transaction(activity, [self.claim], self._settings, link, call)
        fault = part.run(body)
        link.open, activity.workload.seconds = True, seconds  # The time is counted once.
        self._whole.calls += part.calls
        if part.is_done:
            link.send(f"RELEASE {_PART}")
            self._samples = self._draft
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
        return fault

    def begin(self, part: Transaction) -> None:
        """Comes after the app's `around` functions, and before the items."""
        part.session.connection()
        self._opening, self._sent = set(self.link.sent), set()
        self.link.before_sql.append(self._sent.add)
        event.listen(part.session, "after_flush", self._draft.note_flush)

    def commit(self, part: Transaction) -> None:
        """Does all that a commit would, short of ending the transaction."""
        self._draft.note_shown(part.session)
        self.link.shared = True  # The session's commit then sets no savepoint.
        part.session.commit_in_rehearsal()
        self._counter.check_deferred()

    def keep(self, part: Transaction) -> None:
        """Marks the part as committed, so that `around` functions can't use it after `yield`."""
        part.is_done, self.link.open = True, False

    def may_have_left_something(self) -> bool:
        """Whether the last part may have left state, such as SET LOCAL, that a commit would end."""
        schema = self._activity.db.catalog.open(self.link.own)
        makes = any("CREATE" in sql.upper() for sql in self._opening)
        return makes or sharing.leftover(schema, self._sent) is not None

    def end(self, *, confirms: bool) -> tuple[dict[str, dict[str, Any]], bool]:
        """Rolls back. Gives the report, and whether some changes could not be counted.

        With `confirms`, the samples are read from the database before and after the rollback.
        """
        counts, has_uncounted = self._counter.counts(), self._has_uncounted()
        last = self._read_samples() if confirms else {}
        self.link.send(f"ROLLBACK TO {_WHOLE}")
        if last:
            self._samples.confirm(self._read_samples(), last, counts)
        self._begin_again()
        self.link.before_sql.clear()
        return self._samples.report(counts), has_uncounted

    def _read_samples(self) -> dict[Place, Values | None]:
        """Gives none if they can't be read, as when the role may only write."""
        found: dict[Place, Values | None] = {}
        if self._samples and not self.is_broken:
            self.part(functools.partial(self._read_into, found), READING)
        return found

    def _read_into(self, found: dict[Place, Values | None], part: Transaction) -> None:
        part.act_as_previewed()
        rows = self._activity.db.rows(part.own)
        found.update(self._samples.read(part.session.connection(), rows))
