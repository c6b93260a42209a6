"""An action on all runs that a filter matches: first their count, and then the work."""

import time
from dataclasses import dataclass, replace
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from corral.model.errors import RunNotFound, WrongState
from corral.ops import steering
from corral.ops.steering import VERBS, Verb
from corral.store import searches, undo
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


def steer(visit: Visit, verb: str) -> Response:
    if verb not in runs.ON_MANY:
        raise HTTPException(404, "There is no such action on many runs.")
    chosen, given = VERBS[verb], runs.given_in(visit)
    which = common.narrowed(visit, runs.filter_of(visit, given))
    which.statuses = _fitting(chosen, which)
    with visit.app.reading() as (db, connection):
        last = visit.number("last") or searches.last(db, connection)
        span = visit.number("first") or 0, last
        matches = searches.counts(db, connection, which, span) if which.statuses else {}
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
            _work(visit, chosen, replace(which, tasks=[*counts]), span, values, outcome)
        if outcome.left:
            onward = dict(zip(("first", "last"), outcome.left, strict=True))
            onward |= {"count": outcome.count, "refused": outcome.refused}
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
    deadline = time.monotonic() + SECONDS
    for run_id, task, left in searches.each(visit.app.visible, which, verb.from_the_back, span):
        try:
            actor = visit.require(verb.name, task)
            outcome.count += steering.steer(visit.app, actor, verb, run_id, **values)
        except (WrongState, RunNotFound) as error:
            outcome.refused, outcome.refusal = outcome.refused + 1, str(error)
        if time.monotonic() > deadline and left[0] <= left[1]:
            outcome.left = left
            return
