"""The commands that steer a run, a line, a queue, or all that a filter matches."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, NoReturn

import typer

from corral.api.run import Run
from corral.model import naming, options
from corral.model.errors import InvalidInput, WrongState
from corral.model.info import Status
from corral.model.schedules import schedule_of
from corral.model.waits import WaitKind
from corral.ops import details, many, selection, steering
from corral.ops.rescheduling import Move
from corral.ops.shown import Gone
from corral.ops.steering import VERBS, Verb
from corral.ops.words import counted, time_of
from corral.starter import common, flags, reports, unchanged
from corral.starter.common import Filters, Json, chosen, person, say_json, tell, warn
from corral.store import runs, searches
from corral.store.searches import Search
from corral.values.codec import Codec

_HOLDS = ("pause", "resume")
_STOPPED_BY_A_RULE = (Status.CAPPED, Status.EXPIRED)
_KEEP = "Send it even if the present wait has its answer. The flow keeps it for its next."
_SEND = "Give a run or --task, a name and a value, as in: corral send RUN approved true"


Named = Annotated[str | None, typer.Argument(metavar="[RUN]", help=common.RUN_HELP)]
Yes = Annotated[bool, typer.Option("--yes", help="Act on all that the filter matches.")]
IfNeeded = Annotated[
    bool, typer.Option("--if-needed", help="Exit 0, and not 1, if there is nothing to change.")
]


class Target:
    """What a command steers. Its parameters are the flags that these commands share."""

    def __init__(
        self,
        run: Named = None,
        *,
        filters: Filters,
        yes: Yes = False,
        if_needed: IfNeeded = False,
        json: Json = False,
    ):
        self.if_needed, self.is_ticks = if_needed, False
        self.run, self.which, self.yes, self.json = run, filters.search(), yes, json
        self.queue, self.key, self.schedule = filters.queue, filters.key, filters.schedule
        if bool(self.run) == (self.which != Search(tenant=self.which.tenant if run else None)):
            raise InvalidInput(
                "Name either a run, a line with --queue and --key, or a filter such as --task."
            )
        whole = Search(queue=self.queue, key=self.key, tenant=self.which.tenant)
        self.is_queue = bool(self.queue) and self.which == whole
        # Without --tenant, a key stands for the lines of all tenants.
        is_divided = bool(chosen.app.registry.tenant) and self.which.tenant is None
        self.is_line = self.is_queue and self.key is not None and not is_divided
        if self.run:
            found = selection.named(chosen.app, self.run)
            self.run = None if found.is_line else found.run.id
            if found.is_line:
                job, self.is_queue = found.run, True
                self.queue, self.key, self.is_line = job.queue, job.key, job.key is not None
                self.which = Search(queue=job.queue, key=job.key, line=job.workflow)
                chosen.confine_to(job.tenant if naming.tenant_of(job.workflow) else None)
            elif schedule := schedule_of(found.run.task):
                self.schedule, self.is_ticks = schedule, True
                self.which.schedule = schedule

    def steer(self, name: str, **given: Any) -> None:
        verb = VERBS[name]
        of_schedule = Search(schedule=self.schedule, tenant=self.which.tenant)
        if self.schedule and self.which == of_schedule and name in _HOLDS:
            return self._on_schedule(verb, self.schedule)
        if self.is_queue and name in _HOLDS:
            return self._on_queue(verb)
        return self.apply(verb, given)

    def apply(
        self, verb: Verb, given: dict[str, Any], one: Callable[[str], object] | None = None
    ) -> None:
        """`one` steers one run, where the verb's own method is not enough."""
        app = chosen.app
        if self.is_ticks:
            pausing = chosen.command("pause", "--schedule", self.schedule or "")
            raise InvalidInput(
                f"That makes the ticks of a schedule, which can't be {verb.done}. "
                f"To stop them: {pausing}"
            )
        if not self.run:
            return self._on_many(verb, given, one)
        if one:
            one(self.run)
        has_changed = bool(one) or steering.steer(app, person(), verb, self.run, **given)
        info = Run(app, self.run).info()
        if not has_changed:
            self._end_unchanged(details.document(app, info), unchanged.of_run(verb, info))
        now = f", with {info.priority} priority" * ("priority" in given)
        said = f"{unchanged.standing(info)}{now}."
        if info.wait and info.wait.kind is WaitKind.COMPENSATION:
            said += f" It waits for {info.waiting_for}."
        tell(self.json, details.document(app, info), said)
        return reports.warn_without_worker(info)

    def _on_many(
        self, verb: Verb, given: dict[str, Any], one: Callable[[str], object] | None
    ) -> None:
        app, which, actor = chosen.app, self.which, person()
        easily_missed = () if which.statuses or verb.name != "retry" else _STOPPED_BY_A_RULE
        which.statuses = which.statuses or verb.usual
        span, hint = (0, app.read(searches.last)), unchanged.left_out(verb, which, easily_missed)
        if not (self.yes or self.is_line):
            if not (found := unchanged.count(many.matching(verb, which))):
                raise InvalidInput(unchanged.of_filter(verb, which))
            said = f"This matches {counted(found, 'run')}. To go ahead, add --yes. {hint}"
            raise InvalidInput(said.rstrip())
        work = many.Many(app, verb, lambda _: actor, warn, given, one)
        try:
            for _ in work.finish(work.take(which, span), span):
                pass
        except BaseException:
            paused = " Until then, the rest may stay paused." * verb.grips
            warn(f"It stopped with {work.count:,} {verb.done}. To finish, repeat it.{paused}")
            raise
        outcome = {"runs": work.count, "refused": work.refused}
        moot = f"{counted(work.unchanged, 'matching run')} needed no change." * bool(work.unchanged)
        if not (work.count or work.refused):
            self._end_unchanged(outcome, moot or unchanged.of_filter(verb, which))
        tell(self.json, outcome, f"{work.count:,} {verb.done}.")
        for note in filter(None, (moot, hint)):
            warn(note)
        raise typer.Exit(int(work.refused > 0))

    def _on_schedule(self, verb: Verb, name: str) -> None:
        has_changed = steering.steer_schedule(chosen.app, person(), verb, name)
        info = chosen.app.get_schedule(name).info()
        if not has_changed:
            self._end_unchanged(info, unchanged.of_schedule(verb, info))
        tell(self.json, info, f"The schedule {name} is {verb.done}.")
        if info.status == "removed":
            warn("It has left the code, so it has no ticks.")

    def _on_queue(self, verb: Verb) -> None:
        if chosen.database:
            raise InvalidInput(f"To {verb.name} a queue or a line, give its app with --app.")
        queue, key, tenant = chosen.app.get_queue(self.queue or ""), self.key, chosen.app.tenant()
        has_changed = steering.steer_queue(chosen.app, person(), verb, queue, key)
        what = f"The queue {self.queue}" if key is None else f"The line {shlex.quote(key)}"
        outcome = {"queue": self.queue, "key": key} | ({"tenant": tenant} if tenant else {})
        whose = f" for the tenant {tenant}" * bool(tenant)
        left = unchanged.other_pauses(queue, key, tenant) if verb.name == "resume" else None
        if has_changed:
            tell(self.json, outcome, f"{what} is {verb.done}{whose}.")
        elif left:
            said = f"{what} has no pause of its own{whose}. {left[0]}"
            self._end_unchanged(outcome, said, is_as_asked=not left[1])
        else:
            self._end_unchanged(outcome, unchanged.of_queue(verb, what + whose, queue, key))
        if left:
            warn(left[0])
            raise typer.Exit(int(left[1]))
        if verb.name == "pause" and key is not None and not unchanged.has_jobs(queue, key):
            warn("It has no job so far. If you expected some, check the key.")

    def _end_unchanged(self, outcome: object, why: str, *, is_as_asked: bool = True) -> NoReturn:
        if self.json:
            say_json(outcome)
        warn(f"Nothing has changed. {why}")
        raise typer.Exit(0 if self.if_needed and is_as_asked else 1)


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
    """Do what a failed, cancelled, capped or expired run has not committed."""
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
    app, time = chosen.app, time_of(at, "--at")
    if target.run:
        move = Move.of_run(app.read(runs.get, target.run))
    else:
        which = replace(target.which, statuses=target.which.statuses or [Status.PENDING])
        move = Move.of_filter(app, which, (0, app.read(searches.last)))
    for text in move.notes() + move.warnings(time, app.now()):
        warn(text)
    if target.run and move.catches_up(time, app.now()) and not target.yes:
        raise InvalidInput("Nothing was moved. To go ahead, add --yes.")
    target.steer("reschedule", at=time)


