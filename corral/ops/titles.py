"""What lists and histories call a run. An undo is stored under a task of Corral's own."""

from corral.api.base import AppBase
from corral.model.info import RunInfo
from corral.model.rows import RunRow
from corral.store import searches, undo
from corral.store.events import Event


def of_run(app: AppBase, run: RunRow | RunInfo) -> str:
    """Its task, or "Undo of" the task. To undo an undo applies the change again."""
    undos = 0
    while run.task == undo.UNDO:
        original = run.args["run"] if isinstance(run, RunInfo) else undo.original_of(run)
        if not (found := app.read(searches.with_ids, [original or ""])):
            return "Undo of a pruned run"
        run, undos = found[0], undos + 1
    if not undos:
        return run.task
    return f"Undo of {run.task}" if undos % 2 else f"Applying {run.task} again"


def of_event(app: AppBase, event: Event) -> tuple[str, str]:
    """What was acted on, and what was done. The start of a dry run is no real start."""
    needs_its_run = event.task == undo.UNDO or (event.task and event.action == "started")
    for run in app.read(searches.with_ids, [event.target]) if needs_its_run else ():
        is_preview = event.action == "started" and run.option("dry_run")
        return of_run(app, run), "previewed" if is_preview else event.action
    return event.task or event.target.partition("~")[0], event.action
