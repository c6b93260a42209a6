"""What several pages need: runs, history and health, cut down to what the visitor may see."""

from dataclasses import replace

from corral.model.info import RunInfo
from corral.model.rows import RunRow
from corral.ops import details, health, needs
from corral.ops.findings import Check, Finding
from corral.store import events, holds, reading, runs, searches, undo
from corral.store.searches import Search
from corral.web.visit import Action, Visit


def run_for(visit: Visit, action: Action, run_id: str) -> tuple[RunRow, RunInfo]:
    with visit.app.reading() as (db, connection):
        run = runs.get(db, connection, run_id)
        info = reading.info(db, connection, run.id, visit.app.now())
    visit.require(action, subject(visit, run))
    return run, info


def subject(visit: Visit, run: RunRow | RunInfo) -> str:
    """The task that `authorize` is asked about."""
    return details.changed_by(visit.app, run)


def narrowed(visit: Visit, which: Search) -> Search:
    """`which` without the app's tasks that the visitor may not see."""
    registry = visit.app.registry
    hidden = (task.name for task in registry if not visit.may("view", task.name))
    return replace(which, other_than=[name for each in hidden for name in registry.names_of(each)])


def shown(visit: Visit, runs: list[RunInfo]) -> list[RunInfo]:
    return [run for run in runs if visit.may("view", subject(visit, run))]


def search(
    visit: Visit, which: Search, most: int, before: int | None = None, *, soonest: bool = False
) -> tuple[list[RunInfo], int | None]:
    """A page of the newest or soonest matches, and the next page's `before` if it may exist."""
    which, page_of = narrowed(visit, which), searches.soonest if soonest else searches.newest
    with visit.app.reading() as (db, connection):
        rows, further = page_of(db, connection, which, most, before)
        found = reading.infos(db, connection, rows, visit.app.now())
    return shown(visit, found), further


def tasks_of(visit: Visit, queue: str) -> list[str]:
    return [each.name for each in visit.app.registry if each.queue and each.queue.name == queue]


def may_on_queue(visit: Visit, action: Action, queue: str) -> bool:
    """A line mixes the jobs of all of its queue's tasks, so it needs permission for each."""
    tasks = tasks_of(visit, queue)
    return bool(tasks) and all(visit.may(action, task) for task in tasks)


def may_see(visit: Visit, event: events.Event) -> bool:
    if event.target.startswith((holds.LINE, holds.QUEUE)):
        return may_on_queue(visit, "view", event.target.partition(" ")[2].partition("/")[0])
    if event.target.startswith(holds.SCHEDULE):
        declared = visit.app.registry.schedules.get(event.target.removeprefix(holds.SCHEDULE))
        return declared is not None and visit.may("view", declared.declaration.task)
    if event.task == undo.UNDO:
        return bool(shown(visit, details.existing(visit.app, [event.target])))
    return event.task is not None and visit.may("view", event.task)


def checks(visit: Visit) -> list[Check]:
    """What `doctor` finds without Temporal, as far as the visitor may see it.

    The set-up is shared by all tenants, so a tenant gets none of its checks.
    """
    names = needs.CHECKS if visit.tenant else health.names()
    wanted = [name for name in names if name not in health.ONLY_IN_DOCTOR]
    return [
        replace(check, findings=[f for each in check.findings if (f := _as_seen(visit, each))])
        for check in health.checks(visit.app, wanted, recent=True)
    ]


def _as_seen(visit: Visit, finding: Finding) -> Finding | None:
    """A fault of the set-up may name any task, so only those who may view them all can read it."""
    if not all(visit.may("view", task) for task in finding.tasks or ()):
        return None
    of_the_set_up = finding.tasks is None
    named = [task.name for task in visit.app.registry] if of_the_set_up else finding.mentions
    if all(visit.may("view", task) for task in named) and not (of_the_set_up and visit.tenant):
        return finding
    return replace(finding, advice="Tell whoever runs the app.", quoted="", error="")
