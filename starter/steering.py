"""`pause`, `resume`, `cancel`, `retry`, `reschedule` and `send`: on a run, a line or a filter."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from corral.api.queues import Whole
from corral.api.run import Keep, Run
from corral.model.errors import InvalidInput
from corral.model.info import Status
from corral.ops import selection
from corral.ops.words import counted, time_of
from corral.starter import common, reports
from corral.starter.common import chosen, tell, warn
from corral.store import searches
from corral.store.reading import Filter
from corral.values.codec import Codec

_LIVE = [Status.PENDING, Status.CALCULATING, Status.PAUSED]
_SEND = "Give a run or --task, a name and a value, as in: corral send RUN approved true"


@dataclass
class Target:
    """The options that every one of these commands has."""

    run: Annotated[str | None, typer.Argument(metavar="[RUN]")] = None
    task: common.TaskFilter = None
    status: common.StatusFilter = None
    queue: common.QueueFilter = None
    key: common.KeyFilter = None
    due_after: common.DueAfter = None
    due_before: common.DueBefore = None
    yes: Annotated[bool, typer.Option("--yes", help="Act on all that the filter matches.")] = False
    json: common.Json = False

    def __post_init__(self) -> None:
        self.which = selection.filter_of(chosen.app, vars(self))
        if bool(self.run) == (self.which != Filter()):
            raise InvalidInput(
                "Name either a run, a line with --queue and --key, or a filter such as --task."
            )
        self.is_queue = bool(self.queue) and self.which == Filter(queue=self.queue, key=self.key)

    def apply(self, done: str, act: Callable[[Run[Any]], None], usual: list[Status]) -> None:
        """`usual` are the statuses that a filter means if it names none."""
        if self.run:
            run = chosen.app.get_run(self.run)
            act(run)
            info = run.info()
            tell(self.json, info, f"Run {run.id} of {info.task} is {info.status}.")
            return reports.warn_without_worker(info)
        self.which.statuses = self.which.statuses or usual
        if not self.yes and not (self.is_queue and self.key is not None):
            with chosen.app.reading() as (db, connection):
                matches = counted(searches.count(db, connection, self.which), "run")
            raise InvalidInput(f"This matches {matches}. To go ahead, add --yes.")
        count = refused = 0
        for refusal in selection.steer(chosen.app, self.which, act):
            count, refused = count + (not refusal), refused + bool(refusal)
            if refusal:
                warn(str(refusal))
        tell(self.json, {"runs": count, "refused": refused}, f"{count:,} {done}.")
        raise typer.Exit(int(refused > 0))

    def on_queue(self, verb: str) -> None:
        queue = chosen.app.get_queue(self.queue or "")
        getattr(queue, verb)(Whole.QUEUE if self.key is None else self.key)
        what = f"The queue {self.queue}" if self.key is None else f"The line {self.key}"
        tell(self.json, {"queue": self.queue, "key": self.key}, f"{what} is {verb}d.")


def _targeted(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of `Target` in place of the command's first parameter."""
    run, *shared = inspect.signature(Target, eval_str=True).parameters.values()
    _, *own = inspect.signature(command, eval_str=True).parameters.values()

    @functools.wraps(command)
    def call(**given: Any) -> None:
        if "value" in given and given["value"] is None:  # with a filter, no run stands first
            given["run"], given["name"], given["value"] = None, given["run"], given["name"]
            if not (given["value"] and given["task"]):
                raise InvalidInput(_SEND)
        extra = {each.name: given.pop(each.name) for each in own}
        command(Target(**given), **extra)

    every = [each.replace(kind=each.KEYWORD_ONLY) for each in (run, *own, *shared)]
    vars(call)["__signature__"] = inspect.Signature(every)
    call.__annotations__ = {each.name: each.annotation for each in every}
    return call


@_targeted
def pause(target: Target) -> None:
    """Let the calls under way commit, and no other begin."""
    if target.is_queue:
        return target.on_queue("pause")
    return target.apply("paused", Run.pause, _LIVE[:2])


@_targeted
def resume(target: Target) -> None:
    """Lift a pause."""
    if target.is_queue:
        return target.on_queue("resume")
    return target.apply("resumed", Run.resume, [Status.PAUSED])


@_targeted
def cancel(target: Target) -> None:
    """End runs now. The calls under way are rolled back, and what has committed stays."""
    target.apply("cancelled", Run.cancel, _LIVE)


@_targeted
def retry(
    target: Target,
    max_iterations: Annotated[int | None, typer.Option(help="A chain's new cap.")] = None,
) -> None:
    """Do what a failed, cancelled or capped run has not committed."""
    cap = Keep.CAP if max_iterations is None else max_iterations
    usual = [Status.FAILED if max_iterations is None else Status.CAPPED]
    target.apply("retried", lambda run: run.retry(max_iterations=cap), usual)


@_targeted
def reschedule(
    target: Target,
    at: Annotated[str, typer.Option(metavar="TIME", help="As 2027-01-31T09:00Z, now or +2h.")],
) -> None:
    """Move the time that pending runs wait for."""
    time = time_of(at, "--at")
    target.apply("rescheduled", lambda run: run.reschedule(time), [Status.PENDING])


@_targeted
def send(
    target: Target,
    name: Annotated[str, typer.Argument(metavar="NAME")] = "",
    value: Annotated[str | None, typer.Argument(metavar="VALUE", help="JSON, or text.")] = None,
) -> None:
    """Send a message to a flow."""
    parsed = Codec(Any, "The value").parse(value or "")

    def deliver(run: Run[Any]) -> None:
        why = run.info().waiting_for or ""
        try:
            run.send(name, parsed)
        except InvalidInput:
            run.send(name, value)  # 123 is text to a flow that waits for text
        if why.startswith("the message ") and why != f"the message {name}":
            warn(f"Run {run.id} waits for {why}. It keeps {name} until it asks for that.")

    target.apply("sent the message", deliver, _LIVE)
