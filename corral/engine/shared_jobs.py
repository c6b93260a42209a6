"""Calls a company's jobs, actions and steps in one transaction, and commits all their receipts.

Only a success is recorded here. Whatever goes wrong rolls the transaction back, and the call that
was under way is made again in a transaction of its own, where its failure or timeout is its own.
"""

from __future__ import annotations

import collections
import contextlib
import time

from corral.engine import gathering, receipts, sharing, steps
from corral.engine.activity import Abandoned, Activity
from corral.engine.attempts import transact
from corral.engine.company import Company, Member, next_call
from corral.engine.gathering import Terms
from corral.engine.separator import Separator
from corral.engine.transaction import Redo, Transaction
from corral.model import limits, timing
from corral.model.faults import CallId
from corral.model.options import Settings
from corral.model.transitions import Transition
from corral.store import claims, shared_claims, upcoming
from corral.store.runs import Fenced
from corral.tasks import tracing


def work(activity: Activity, company: Company) -> None:
    """Makes one transaction. `settle` must follow, whatever becomes of it."""
    first = company.lines[0][0].claim
    first.sharing_in = activity.habits.name
    isolation = activity.registry[first.run.current.task].options.get("isolation")
    settings = Settings.of(
        {"database_only": True, "isolation": isolation, "timeout": timing.SLOW_SHARED_JOB}
    )

    def body(transaction: Transaction) -> None:
        link = transaction.link
        link.shared = transaction.scope.is_shared = True
        try:
            _work_in(activity, company, transaction)
        except BaseException as error:
            if transaction.is_done or isinstance(error, Abandoned):
                raise
            if not link.dead and (link.trouble or isinstance(error, Fenced)):
                company.is_calls_fault = False
            company.last_call = link.caller
            company.has_conflicted = link.trouble == "conflict"
            raise Redo from None  # The `around` functions see only errors that are recorded.
        finally:
            company.made_app_wait, transaction.scope.is_shared = link.give_way, False

    every = [each.claim for each in company.members]
    with contextlib.suppress(Redo, Fenced):
        company.has_committed = not transact(activity, every, settings, body, is_lazy=False)


def _work_in(activity: Activity, company: Company, transaction: Transaction) -> None:
    db, first = activity.db, company.lines[0][0].claim.run
    separator = Separator(transaction)
    # From now on a cancel finds the transaction, and one that came earlier shows in the rows.
    if separator.obstacle or not db.add_tag(transaction.link, claims.shared_tag(activity.name)):
        raise Redo
    _check(activity, company.lines)
    known = len(activity.habits.read_by_arounds)
    terms_of = gathering.beside(activity, first)  # The `around` functions may have read more.
    waiting = collections.deque((line, 0) for line in company.lines)
    began, stored = time.monotonic(), 0
    while waiting and company.calls < company.most and stored < limits.VALUE_BYTES:
        line, place = waiting.popleft()
        member = line[place]
        if (terms := terms_of(member.run)) is None:
            continue
        if company.calls and (activity.stopping.is_set() or separator.next()):
            break
        _call(activity, company, transaction, member, terms)
        if sharing.reads_runs(separator.schema, transaction.link.sent):
            raise Redo
        stored += len(member.run.result or "")
        if "owner" not in member.receipt:  # It is a chain, whose next step is due.
            waiting.append((line, place))
        elif place + 1 < len(line):
            waiting.append((line, place + 1))
    company.seconds = time.monotonic() - began
    transaction.session.flush_strictly()
    if len(activity.habits.read_by_arounds) > known:  # A listener of theirs has read still more.
        raise Fenced
    _commit(activity, company, transaction)


def _call(
    activity: Activity, company: Company, transaction: Transaction, member: Member, terms: Terms
) -> None:
    run, link, began = member.run, transaction.link, time.perf_counter()
    company.last_call = link.caller = next_call(run)
    company.is_calls_fault = True
    company.calls += 1
    member.calls += 1
    activity.habits.shared_calls += 1
    member.record({"started_at": run.started_at or activity.clock.now()})
    if run.expires_at:
        member.record({"expires_at": None})
    transaction.turn_to(run)
    transaction.begin_call(CallId.at(run.iterations))
    transaction.watch.timeout = min(terms.settings.timeout, timing.SLOW_SHARED_JOB)
    try:
        with tracing.span(run):
            outcome = steps.call(transaction, terms.definition, run, terms.args)
    finally:
        took = time.perf_counter() - began
        member.seconds += took
    is_spoiled = link.dead or link.entangled or transaction.scope.must_run_alone
    if is_spoiled or took > terms.settings.timeout:
        raise Redo
    member.record(steps.receipt(activity, run, outcome))


def _check(activity: Activity, planned: list[list[Member]]) -> None:
    """Asks outside the transaction, whose snapshot would show no later pause, cancel or retry."""
    expected = [[each.claim.run for each in line] for line in planned if line]
    if not (expected and upcoming.begin_with(activity.db, expected, activity.clock.now())):
        raise Fenced


def _commit(activity: Activity, company: Company, transaction: Transaction) -> None:
    called = [[each for each in line if each.calls] for line in company.lines]
    transaction.begin_call(transaction.watch.call)
    transaction.watch.timeout = timing.SLOW_SHARED_JOB
    _check(activity, called)  # No job that has begun since a pause may commit.
    members = [each for line in called for each in line]
    for each in members:
        row = each.claim.row
        if "owner" not in each.receipt:
            each.receipt |= Transition.WAIT.of(each.run) | {"owner": None}
        each.receipt |= {"calls": row.calls + each.calls, "seconds": row.seconds + each.seconds}
        each.receipt["transactions"] = row.transactions + 1

    def write() -> None:
        written = ((each.claim, each.receipt) for each in members)
        shared_claims.write_all(activity.db, transaction.link, written)
        for each in members:
            if receipts.needs_follow_up(each.run, each.receipt):
                receipts.follow(activity, each.run, each.receipt, transaction.own)

    transaction.commit_with(write)


def settle(activity: Activity, company: Company) -> None:
    """Releases the runs that got no receipt, so that they are claimed anew."""
    done = [each for each in company.members if each.calls and company.has_committed]
    spent = [
        (each.claim.row, each.calls, each.seconds)
        for each in company.members
        if each.claim.row.owner or (each.calls and not company.has_committed)
    ]
    if spent:
        shared_claims.release_all(activity.db, activity.name, spent)
    activity.company = None
    activity.forget()
    activity.habits.learn(company)
    for each in done:
        steps.report(activity.worker, each.claim.run, each.calls)
