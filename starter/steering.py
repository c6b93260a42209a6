"""The commands that steer a run, a line, a queue, or all that a filter matches."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from corral.api.run import Run
from corral.model import options
from corral.model.errors import InvalidInput, RunNotFound, WrongState
from corral.model.info import Status
from corral.model.waits import WaitKind
from corral.ops import details, selection, steering
from corral.ops.steering import VERBS, Verb
from corral.ops.words import counted, time_of
from corral.starter import common, flags, reports
from corral.starter.common import Filters, Json, chosen, person, tell, warn
from corral.store import searches
from corral.store.searches import Search
from corral.values.codec import Codec

_HOLDS = ("pause", "resume")
_SEND = "Give a run or --task, a name and a value, as in: corral send RUN approved true"


Named = Annotated[str | None, typer.Argument(metavar="[RUN]", help=common.RUN_HELP)]
Yes = Annotated[bool, typer.Option("--yes", help="Act on all that the filter matches.")]


class Target:
    """What a command steers. Its parameters are the flags that these commands share."""

    def __init__(
        self, run: Named = None, *, filters: Filters, yes: Yes = False, json: Json = False
    ):
        self.run, self.which, self.yes, self.json = run, filters.search(), yes, json
        self.queue, self.key, self.schedule = filters.queue, filters.key, filters.schedule
        if bool(self.run) == (self.which != Search()):
            raise InvalidInput(
                "Name either a run, a line with --queue and --key, or a filter such as --task."
            )
        if self.run:
            found = selection.named(chosen.app, self.run)
            self.run = None if found.is_line else found.run.id
            if found.is_line:
                self.queue, self.key = found.run.queue, found.run.key
                self.which = Search(queue=self.queue, key=self.key)
        self.is_queue = bool(self.queue) and self.which == Search(queue=self.queue, key=self.key)

    def steer(self, name: str, **given: Any) -> None:
        verb = VERBS[name]
        if self.schedule and self.which == Search(schedule=self.schedule) and name in _HOLDS:
            steering.steer_schedule(chosen.app, person(), verb, self.schedule)
            info = chosen.app.get_schedule(self.schedule).info()
            return tell(self.json, info, f"The schedule {info.name} is {verb.done}.")
        if self.is_queue and name in _HOLDS:
            return self._on_queue(verb)
        self.apply(verb, lambda id: steering.steer(chosen.app, person(), verb, id, **given))

    def apply(self, verb: Verb, act: Callable[[str], object]) -> None:
        app = chosen.app
        if self.run:
            act(self.run)
            info = Run(app, self.run).info()
            said = f"Run {info.id} of {info.task} is {info.status}."
            if info.wait and info.wait.kind is WaitKind.COMPENSATION:
                said += f" It waits for {info.waiting_for}."
            tell(self.json, details.document(app, info), said)
            return reports.warn_without_worker(info)
        self.which.statuses = self.which.statuses or verb.usual
        with app.reading() as (db, connection):
            span = 0, searches.last(db, connection)
            if not self.yes and not (self.is_queue and self.key is not None):
                matches = sum(searches.counts(db, connection, self.which, span).values())
                said = f"This matches {counted(matches, 'run')}. To go ahead, add --yes."
                raise InvalidInput(said if matches else "No run matches.")
        count = refused = 0
        for run_id, _, _ in searches.each(db, self.which, verb.from_the_back, span):
            try:
                count += act(run_id) is not False
            except (WrongState, RunNotFound) as error:
                refused += 1
                warn(str(error))
        tell(self.json, {"runs": count, "refused": refused}, f"{count:,} {verb.done}.")
        raise typer.Exit(int(refused > 0))

    def _on_queue(self, verb: Verb) -> None:
        queue = chosen.app.get_queue(self.queue or "")
        steering.steer_queue(chosen.app, person(), verb, queue, self.key)
        what = f"The queue {self.queue}" if self.key is None else f"The line {self.key}"
        tell(self.json, {"queue": self.queue, "key": self.key}, f"{what} is {verb.done}.")


_filtered = flags.grouped(filters=Filters)
_targeted = flags.grouped(target=_filtered(Target))


@_targeted
def pause(target: Target) -> None:
    """Let the calls under way commit, and no other begin."""
    target.steer("pause")


@_targeted
def resume(target: Target) -> None:
    """Lift a pause."""
    target.steer("resume")


@_targeted
def cancel(target: Target) -> None:
    """End runs now. The calls under way are rolled back, and what has committed stays."""
    target.steer("cancel")


@_targeted
def retry(
    *,
    max_iterations: Annotated[int | None, typer.Option(help="A chain's new cap.")] = None,
    target: Target,
) -> None:
    """Do what a failed, cancelled or capped run has not committed."""
    if max_iterations is None:
        return target.steer("retry")
    target.which.statuses = target.which.statuses or [Status.CAPPED]
    target.steer("retry", max_iterations=max_iterations)


@_targeted
def reschedule(
    at: Annotated[str, typer.Option(metavar="TIME", help="As 2027-01-31T09:00Z, now or +2h.")],
    target: Target,
) -> None:
    """Move the time that pending runs wait for."""
    target.steer("reschedule", at=time_of(at, "--at"))


_PACE_HELP = {"commit_every": "Most items in a transaction."}


@flags.grouped(given=flags.of_options(options.fields("adjustment"), _PACE_HELP))
def adjust(run: common.RunId, given: dict[str, Any], json: Json = False) -> None:
    """Change the pace of a bulk run that is under way."""
    Target(run, filters=Filters(), json=json).steer("adjust", **given)


@_filtered
def send(
    *,
    run: Named = None,
    name: Annotated[str, typer.Argument(metavar="NAME")] = "",
    value: Annotated[str | None, typer.Argument(metavar="VALUE", help="JSON, or text.")] = None,
    filters: Filters,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Send a message to a flow."""
    if value is None:  # With a filter there is no RUN, so the other arguments come one place early.
        run, name, value = None, run or "", name
        if not (value and filters.task):
            raise InvalidInput(_SEND)
    target = Target(run, filters=filters, yes=yes, json=json)
    app, verb, parsed = chosen.app, VERBS["send"], Codec(Any, "The value").parse(value)

    def deliver(run_id: str) -> None:
        wait = Run(app, run_id).info().wait
        try:
            steering.steer(app, person(), verb, run_id, name=name, value=parsed)
        except InvalidInput:  # 123 is text to a flow that waits for text.
            steering.steer(app, person(), verb, run_id, name=name, value=value)
        if wait and wait.kind is WaitKind.MESSAGE and wait.subject != name:
            warn(f"Run {run_id} waits for {wait.words()}. It keeps {name} until it asks for that.")

    target.apply(verb, deliver)
