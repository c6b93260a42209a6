"""Works through a workflow's runs: a line's jobs, a chain's steps, or one action."""

from __future__ import annotations

from datetime import datetime, timedelta

from corral.engine import deploys, jobs, line_reports
from corral.engine.activity import Activity
from corral.engine.jobs import Blocked
from corral.engine.watchdog import blocking_activity
from corral.model.contract import ActivityResult, Then
from corral.model.rows import RunRow
from corral.store import lines, outbox
from corral.store.claims import Claim
from corral.store.runs import Fenced

_LATE = timedelta(seconds=1)


@blocking_activity
def work_jobs(activity: Activity) -> ActivityResult:
    notes = activity.input.line
    if activity.claim and activity.claim.row.stage:  # A cancel or a timeout has interrupted it.
        notes.front = activity.claim.run.id
    while not activity.over:
        found = _claim_next(activity)
        if found is None:
            return _result(activity, "over")
        if isinstance(found, Claim):
            claim = found
            try:
                found = jobs.work(activity, claim)
            except Fenced:
                activity.forget()
            line_reports.note(notes, claim.row)
        if isinstance(found, Blocked):
            run, until = found.run, found.until
            if until is None or run.attempt or run.wait or not activity.waits(until):
                _back_up_timer(activity, found)
                return _result(activity, "wait", found.until, run)
    return _result(activity, "again")


def _claim_next(activity: Activity) -> Claim[RunRow] | Blocked | None:
    """None if the workflow has no live run. Only a run that can begin waits for a slot."""
    name = activity.input.workflow
    while True:
        if activity.ticket.has_slot:
            activity.take_slot()
            if claimed := jobs.claim_ready(activity, [name], activity.owner):
                return claimed[0]
        if (front := jobs.fronts(activity, [name]).get(name)) is None:
            return None
        if blocked := jobs.blocked(activity, front):
            return blocked
        # Neither recording a timeout nor leaving the run to another worker needs a slot.
        if (
            activity.ticket.has_slot
            or activity.faults
            or deploys.obstacle(activity.registry, front.run)
        ):
            return jobs.claim_front(activity, front.run, activity.owner)
        activity.take_slot()


def _back_up_timer(activity: Activity, blocked: Blocked) -> None:
    """When thousands of timers fire at once, these rows let the overflow do the work sooner."""
    run, until = blocked.run, blocked.until
    if until and not run.wait:
        with activity.db.write(durable=False) as connection:
            outbox.add(
                activity.db,
                connection,
                [outbox.row(run.workflow, run.kind, "timer", until + _LATE)],
            )


def _result(
    activity: Activity,
    then: Then,
    until: datetime | None = None,
    front: RunRow | None = None,
) -> ActivityResult:
    if lines.is_line(activity.input.workflow):
        return line_reports.result(activity, then, until, front)
    return activity.result(activity.input.run_id, then, until)
