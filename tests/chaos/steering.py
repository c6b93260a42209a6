"""Steers runs and tenants' lines, and records what the checker needs to judge that.

It records all of it in the database, so that a failover loses the record only with the deed.
"""

import contextlib
import threading
from collections import Counter

from sqlalchemy import delete, func, select

from corral import RunNotFound, Status, WrongState
from tests.chaos.app import app
from tests.chaos.app.base import probes
from tests.chaos.app.payments import teller
from tests.chaos.app.tenants import PROBING, TENANTS, acting_for
from tests.chaos.ledger import Effect, Intent, Kind, Part, Pause, Reopening

_BY_DESIGN = ("rebuilds without progress", "The worker's process died")
_PLANNED = "Declined"
_REFUSED = (WrongState, RunNotFound)


def _targets(tenant, line):
    if line:
        return [(teller, line)]
    return [(teller,)] if tenant == PROBING else [(teller,), (probes,)]


class Steering:
    def __init__(self, rig):
        self._rig = rig
        self._taken = set()
        self._mutex = threading.Lock()
        self._left = set()
        """The runs that have ended for good."""
        self.failed_by_design = set()
        self.unexpected = {}
        """The error of each run that failed for another reason."""

    @contextlib.contextmanager
    def victim(self, dice):
        """The id of a live run that no other thread steers, or None.

        Each task is as likely as another, and most victims are at work.
        """
        live = self._rig.rows(
            """SELECT id, task, status FROM {corral}runs JOIN intent ON run_id = id
               WHERE stage IS NOT NULL AND intent.kind <> :probe ORDER BY intent.seq""",
            probe=Kind.PROBE,
        )
        with self._mutex:
            free = [run for run in live if run.id not in self._taken]
            many = Counter(run.task for run in free)
            weights = [(10 if run.status == "calculating" else 1) / many[run.task] for run in free]
            run_id = dice.choices(free, weights)[0].id if free else None
            self._taken.add(run_id)
        try:
            yield run_id
        finally:
            self._taken.discard(run_id)

    def busy_lines(self, dice):
        """A tenant with one of its lines that has jobs, or with none, which stands for all."""
        busy = self._rig.rows(
            """SELECT tenant, key FROM {corral}runs
               WHERE queue = 'teller' AND stage IS NOT NULL ORDER BY seq"""
        )
        tenant, line = dice.choice(busy) if busy else (dice.choice(TENANTS), "")
        return tenant, dice.choice([line, ""])

    @contextlib.contextmanager
    def exclusive(self, target):
        """Says whether no other thread steers `target`. If so, none will until the block ends."""
        with self._mutex:
            is_free = target not in self._taken
            self._taken.add(target)
        try:
            yield is_free
        finally:
            if is_free:
                self._taken.discard(target)

    @contextlib.contextmanager
    def _run(self, run_id):
        """The run, with its tenant set, as in a request of that tenant's."""
        with acting_for(app.get_run(run_id).info().tenant):
            yield app.get_run(run_id)

    def pause(self, run_id):
        """Like `cancel`, it says whether the call took effect."""
        with contextlib.suppress(*_REFUSED), self._run(run_id) as run:
            run.pause()
            return True
        return False

    def resume(self, run_id):
        with contextlib.suppress(*_REFUSED), self._run(run_id) as run:
            run.resume()

    def adjust(self, run_id, priority):
        with contextlib.suppress(*_REFUSED), self._run(run_id) as run:
            run.adjust(priority=priority)
            return True
        return False

    def pause_lines(self, tenant, line):
        """With no `line`, all of the tenant's. If that reached others, the probes would stop."""
        with acting_for(tenant), self._rig.sessions.begin() as session:
            for queue, *key in _targets(tenant, line):
                queue.pause(*key, session=session)
            session.merge(Pause(tenant=tenant, line=line))

    def resume_lines(self, tenant, line):
        with acting_for(tenant), self._rig.sessions.begin() as session:
            for queue, *key in _targets(tenant, line):
                queue.resume(*key, session=session)
            session.execute(delete(Pause).filter_by(tenant=tenant, line=line))

    def cancel(self, run_id):
        with contextlib.suppress(RunNotFound), self._run(run_id) as run:
            run.cancel()
        return self._rig.rows(
            """UPDATE intent SET effects_at_cancel = (
                   SELECT count(*) FROM effect WHERE run_id = :id AND part <> 'compensation')
               WHERE run_id IN (SELECT id FROM {corral}runs WHERE id = :id
                                AND (status = 'cancelled' OR ending LIKE '%"CANCEL"%'))
               RETURNING seq""",
            id=run_id,
        )

    def retry(self, run_id):
        """False if there is nothing to retry, as in a flow that has been compensated."""
        with (
            contextlib.suppress(*_REFUSED),
            self._run(run_id) as run,
            self._rig.sessions.begin() as session,
        ):
            if (status := run.info().status) not in (Status.CANCELLED, Status.FAILED):
                return False
            run.retry(session=session)
            counts = select(Effect.part, func.count()).filter_by(run_id=run_id)
            parts = Counter(dict(session.execute(counts.group_by(Effect.part)).all()))
            reopening = Reopening(run_id=run_id, status=status.value)
            reopening.done = parts[Part.OWN] + parts[Part.COMPENSATION]
            reopening.effects = parts[Part.OWN] + parts[Part.STARTED]
            if intent := session.scalar(select(Intent).filter_by(run_id=run_id)):
                reopening.effects_at_cancel = intent.effects_at_cancel
                intent.effects_at_cancel = None
            session.add(reopening)
            return True
        return False

    def release_all(self):
        """Lets every stopped run go on that no fault is steering, except an unexpected failure."""
        stopped = self._rig.rows(
            """SELECT id, status FROM {corral}runs
               WHERE status IN ('cancelled', 'failed') AND task NOT LIKE 'ship%'
               UNION ALL SELECT target, reason FROM {corral}holds JOIN {corral}runs ON id = target
               WHERE reason = 'paused' AND stage IS NOT NULL"""
        )
        for run_id, status in stopped:
            with self.exclusive(run_id) as is_free:
                if not is_free or run_id in self._left:
                    continue
                if status == "paused":
                    self.resume(run_id)
                elif not (self._may_retry(run_id, status) and self.retry(run_id)):
                    self._left.add(run_id)
        for tenant, line in self._rig.rows("SELECT tenant, line FROM pause"):
            with self.exclusive((tenant, line)) as is_free:
                if is_free:
                    self.resume_lines(tenant, line)

    def _may_retry(self, run_id, status):
        if status == "cancelled":
            return True
        family = self._rig.rows(
            """SELECT id FROM {corral}runs
               WHERE parent = :id AND task LIKE 'ship%' AND status = 'failed'""",
            id=run_id,
        )
        for (each,) in family or [(run_id,)]:
            run = app.get_run(each)
            for error in [one.error for one in run.failures()] or [run.info().error or ""]:
                if any(words in error for words in _BY_DESIGN):
                    self.failed_by_design.add(each)
                elif _PLANNED not in error:
                    self.unexpected[each] = error
                    return False
        return True