_HELP = {"commit_every": "Most items in a transaction.", "priority": "high, normal or low."}


@flags.grouped(
    given=flags.of_options(options.fields("adjustment"), _HELP), target=_filtered(Target)
)
def adjust(target: Target, given: dict[str, Any]) -> None:
    """Change the priority of live runs, or the pace of bulk runs."""
    if not options.checked("adjustment", given):
        raise InvalidInput("Give what is to change, such as --priority high or --concurrency 2.")
    target.steer("adjust", **given)


@_filtered
def send(
    *,
    run: Named = None,
    name: Annotated[str, typer.Argument(metavar="NAME")] = "",
    value: Annotated[str | None, typer.Argument(metavar="VALUE", help="JSON, or text.")] = None,
    keep: Annotated[bool, typer.Option("--keep", help=_KEEP)] = False,
    filters: Filters,
    yes: Yes = False,
    if_needed: IfNeeded = False,
    json: Json = False,
) -> None:
    """Send a message to a flow."""
    if value is None:  # With a filter there is no RUN, so the other arguments come one place early.
        run, name, value = None, run or "", name
        if not (value and filters.task):
            raise InvalidInput(_SEND)
    target = Target(run, filters=filters, yes=yes, if_needed=if_needed, json=json)
    app, verb, parsed = chosen.app, VERBS["send"], Codec(Any, "The value").parse(value)

    def deliver(run_id: str) -> None:
        wait = Run(app, run_id).info().wait
        actor = person() if keep else steering.answering(app, person(), run_id, name)
        try:
            steering.steer(app, actor, verb, run_id, name=name, value=parsed)
        except InvalidInput:  # 123 is text to a flow that waits for text.
            steering.steer(app, actor, verb, run_id, name=name, value=value)
        except Gone as gone:
            raise WrongState(f"Run {run_id}: {gone} For its next wait, add --keep.") from None
        if wait and wait.kind is WaitKind.MESSAGE and wait.subject != name:
            warn(f"Run {run_id} waits for {wait.words()}. It keeps {name} until it asks for that.")

    target.apply(verb, {}, deliver)
