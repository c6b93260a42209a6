"""An action on all runs that a filter matches: first their count, and then the work."""

import collections
import json
import time
from dataclasses import dataclass, replace
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from corral.ops import many
from corral.ops.audit import recording
from corral.ops.rescheduling import Move
from corral.ops.shown import Gone
from corral.ops.steering import VERBS, Verb
from corral.ops.subjects import REFUSED, OfFilter
from corral.store import events, searches, undo
from corral.store.grips import Grip
from corral.store.searches import Search, Span
from corral.web import forms, shown
from corral.web.views import actions, common, runs
from corral.web.visit import Visit

SECONDS = 5.0
"""How long one request works. The page then asks for the rest, so that no proxy times out."""
_LOOKED_AT = 100  # of a filter's events, of which each request adds one or two
_SUMS = ("count", "refused", "unchanged")


@dataclass
class Outcome:
    sums: dict[str, int]
    """The counters of `Many`, over all the requests so far."""
    left: Span | None = None
    """The first and last numbers of the runs that are still to do."""
    grip: int | None = None
    """The number of the grip that keeps them from beginning meanwhile."""


def steer(visit: Visit, verb: str) -> Response:
    """The last POST redirects to the outcome, so that a reload repeats nothing.

    One that leaves work to do answers with a form that sends itself. No GET does, since a link from
    another site could then set it off.
    """
    if verb not in runs.ON_MANY:
        raise HTTPException(404, "There is no such action on many runs.")
    chosen, given = VERBS[verb], runs.given_in(visit)
    which = common.narrowed(visit, runs.filter_of(visit, given))
    which.statuses = _fitting(chosen, which)
    outcome = Outcome({name: visit.number(name) or 0 for name in _SUMS})
    label = json.dumps([visit.tenant, given])
    subject, counts, withheld = _counted(visit, chosen, which, label)
    asked, is_done = [actions.new_time()] * (verb == "reschedule"), "done" in visit.query
    move = Move.of_filter(visit.app, subject.which, subject.span) if asked and counts else None
    onward = {name: visit.number(name) for name in ("first", "grip", *_SUMS)}
    onward["last"] = subject.span[1]
    status, gone, warned = 200, None, None
    if visit.is_post:
        values, status, is_done = forms.read(asked, visit.read_form()), 422, False
        if values and move:
            warned = actions.warning(visit, move, values)
        gone = shown.outdated(visit, subject)
        if values is not None and not (gone or warned):
            gone = _work(visit, chosen, subject, [*counts], values, outcome) if counts else None
            if not (gone or outcome.left):
                return visit.redirect("matching", verb, **given, done=1, **outcome.sums)
        status = 409 if gone else 200 if outcome.left else status
    if outcome.left:
        onward = {"first": outcome.left[0], "last": outcome.left[1], "grip": outcome.grip}
        onward |= outcome.sums
        state = shown.anew(visit, replace(subject, count=None))
    else:
        state = shown.form(visit, subject, gone)
    return visit.page(
        "matching",
        status,
        verb=chosen,
        given=given,
        which=which,
        address=visit.url("matching", verb, **given, **onward),
        statuses=[status.value for status in which.statuses or chosen.usual],
        counts=counts,
        withheld=withheld,
        state=state,
        asked=asked,
        notes=move.notes() if move else [],
        warned=warned,
        outcome=outcome if outcome.left or is_done else None,
        refusal=_refusal(visit, subject) if outcome.sums["refused"] else "",
    )


def _counted(
    visit: Visit, verb: Verb, which: Search, label: str
) -> tuple[OfFilter, dict[str, int], bool]:
    """The runs that the visitor may steer, their counts by task, and whether they see others."""
    wanted = many.matching(verb, which)
    if verb.grips and (number := visit.number("grip")):
        wanted = Search(grip=Grip(verb.name, number))
    with visit.app.reading() as (db, connection):
        span = visit.number("first") or 0, visit.number("last") or searches.last(db, connection)
        matches = searches.counts(db, connection, wanted, span) if which.statuses else {}
    matches.pop(undo.UNDO, None)  # Permission for an undo depends on what it takes back.
    counts = {task: count for task, count in matches.items() if visit.may(verb.name, task)}
    every = [*matches, *(task.name for task in visit.app.registry)]
    if not any(visit.may(verb.name, task) for task in every):
        raise HTTPException(403, f"You may not {verb.name} any run. Ask whoever runs the app.")
    others = sorted(matches.keys() - counts)
    wanted = replace(wanted, other_than=[*wanted.other_than, *others, undo.UNDO])
    total = None if "count" in visit.query else sum(counts.values())
    subject = OfFilter(verb.done, wanted, span, label, total)
    return subject, counts, any(visit.may("view", task) for task in others)


def _fitting(verb: Verb, which: Search) -> list[Any]:
    """The filter's statuses that `verb` can act on, so that the count is of what will change."""
    return [each for each in which.statuses or verb.usual if each in verb.possible]


def _work(
    visit: Visit,
    verb: Verb,
    subject: OfFilter,
    tasks: list[str],
    values: dict[str, Any],
    outcome: Outcome,
) -> Gone | None:
    """It adds to `outcome`, unless the request is refused."""
    actors = {task: visit.require(verb.name, task) for task in tasks}
    actor, refusals = actors[tasks[0]], collections.deque[str](maxlen=1)
    try:
        with recording(visit.app, shown.by(visit, actor, subject)) as session:
            session.record(subject.name, f"{verb.done} all that match")
    except Gone as gone:
        return gone
    deadline, span = time.monotonic() + SECONDS, subject.span
    work = many.Many(visit.app, verb, actors.__getitem__, refusals.append, values)
    which = replace(subject.which, tasks=tasks)
    which = which if which.grip else work.take(which, span)
    for left in work.finish(which, span):
        if time.monotonic() > deadline and left[0] <= left[1]:
            outcome.left, outcome.grip = left, which.grip.number if which.grip else None
            break
    for name in _SUMS:
        outcome.sums[name] += getattr(work, name)
    if refusals:
        with recording(visit.app, actor) as session:
            session.record(subject.name, REFUSED, refusals[0])
    return None


def _refusal(visit: Visit, subject: OfFilter) -> str:
    """Why the visitor's last run was refused. It is stored, so that no address can word it."""
    latest = visit.app.read(events.latest, subject.name, _LOOKED_AT)
    return next((e.detail for e in latest if (e.action, e.who) == (REFUSED, visit.person)), "")
