"""Chooses the runs that share a transaction, from those that are ready. None waits for company."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

from corral.engine import around, deploys
from corral.engine.activity import Activity
from corral.engine.company import Company, Member, next_call
from corral.model.kinds import CALLED_IN_SEQUENCE
from corral.model.options import Settings, from_a_row
from corral.model.rows import RunRow
from corral.store import lines, upcoming
from corral.store.claims import Claim
from corral.tasks.definition import Definition

TakeMore = Callable[[Callable[[RunRow], bool], int], list[Claim[RunRow]]]


class Terms(NamedTuple):
    """What a run's next call is made with."""

    definition: Definition
    settings: Settings
    args: str


def terms(activity: Activity, run: RunRow) -> Terms | None:
    """None if the run's next call needs a transaction of its own.

    One that has failed or crashed is likely to do so again. One with a limit must wait its turn.
    """
    step = run.current
    definition = activity.registry.find(step.task, *CALLED_IN_SEQUENCE)
    if definition is None or not definition.options.get("database_only"):
        return None
    if activity.worker.groups.obstacle(step.task):
        return None
    settings = definition.settings(run, from_a_row(step.options))
    if run.attempt or run.crashes or settings.limit or next_call(run) in activity.habits.alone:
        return None
    if run.expires_at and run.has_expired(activity.clock.now()):
        return None
    return Terms(definition, settings, step.args)


def beside(activity: Activity, first: RunRow) -> Callable[[RunRow], Terms | None]:
    """As `terms`, for calls in the transaction that is begun for `first`."""
    read = sorted(activity.habits.read_by_arounds.copy())

    def setting(run: RunRow, its: Terms | None) -> object:
        return its and (its.settings.isolation, around.as_seen(run, read))

    wanted = setting(first, terms(activity, first))

    def if_alike(run: RunRow) -> Terms | None:
        if (run.context, run.priority) != (first.context, first.priority):
            return None
        its = terms(activity, run)
        return its if setting(run, its) == wanted else None

    return if_alike


def may_lead(activity: Activity, run: RunRow) -> bool:
    """Whether the run's next call may be the first of several in a transaction."""
    return (
        not (activity.faults or activity.workload.calls)
        and terms(activity, run) is not None
        and activity.habits.size > 1
        and "run_id" not in activity.habits.read_by_arounds
    )


def gather(activity: Activity, claim: Claim[RunRow], take_more: TakeMore) -> Company | None:
    """Gives the activity a company that begins with `claim`, if there is one to be had."""
    run, registry = activity.note_claim(claim).run, activity.registry
    if run.crashes:
        activity.habits.crashed()
    if terms(activity, run) is None:
        return None
    activity.habits.met_one_that_may_share()
    if not may_lead(activity, run) or deploys.obstacle(activity, run):
        return None
    most, is_alike = activity.habits.size, beside(activity, run)
    heads = [claim, *take_more(lambda other: is_alike(other) is not None, most - 1)]
    company = Company([[Member(each)] for each in heads], most)
    activity.claim, activity.company = None, company
    # Where the newest job goes first, the next is not known until this one has ended.
    order = lines.order_of(run.workflow, registry.queues)
    if run.traits.shares_a_line and not order.newest_first and len(heads) < most:
        each_line = math.ceil(most / len(heads)) - 1
        names = [each.run.workflow for each in heads]
        behind = upcoming.behind_heads(activity.db, names, order, each_line, activity.clock.now())
        for name, line in zip(names, company.lines, strict=True):
            jobs = itertools.takewhile(is_alike, behind[name])
            line += [Member(Claim(activity.db, job, job)) for job in jobs]
    if len(company.members) == 1 and not run.traits.has_steps:
        activity.claim, activity.company = claim, None
    return activity.company
