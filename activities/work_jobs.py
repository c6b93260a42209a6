"""Works through a workflow's runs: a line's jobs, a chain's steps, or one action."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta

from corral.engine import jobs, line_reports
from corral.engine.activity import Activity
from corral.engine.jobs import Blocked
from corral.engine.watchdog import blocking_activity
from corral.model import naming, timing
from corral.model.contract import ActivityResult, Then
from corral.model.rows import RunRow
from corral.store import lines, outbox
from corral.store.claims import Claim


@blocking_activity
def work_jobs(activity: Activity) -> ActivityResult:
    if activity.claim and activity.claim.row.stage:  # A cancel or a timeout has interrupted it.
        activity.input.line.front = activity.claim.run.id
    jobs.work_through(activity, line := _OwnLine(activity.input.workflow))
    until, front = (line.blocked.until, line.blocked.run) if line.blocked else (None, None)
    if naming.is_line(line.name):
        return line_reports.result(activity, line.then, until, front)
    return activity.result(activity.input.run_id, line.then, until)


class _OwnLine:
    def __init__(self, name: str) -> None:
        self.name = name
        self.then: Then = "again"
        self.blocked: Blocked | None = None
        """What the workflow is to wait for."""

    def take(self, activity: Activity) -> Claim[RunRow] | None:
        """Only a run that can begin waits for a slot."""
        scheduler = activity.worker.scheduler
        while self.then == "again" and not activity.over:
            # While others wait too, the run's own priority must decide who gets the slot.
            front = self._front(activity, activity.ticket.has_slot and not scheduler.waiting)
            if isinstance(front, RunRow):
                activity.take_slot_to_claim(activity.request_for(front))
                front = self._front(activity, has_slot=True)
            if isinstance(front, Claim):
                return front
            if isinstance(front, Blocked):
                self._wait(activity, front)
            else:
                self.then = "over"
        return None

    def _front(self, activity: Activity, has_slot: bool) -> Claim[RunRow] | Blocked | RunRow | None:
        found = jobs.claim_next(activity, [self.name], activity.owner, has_slot=has_slot)
        return dict(found)[self.name]

    def take_more(self, wanted: Callable[[RunRow], bool], most: int) -> list[Claim[RunRow]]:
        return []

    def note(self, activity: Activity, job: RunRow) -> None:
        line_reports.note(activity.input.line, job)

    def give_back(self, activity: Activity, run: RunRow, blocked: Blocked | None) -> None:
        self.note(activity, run)
        if blocked:
            self._wait(activity, blocked)
        elif lines.ends_with(run):
            self.then = "over"

    def _wait(self, activity: Activity, blocked: Blocked) -> None:
        """Sleeps through a short wait, and leaves any other to the workflow."""
        run, until = blocked.run, blocked.until
        if activity.next_group:
            self.then, self.blocked = "wait", blocked
            return
        if until and not (run.attempt or run.wait) and activity.waits(until):
            return
        self.then, self.blocked = "wait", blocked
        if until and not run.wait:
            # When thousands of timers fire at once, such rows let the overflow do the work sooner.
            late = until + timedelta(seconds=timing.BACKUP_TIMER)
            backup = outbox.row(run.workflow, run.kind, run.priority, "timer", late)
            with activity.db.write(durable=False) as connection:
                outbox.add(activity.db, connection, [backup])
