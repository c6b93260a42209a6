"""The commands that steer a run, a line, a queue, or all that a filter matches."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from corral.api.queues import Queue
from corral.api.run import Run
from corral.model import naming, options
from corral.model.errors import InvalidInput
from corral.model.info import Status
from corral.model.waits import WaitKind
from corral.ops import details, many, selection, steering
from corral.ops.steering import VERBS, Verb
from corral.ops.words import counted, time_of
from corral.starter import common, flags, reports
from corral.starter.common import Filters, Json, chosen, person, tell, warn
from corral.store import holds, searches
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
                chosen.confine(job.tenant if naming.tenant_of(job.workflow) else None)

    def steer(self, name: str, **given: Any) -> None:
        verb = VERBS[name]
        of_schedule = Search(schedule=self.schedule, tenant=self.which.tenant)
        if self.schedule and self.which == of_schedule and name in _HOLDS:
            steering.steer_schedule(chosen.app, person(), verb, self.schedule)
            info = chosen.app.get_schedule(self.schedule).info()
            return tell(self.json, info, f"The schedule {info.name} is {verb.done}.")
        if self.is_queue and name in _HOLDS:
            return self._on_queue(verb)
        self.apply(verb, given)

    def apply(
        self, verb: Verb, given: dict[str, Any], one: Callable[[str], object] | None = None
    ) -> None:
        """`one` steers one run, where the verb's own method is not enough."""
        app, actor = chosen.app, person()
        if self.run:
            one(self.run) if one else steering.steer(app, actor, verb, self.run, **given)
            info = Run(app, self.run).info()
            now = f", with {info.priority} priority" * ("priority" in given)
            said = f"Run {info.id} of {info.task} is {info.status}{now}."
            if info.wait and info.wait.kind is WaitKind.COMPENSATION:
                said += f" It waits for {info.waiting_for}."
            tell(self.json, details.document(app, info), said)
            return reports.warn_without_worker(info)
        self.which.statuses = self.which.statuses or verb.usual
        with app.reading() as (db, connection):
            span = 0, searches.last(db, connection)
            if not (self.yes or self.is_line):
                found = searches.counts(db, connection, many.matching(verb, self.which), span)
                said = (
                    f"This matches {counted(sum(found.values()), 'run')}. To go ahead, add --yes."
                )
                raise InvalidInput(said if found else "No run matches.")
        work = many.Many(app, verb, lambda _: actor, warn, given, one)
        try:
            for _ in work.finish(work.take(self.which, span), span):
                pass
        except BaseException:
            paused = " Until then, the rest may stay paused." * verb.grips
            warn(f"It stopped with {work.count:,} {verb.done}. To finish, repeat it.{paused}")
            raise
        outcome = {"runs": work.count, "refused": work.refused}
        tell(self.json, outcome, f"{work.count:,} {verb.done}.")
        raise typer.Exit(int(work.refused > 0))

    def _on_queue(self, verb: Verb) -> None:
        if chosen.database:
            raise InvalidInput(f"To {verb.name} a queue or a line, give its app with --app.")
        queue, tenant = chosen.app.get_queue(self.queue or ""), chosen.app.tenant()
        steering.steer_queue(chosen.app, person(), verb, queue, self.key)
        what = f"The queue {self.queue}" if self.key is None else f"The line {self.key}"
        outcome = {"queue": self.queue, "key": self.key} | ({"tenant": tenant} if tenant else {})
        whose = f" for the tenant {tenant}" * bool(tenant)
        tell(self.json, outcome, f"{what} is {verb.done}{whose}.")
        if verb.name == "resume":
            self._warn_of_other_pauses(queue, tenant)

    def _warn_of_other_pauses(self, queue: Queue, tenant: str | None) -> None:
        for whose in (None, tenant):
            if chosen.app.read(holds.paused_among, [holds.in_queue(queue.name, None, whose)]):
                flags = [f"--tenant={whose}"] * bool(whose)
                lifting = chosen.command("resume", "--queue", queue.name, *flags)
                warn(f"Its whole queue is still paused, until: {lifting}")
                raise typer.Exit(1)
        if not tenant and (others := chosen.app.read(holds.count_of_tenants, queue.name, self.key)):
            them = counted(others, "tenant")
            warn(f"It is still paused for {them}. To lift a tenant's own pause, add --tenant.")
            raise typer.Exit(int(self.key is not None))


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
    target.steer("reschedule", at=time_of(at, "--at"))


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

    target.apply(verb, {}, deliver)
