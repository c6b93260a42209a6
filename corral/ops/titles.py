"""What lists and histories call a run. An undo is stored under a task of Corral's own."""

from corral.api.base import AppBase
from corral.model.info import RunInfo
from corral.model.rows import RunRow
from corral.ops import undoing
from corral.store import searches, undo
from corral.store.events import Event


def of_run(app: AppBase, run: RunRow | RunInfo) -> str:
    """Its task, or "Undo of" the task. To undo an undo applies the change again."""
    if run.task != undo.UNDO:
        return run.task
    first, undos = app.read(undoing.first_run, run.id)
    if first is None:
        return "Undo of a pruned run"
    return f"Undo of {first.task}" if undos % 2 else f"Applying {first.task} again"


def of_event(app: AppBase, event: Event) -> tuple[str, str]:
    """What was acted on, and what was done. The start of a dry run is no real start."""
    needs_its_run = event.task == undo.UNDO or (event.task and event.action == "started")
    for run in app.read(searches.with_ids, [event.target]) if needs_its_run else ():
        is_preview = event.action == "started" and run.option("dry_run")
        return of_run(app, run), "previewed" if is_preview else event.action
    return event.task or event.target.partition("~")[0], event.action
