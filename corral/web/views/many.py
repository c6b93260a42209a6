"""An action on all runs that a filter matches: first their count, and then the work."""

import time
from dataclasses import dataclass, replace
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from corral.ops import many
from corral.ops.steering import VERBS, Verb
from corral.store import searches, undo
from corral.store.grips import Grip
from corral.store.searches import Search
from corral.web import forms
from corral.web.views import common, runs
from corral.web.views.actions import new_time
from corral.web.visit import Visit

SECONDS = 5.0
"""How long one request works. The page then asks for the rest, so that no proxy times out."""


@dataclass
class Outcome:
    count: int
    refused: int
    refusal: str = ""
    left: tuple[int, int] | None = None
    """The first and last numbers of the runs that are still to do."""
    grip: int | None = None
    """The number of the grip that keeps them from beginning meanwhile."""


def steer(visit: Visit, verb: str) -> Response:
    if verb not in runs.ON_MANY:
        raise HTTPException(404, "There is no such action on many runs.")
    chosen, given = VERBS[verb], runs.given_in(visit)
    which = common.narrowed(visit, runs.filter_of(visit, given))
    which.statuses = _fitting(chosen, which)
    wanted = many.matching(chosen, which)
    if chosen.grips and (number := visit.number("grip")):
        wanted = Search(grip=Grip(chosen.name, number))
    with visit.app.reading() as (db, connection):
        last = visit.number("last") or searches.last(db, connection)
        span = visit.number("first") or 0, last
        matches = searches.counts(db, connection, wanted, span) if which.statuses else {}
    matches.pop(undo.UNDO, None)  # Permission for an undo depends on what it takes back.
    counts = {task: count for task, count in matches.items() if visit.may(chosen.name, task)}
    every = [*matches, *(task.name for task in visit.app.registry)]
    if not any(visit.may(chosen.name, task) for task in every):
        raise HTTPException(403, f"You may not {verb} any run. Ask whoever runs the app.")
    asked, outcome = [new_time()] * (verb == "reschedule"), None
    total = sum(counts.values())
    onward: dict[str, Any] = {"last": last, "shown": total}
    has_grown = visit.is_post and total > (visit.number("shown") or total)
    values = forms.read(asked, visit.read_form()) if visit.is_post else None
    if values is not None and not has_grown:
        outcome = Outcome(visit.number("count") or 0, visit.number("refused") or 0)
        if counts:
            _work(visit, chosen, replace(wanted, tasks=[*counts]), span, values, outcome)
        if outcome.left:
            onward = dict(zip(("first", "last"), outcome.left, strict=True))
            onward |= {"count": outcome.count, "refused": outcome.refused, "grip": outcome.grip}
    return visit.page(
        "matching",
        422 if visit.is_post and not outcome else 200,
        verb=chosen,
        given=given,
        which=which,
        address=visit.url("matching", verb, **given, **onward),
        statuses=[status.value for status in which.statuses or chosen.usual],
        counts=counts,
        withheld=any(visit.may("view", task) for task in matches.keys() - counts),
        has_grown=has_grown,
        asked=asked,
        outcome=outcome,
    )


def _fitting(verb: Verb, which: Search) -> list[Any]:
    """The filter's statuses that `verb` can act on, so that the count is of what will change."""
    return [each for each in which.statuses or verb.usual if each in verb.possible]


def _work(
    visit: Visit,
    verb: Verb,
    which: Search,
    span: tuple[int, int],
    values: dict[str, Any],
    outcome: Outcome,
) -> None:
    def note(refusal: str) -> None:
        outcome.refusal = refusal

    deadline = time.monotonic() + SECONDS
    actors = {task: visit.require(verb.name, task) for task in which.tasks}
    work = many.Many(visit.app, verb, actors.__getitem__, note, values)
    which = which if which.grip else work.take(which, span)
    for left in work.finish(which, span):
        if time.monotonic() > deadline and left[0] <= left[1]:
            outcome.left, outcome.grip = left, which.grip.number if which.grip else None
            break
    outcome.count += work.count
    outcome.refused += work.refused
