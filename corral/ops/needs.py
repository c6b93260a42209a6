"""The checks of the work itself. Each gives its findings, and reaches only the present tenant.

`CHECKS` at the end lists them for `doctor`, the overview and the Workers page alike. To add one for
some kind of run, name its condition in `selection.ONLY`, and word what `tallied` gives for it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from corral.api.app import App
from corral.model import timing
from corral.model.rows import RunRow
from corral.model.schedules import CHAIN_PREFIX, ScheduleInfo
from corral.model.waits import Wait
from corral.ops import details, overdue, selection
from corral.ops.findings import Finding
from corral.ops.words import counted, span
from corral.store import attention, pauses, pending, searches

_FAILURES = 2
_LATELY = "-7d"


@dataclass(frozen=True)
class Tally:
    """The runs of one task that a filter matches."""

    task: str
    """For undos, it is the task that they take back."""
    count: int
    runs: str
    """In words, as "3 runs of export"."""
    example: RunRow
    query: dict[str, str | None]
    """The filter that lists them."""

    def verb(self, one: str, many: str) -> str:
        return one if self.count == 1 else many

    def finding(self, label: str, title: str, **more: Any) -> Finding:
        """It opens the one run, or the list of them."""
        place = (("runs", self.example.id), {}) if self.count == 1 else (("runs",), self.query)
        found = Finding(label, title, tasks=(self.task,), example=self.example.id)
        return replace(found, page=place[0], query=place[1], **more)


def tallied(app: App, only: str, status: str | None = None, **given: str) -> Iterator[Tally]:
    """By task. The example is the oldest run, or with the `status` of ended runs, the newest."""
    query: dict[str, str | None] = {"only": only, "status": status, **given}
    which = selection.filter_of(app, query | {"status": [status] if status else []})
    with app.reading() as (db, connection):
        floor, is_cut = 0, False
        if status:
            floor, is_cut = attention.floor(db, connection, status, which.finished_after)
        by_name: dict[tuple[str, str | None], list[attention.Group]] = {}
        for group in attention.groups(db, connection, which, floor):
            known = app.registry.by_name.get(group.task)  # It may be stored under an alias.
            by_name.setdefault((known.name if known else group.task, group.undone), []).append(
                group
            )
        seqs = [some[0].last if status else some[0].first for some in by_name.values()]
        examples = {run.seq: run for run in searches.with_seqs(db, connection, seqs)}
    for ((name, undone), some), seq in zip(by_name.items(), seqs, strict=True):
        if run := examples.get(seq):
            task = details.changed_by(app, run) if undone else name
            count = sum(each.count for each in some)
            runs = f"{'At least ' * is_cut}{counted(count, 'undo' if undone else 'run')} of {task}"
            yield Tally(task, count, runs, run, query | {"task": name, "parent": undone})


def schedule_fault(schedule: ScheduleInfo) -> str | None:
    if schedule.status == "active" and schedule.failures_in_a_row >= _FAILURES:
        return f"has failed {schedule.failures_in_a_row} times in a row"
    return schedule.waiting_for and f"is overdue, and waits for {schedule.waiting_for}"


def _schedules(app: App) -> Iterator[Finding]:
    for each in app.list_schedules():
        if fault := schedule_fault(each):
            error = each.last_run.error or "" if each.last_run else ""
            title = f"{each.name} {fault}"
            yield Finding("schedule", title, error=error, tasks=(each.task,), page=("schedules",))


def _stuck(app: App) -> Iterator[Finding]:
    for each in tallied(app, "holding"):
        job, lines = each.example, counted(each.count, "line")
        title = f"A failed {each.task} holds {lines} of {job.queue}"
        advice = "A failed job holds its line until it is retried or cancelled."
        found = each.finding("held", title, advice=advice, error=job.error or "", button="Mend")
        if each.count == 1 and job.queue in app.registry.queues:
            tenant = None if app.tenant() else job.tenant
            line = {"key": job.key, "tenant": tenant}
            found = replace(found, page=("queues", job.queue or ""), query=line)
        yield found
    for each in tallied(app, "stuck"):
        if wait := each.example.stored_wait:
            title = f"{each.runs} {each.verb('is', 'are')} stuck"
            yield each.finding("stuck", title, **_why(each, wait))


def _throttled(app: App) -> Iterator[Finding]:
    """A throttle that holds a run for a moment is only doing its job."""
    for each in tallied(app, "throttled"):
        wait = each.example.stored_wait
        if wait and wait.since and (length := app.now() - wait.since) > timing.OVERDUE:
            title = f"{each.runs} {each.verb('is', 'are')} throttled, "
            title += f"{each.verb('for', 'the oldest for')} {span(length.total_seconds())}"
            yield each.finding("throttled", title, is_fault=False, **_why(each, wait))


def _why(each: Tally, wait: Wait) -> dict[str, str]:
    advice = f"{each.verb('It', 'The oldest')} waits for {wait.words(detailed=False)}"
    return {"advice": advice + (":" if wait.detail else "."), "quoted": wait.detail}


def _overdue(app: App, recent: bool = False) -> Iterator[Finding]:
    """A schedule's late tick is left to the check of schedules."""
    given = app.now(), app.registry.queues
    counts = (
        pending.recent_counts(app.visible, *given) if recent else app.read(pending.counts, *given)
    )
    late = [each for each in counts if not each.task.startswith(CHAIN_PREFIX)]
    for each in overdue.among(app, late):
        every = {"task": each.task, "status": "pending", "only": "overdue"}
        yield Finding(
            "overdue",
            each.title,
            each.advice,
            tasks=(details.changed_by(app, each.example),),
            mentions=(details.changed_by(app, each.front),),
            page=("runs", each.example.id) if each.runs == 1 else ("runs",),
            query={} if each.runs == 1 else every,
        )


