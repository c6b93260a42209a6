"""The one loop that claims and calls jobs, lone actions and the steps of chains.

A workflow's own activity runs it on its one line, and each thread of an overflow runs it on many.
So every promise holds for both. A lone action or a chain counts as a line with one run.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol

from corral.db.pool import NoRoom
from corral.engine import adopting, deploys, expiry, gathering, shared_jobs, steps, ticks
from corral.engine.activity import Activity
from corral.engine.permits import Parked
from corral.model import timing
from corral.model.rows import RunRow
from corral.model.schedules import CHAIN_PREFIX
from corral.model.transitions import Transition
from corral.model.waits import Wait
from corral.store import claims, debouncing, lines
from corral.store.claims import Claim, Owner, Taken
from corral.store.runs import Fenced


@dataclass
class Blocked:
    """The run at the front can't begin, or this worker can't do it."""

    run: RunRow
    until: datetime | None = None
    """When to look again. Without it, something must wake the workflow."""


class Lines(Protocol):
    """The lines that one thread works on."""

    def take(self, activity: Activity) -> Claim[RunRow] | None:
        """The next claimed run, or None when the thread is to stop."""

    def take_more(self, wanted: Callable[[RunRow], bool], most: int) -> list[Claim[RunRow]]:
        """Runs of other lines that are claimed already, to share a transaction with the last."""

    def note(self, activity: Activity, job: RunRow) -> None:
        """Is told of a job that has committed behind its line's head, without being taken."""

    def give_back(self, activity: Activity, run: RunRow, blocked: Blocked | None) -> None:
        """Follows the work on a run that `take` gave, unless an outage or a timeout ended that."""


def work_through(activity: Activity, source: Lines) -> None:
    _disband(activity, source)  # A slow call or an outage may have interrupted one.
    while claim := source.take(activity):
        if company := gathering.gather(activity, claim, source.take_more):
            try:
                shared_jobs.work(activity, company)
            except NoRoom:
                company.has_begun = False
                _disband(activity, source)
                raise
            _disband(activity, source)
            continue
        blocked = None
        try:
            blocked = work(activity, claim)
        except Fenced:
            activity.forget()
        except NoRoom:
            source.give_back(activity, claim.run, None)
            raise
        source.give_back(activity, claim.run, blocked)


def _disband(activity: Activity, source: Lines) -> None:
    """Gives back the lines of a shared transaction that has ended, in whatever way."""
    if company := activity.company:
        shared_jobs.settle(activity, company)
        for head, *behind in company.lines:
            source.give_back(activity, head.claim.run, None)
            for job in behind:
                if job.claim.run.stage is None:
                    source.note(activity, job.claim.run)


def claim_next(
    activity: Activity, workflows: Collection[str], owner: Owner, *, has_slot: bool = True
) -> Iterator[tuple[str, Claim[RunRow] | Blocked | RunRow | None]]:
    """Claims each workflow's next run, or says what blocks it. None means that it has no live run.

    The workflows are of one queue or task. Without a slot, it gives a run that needs one as it is.
    """
    left = set(workflows)
    while left:  # A line whose debounced jobs have been merged gets another look.
        for claim in claim_ready(activity, left, owner) if has_slot else ():
            left.remove(claim.run.workflow)
            yield claim.run.workflow, claim
        if not left:
            return
        db, now = activity.db, activity.clock.now()
        with db.read() as connection:
            fronts = lines.fronts(db, connection, left, now, activity.registry.queues)
        yield from dict.fromkeys(left - fronts.keys()).items()
        left = set()
        for workflow, (run, is_held) in fronts.items():
            if blocked := _blocked(activity, run, is_held):
                yield workflow, blocked
                continue
            obstacle = deploys.obstacle(activity, run)
            # Neither recording a timeout nor leaving the run to another worker needs a slot.
            if not (has_slot or activity.faults or obstacle):
                yield workflow, run
            elif run.debounce_until and not obstacle:
                with db.write(durable=False) as connection:
                    debouncing.merge(db, connection, run, activity.clock.now())
                left.add(workflow)
            else:
                yield workflow, _take_over(activity, run, owner, obstacle)


def _blocked(activity: Activity, run: RunRow, is_held: bool) -> Blocked | None:
    db, now = activity.db, activity.clock.now()
    if run.is_early(now):
        return Blocked(run, run.scheduled_at)
    if run.status == "failed" or is_held:
        return Blocked(run)
    if run.debounce_until is None:
        return None
    with db.read() as connection:
        until = debouncing.ends_at(db, connection, run, now)
    return Blocked(run, until) if until > now else None


def claim_ready(
    activity: Activity, workflows: Collection[str], owner: Owner
) -> list[Claim[RunRow]]:
    """Claims, with one statement, the next runs that have nothing in their way."""
    order = lines.order_of(next(iter(workflows)), activity.registry.queues)
    return claims.of_next_runs(activity.db, workflows, order, owner, activity.clock.now())


def _take_over(
    activity: Activity, run: RunRow, owner: Owner, obstacle: Wait | None
) -> Claim[RunRow] | Blocked:
    """Claims a run that is not blocked, though it may have had an owner or waited for a worker."""
    if until := adopting.waits_until(activity, run):
        return Blocked(run, until)
    try:
        with activity.db.write(durable=False) as connection:
            if run.owner is None and obstacle:
                return Blocked(run, deploys.leave(activity, connection, run, obstacle))
            return claims.of_run(activity.db, connection, run, owner, activity.clock.now())
    except Taken:
        return Blocked(run, activity.clock.now() + timedelta(seconds=timing.TAKEN_RETRY))


def work(activity: Activity, claim: Claim[RunRow]) -> Blocked | None:
    """Calls the run's handler until the run ends or waits, or the activity's time is over.

    It also stops once a chain's next steps can share a transaction.
    """
    run = activity.note_claim(claim).row
    while run.owner:
        if run.has_expired(activity.clock.now()):
            with activity.db.write() as connection:
                expiry.end(activity, connection, run)
            break
        if wait := deploys.obstacle(activity, run):
            with activity.db.write(durable=False) as connection:
                return Blocked(run, deploys.leave(activity, connection, run, wait))
        try:
            (ticks.attempt if run.task.startswith(CHAIN_PREFIX) else steps.attempt)(activity, claim)
        except Parked:  # It stays its line's head, and the limit wakes it.
            with activity.db.write(durable=False) as connection:
                claim.write(connection, **Transition.WAIT.of(run), crashes=run.crashes)
            claim.committed()
            activity.release()
            return Blocked(run)
        if activity.over or (run.owner and gathering.may_lead(activity, run)):
            break
    return None
