"""Steers all the runs that a filter matches. It grips them at once, and finishes in sets."""

import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from corral.api.app import App
from corral.model import options
from corral.model.errors import RunNotFound, WrongState
from corral.model.rows import RunRow
from corral.model.times import moment
from corral.model.turns import LEVELS
from corral.ops import steering
from corral.ops.audit import Actor
from corral.ops.steering import Verb
from corral.store import events, grips, moot, searches
from corral.store.events import Event
from corral.store.grips import Grip
from corral.store.searches import Search, Span
from corral.store.sets import SetSteering

SET = 500


def matching(verb: Verb, which: Search) -> Search:
    """`which`, with the runs that the same action took earlier and did not finish.

    Of the failed runs, a cancel matches only the jobs that hold their line.
    """
    if verb.name == "cancel":
        which = replace(which, can_stop=True)
    return replace(which, despite=grips.left_by(verb.name)) if verb.grips else which


@dataclass
class Many:
    """One action on many runs. It reaches only those of the present tenant."""

    app: App
    verb: Verb
    actor_for: Callable[[str], Actor]
    """Who acts on a task's runs. It raises if they may not."""
    on_refusal: Callable[[str], None]
    given: Mapping[str, Any] = field(default_factory=dict)
    """The arguments for the verb's method of `Run`."""
    one: Callable[[str], object] | None = None
    """Steers one run, in place of that method."""
    count: int = 0
    refused: int = 0
    unchanged: int = 0
    """How many were already as the action would leave them."""

    def take(self, which: Search, span: Span) -> Search:
        """Grips the runs, if the verb calls for that. Gives the filter for `finish`."""
        if self._is("reschedule"):
            moment(self.given["at"], "at")
        if not self.verb.grips:
            return which
        db, seen = self.app.binding.db, self.app.visible
        grip, is_cancel = Grip(self.verb.name, secrets.randbelow(10**9) + 1), self._is("cancel")
        with db.write() as connection:
            which = matching(self.verb, which)
            grip.take(db, connection, searches.live_ids(seen, connection, which, span))
        if is_cancel:
            for _ in self.finish(Search(grip=grip, claimed=True), span):
                pass  # The calls under way go first, or they could commit meanwhile.
        return Search(grip=grip)

    def finish(self, which: Search, span: Span) -> Iterator[Span]:
        """Steers a set of runs for each step, and gives the span that is left after it."""
        for found, left in searches.sets(self.app.visible, which, self._is("cancel"), span, SET):
            actors = {task: self.actor_for(task) for task in set(found.values())}
            done = self._together([*found], actors, which.grip)
            for run_id, task in found.items():
                if run_id not in done:
                    self._alone(run_id, actors[task], which.grip)
            yield left

    def _is(self, name: str) -> bool:
        return bool(self.verb.name == name)

    def _together(
        self, ids: Sequence[str], actors: dict[str, Actor], grip: Grip | None
    ) -> set[str]:
        db, now, detail = self.app.binding.db, self.app.now(), steering.detail_of(self.given)
        with db.write() as connection:
            together = SetSteering(db, connection, now)
            unchanged = moot.among(db, connection, self.verb.name, ids, self.given)
            done = self._steer(together, ids)
            if grip:
                grip.let_go(db, connection, [run.id for run in done], paused=self._is("pause"))
            happened = [
                Event(
                    run.id, now, actors[run.task].who, actors[run.task].via, self.verb.done, detail
                )
                for run in done
                if run.id not in unchanged
            ]
            events.add(db, connection, *happened)
        self.count += len(happened)
        self.unchanged += len(done) - len(happened)
        return {run.id for run in done}

    def _steer(self, together: SetSteering, ids: Sequence[str]) -> list[RunRow]:
        given = dict(self.given)
        match self.verb.name:
            case "pause":
                return together.pause_all(ids)
            case "resume":
                return together.resume_all(ids)
            case "cancel":
                return together.cancel_all(ids)
            case "reschedule":
                return together.reschedule_all(ids, given["at"])
            case "retry" if not given:
                return together.retry_all(ids, self._terms, self.app.registry.max_depth)
            case "adjust" if given.keys() == {"priority"}:
                level = LEVELS[options.checked("adjustment", given)["priority"]]
                return together.prioritize_all(ids, level)
        return []

    def _terms(self, run: RunRow) -> tuple[Mapping[str, Any], int | None]:
        registry = self.app.registry
        cap = registry.cap_of(run, {}) if registry.find(run.task, "chain") else None
        return registry.for_retry(run), cap

    def _alone(self, run_id: str, actor: Actor, grip: Grip | None) -> None:
        try:
            if self.one:
                self.one(run_id)
                self.count += 1
            elif steering.steer(self.app, actor, self.verb, run_id, **self.given):
                self.count += 1
            else:
                self.unchanged += 1
        except (WrongState, RunNotFound) as error:
            self.refused += 1
            self.on_refusal(str(error))
        if grip:
            with self.app.binding.db.write() as connection:
                SetSteering(self.app.binding.db, connection, self.app.now()).free(grip, run_id)
