"""Pauses, resumes, cancels and retries runs, and records what the checker needs to judge that."""

import contextlib
import threading

from corral import Status, WrongState
from tests.chaos.app import app
from tests.chaos.ledger import Reopening

_BY_DESIGN = ("rebuilds without progress", "The worker's process died")


class Steering:
    def __init__(self, rig):
        self._rig = rig
        self._taken = set()
        self._mutex = threading.Lock()
        self._effects_at_cancel = {}
        self.failed_by_design = set()
        self.unexpected = {}
        """The error of each run that failed for another reason."""

    @contextlib.contextmanager
    def victim(self, dice):
        """The id of a live run that no other thread steers, or None. Most are at work."""
        live = self._rig.rows(
            """SELECT id, status FROM {corral}runs JOIN intent ON run_id = id
               WHERE stage IS NOT NULL ORDER BY intent.seq"""
        )
        with self._mutex:
            free = [run for run in live if run.id not in self._taken]
            weights = [20 if run.status == "calculating" else 1 for run in free]
            run_id = dice.choices(free, weights)[0].id if free else None
            self._taken.add(run_id)
        try:
            yield run_id
        finally:
            self._taken.discard(run_id)

    def pause(self, run_id):
        """Like the other three, it says whether the call took effect."""
        with contextlib.suppress(WrongState):
            app.get_run(run_id).pause()
            return True
        return False

    def resume(self, run_id):
        with contextlib.suppress(WrongState):
            app.get_run(run_id).resume()
            return True
        return False

    def cancel(self, run_id):
        run = app.get_run(run_id)
        run.cancel()
        effects = self._effects(run_id)
        if run.info().status is not Status.CANCELLED:
            return False
        self._effects_at_cancel.setdefault(run_id, effects)
        return True

    def retry(self, run_id):
        run = app.get_run(run_id)
        status = run.info().status
        if status not in (Status.CANCELLED, Status.FAILED):
            return False
        with self._rig.sessions.begin() as session:
            run.retry(session=session)
            reopening = Reopening(
                run_id=run_id,
                status=status.value,
                effects=self._effects(run_id),
                effects_at_cancel=self._effects_at_cancel.pop(run_id, None),
            )
            session.add(reopening)
        return True

    def release_all(self):
        """Once the faults are over, lets every stopped run go on, except an unexpected failure."""
        stopped = self._rig.rows(
            """SELECT id, status FROM {corral}runs WHERE status IN ('cancelled', 'failed')
               OR stage IS NOT NULL
               AND id IN (SELECT target FROM {corral}holds WHERE reason = 'paused')"""
        )
        for run_id, status in stopped:
            if status not in ("cancelled", "failed"):
                self.resume(run_id)
            elif status == "cancelled" or self._failed_by_design(run_id):
                self.retry(run_id)

    def _failed_by_design(self, run_id):
        run = app.get_run(run_id)
        errors = [failure.error for failure in run.failures()] or [run.info().error or ""]
        for error in errors:
            if not any(words in error for words in _BY_DESIGN):
                self.unexpected[run_id] = error
                return False
        self.failed_by_design.add(run_id)
        return True

    def _effects(self, run_id):
        return self._rig.rows("SELECT count(*) FROM effect WHERE run_id = :id", id=run_id)[0][0]