def _paused(app: App) -> Iterator[Finding]:
    """A pause matters once a job waits behind it."""
    for each in app.read(pauses.blocking, app.tenant()):
        tasks = (t.name for t in app.registry if t.queue and t.queue.name == each.queue)
        lines = f"{counted(each.lines, 'paused line')} of {each.queue}"
        yield Finding(
            "paused",
            f"The queue {each.queue} is paused, and jobs wait in it"
            if each.is_whole
            else f"Jobs wait in {lines}",
            "No job begins there until a resume. `corral list --paused-lines` lists the pauses.",
            is_fault=False,
            tasks=tuple(tasks) or (each.queue,),
            page=("queues",),
            query={"paused_in": each.queue, "with_jobs": "on"},
        )


def _unanswered(app: App) -> Iterator[Finding]:
    for each in tallied(app, "unanswered"):
        title = f"{each.runs} {each.verb('waits', 'wait')} for an answer"
        awaited = details.existing(app, [each.example.id])
        advice = "".join(f"Waiting for {run.waiting_for}." for run in awaited if run.waiting_for)
        yield each.finding("waiting", title, advice=advice, is_fault=False, button="Answer")


def _unapproved(app: App) -> Iterator[Finding]:
    for each in tallied(app, "unapproved"):
        if request := each.example.request:
            title = f"{each.runs} {each.verb('waits', 'wait')} for approval"
            advice = f"{each.verb('It', 'The oldest')} was requested by"
            yield each.finding(
                "request", title, advice=advice, quoted=request.by, is_fault=False, button="Review"
            )


def _capped(app: App) -> Iterator[Finding]:
    for each in tallied(app, "unsettled", "capped"):
        title = f"{each.runs} reached {each.verb('its', 'their')} cap"
        yield each.finding("capped", title, error=each.example.error or "")


def _ended(status: str) -> Callable[[App], Iterator[Finding]]:
    def check(app: App) -> Iterator[Finding]:
        for each in tallied(app, "unsettled", status, finished_after=_LATELY):
            title = f"{each.runs} {status} in the last week"
            yield each.finding(status, title, error=each.example.error or "", is_fault=False)

    return check


CHECKS: dict[str, Callable[[App], Iterator[Finding]]] = {
    "schedules": _schedules,
    "stuck runs": _stuck,
    "overdue runs": _overdue,
    "capped runs": _capped,
    "throttled runs": _throttled,
    "paused lines": _paused,
    "awaited answers": _unanswered,
    "awaited approvals": _unapproved,
    "failed runs": _ended("failed"),
    "expired runs": _ended("expired"),
}
RECENT = {"overdue runs": lambda app: _overdue(app, recent=True)}
ALL_WELL = {"schedules": "none is failing or late"}
