"""Says why a command that steers has changed nothing, and what would."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from corral.api.queues import Queue
from corral.model.checks import suggestion
from corral.model.info import RunInfo, Status
from corral.model.schedules import ScheduleInfo
from corral.ops import many
from corral.ops.steering import Verb
from corral.ops.words import counted, when
from corral.starter.common import chosen
from corral.store import holds, searches
from corral.store.searches import Search

_JUST_TERMINATED = "A Terminate in Temporal becomes a pause once a worker has seen it."


def standing(info: RunInfo) -> str:
    verb = "has" if info.status in (Status.FAILED, Status.EXPIRED) else "is"
    return f"Run {info.id} of {info.task} {verb} {info.status}"


def of_run(verb: Verb, info: RunInfo) -> str:
    run = f"Run {info.id} of {info.task}"
    match verb.name:
        case "cancel" if info.status.final:
            return f"{run} has already ended {info.status}, and nothing of it is left to cancel."
        case "cancel":
            return f"{run} is ending already, once its compensations are done."
        case "resume":
            return f"{run} is {info.status}, and not paused. {_JUST_TERMINATED}"
        case "reschedule":
            waits = f" It waits for {info.waiting_for}." if info.waiting_for else ""
            return f"{run} is due at that time already, or has no time to move.{waits}"
        case "adjust":
            return f"{run} has those settings already."
    return f"{run} is {verb.done} already."


def of_schedule(verb: Verb, info: ScheduleInfo) -> str:
    if verb.name == "pause":
        return f"The schedule {info.name} is paused already."
    tick = f" Its next tick is at {when(info.next_ticks[0])}." if info.next_ticks else ""
    return f"The schedule {info.name} is {info.status}, and not paused.{tick}"


def of_queue(verb: Verb, what: str, queue: Queue, key: str | None) -> str:
    """`what` names the queue or the line, with its tenant."""
    if verb.name == "pause":
        return f"{what} is paused already."
    if key is not None and not has_jobs(queue, key):
        return (
            f"{what} is not paused, and has no job. A workflow's id spells a key only roughly, so "
            "give the key itself, or that whole id in place of --queue and --key."
        )
    paused = count(Search(queue=queue.name, key=key, statuses=[Status.PAUSED]))
    if paused:
        flags = ["--queue", queue.name, *[f"--key={key}"] * (key is not None)]
        listing = chosen.command("list", *flags, "--status", "paused")
        return f"{what} is not paused itself, but another pause holds its jobs. See: {listing}"
    return f"{what} is not paused. {_JUST_TERMINATED}"


def has_jobs(queue: Queue, key: str) -> bool:
    return chosen.app.read(searches.of_line, queue.line(key)) is not None


def other_pauses(queue: Queue, key: str | None, tenant: str | None) -> tuple[str, bool] | None:
    """What a resume has left paused, and whether that holds the very jobs that it named."""
    for whose in (None, tenant):
        if chosen.app.read(holds.paused_among, [holds.in_queue(queue.name, None, whose)]):
            flags = [f"--tenant={whose}"] * bool(whose)
            lifting = chosen.command("resume", "--queue", queue.name, *flags)
            return f"Its whole queue is still paused, until: {lifting}", True
    if not tenant and (others := chosen.app.read(holds.count_of_tenants, queue.name, key)):
        them = counted(others, "tenant")
        said = f"It is still paused for {them}. To lift a tenant's own pause, add --tenant."
        return said, key is not None
    return None


def of_filter(verb: Verb, which: Search) -> str:
    """For a filter that matches no run."""
    if others := list(_by_status(which, (s for s in Status if s not in which.statuses))):
        wanted = " or ".join(which.statuses)
        said = (
            f"No run matches. It looks for those that are {wanted}, and these are {_all(others)}."
        )
        return f"{said} {left_out(verb, which, verb.possible)}".rstrip()
    known = chosen.app.registry
    for name, names in (
        (next(iter(which.tasks), None), known.by_name),
        (which.queue, known.queues),
    ):
        if name and name not in names:
            return f"No run matches.{suggestion(name, names)}"
    return "No run matches."


def left_out(verb: Verb, which: Search, statuses: Iterable[Status]) -> str:
    """A sentence on the runs in `statuses` that only the filter's status keeps from the verb."""
    others = list(_by_status(many.matching(verb, which), set(statuses) - set(which.statuses)))
    flags = " ".join(f"--status {status}" for status, _ in others)
    return f"To {verb.name} the {_all(others)}, give {flags}." if others else ""


def _by_status(which: Search, statuses: Iterable[Status]) -> Iterator[tuple[Status, int]]:
    for status in sorted(statuses):
        if found := count(replace(which, statuses=[status])):
            yield status, found


def _all(counts: list[tuple[Status, int]]) -> str:
    return ", ".join(f"{found:,} {status}" for status, found in counts)


def count(which: Search) -> int:
    with chosen.app.reading() as (db, connection):
        span = 0, searches.last(db, connection)
        return sum(searches.counts(db, connection, which, span).values())
