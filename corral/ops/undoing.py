"""What an undo is called, where a run stands after its undos, and whether a person may undo it."""

import json
from dataclasses import dataclass

from sqlalchemy import Connection

from corral.db.database import Database
from corral.model.info import Status
from corral.model.rows import RunRow
from corral.ops.words import counted
from corral.store import runs, searches, undo


def first_run(db: Database, connection: Connection, run_id: str) -> tuple[RunRow | None, int]:
    """The run that a chain of undos began with, unless it is pruned, and the number of undos."""
    undos = 0
    while (found := searches.with_ids(db, connection, [run_id])) and found[0].task == undo.UNDO:
        run_id, undos = json.loads(found[0].args)["run"], undos + 1
    return next(iter(found), None), undos


def reapplies(db: Database, connection: Connection, run_id: str) -> bool:
    """Whether to undo this run makes the task's changes again, as it does for a first undo."""
    return first_run(db, connection, run_id)[1] % 2 == 1


def obstacle(db: Database, connection: Connection, run_id: str) -> str | None:
    """Why a person can't undo the run now. Code may undo one that changed nothing."""
    if why := undo.obstacle(db, connection, run_id):
        return why
    if not undo.remaining(db, connection, run_id):
        return "It changed nothing."
    if request := undo.waiting_request(db, connection, run_id):
        return f"The request {request.id} to undo it waits for approval."
    return None


@dataclass(frozen=True)
class Standing:
    """Where a run's changes stand, once somebody has asked to undo them."""

    words: str
    latest: RunRow
    """The undo, or the undo of an undo, that has had the last word."""
    undo_instead: str | None = None
    """The run that has applied the changes again, and so holds their old values now."""


def standing(db: Database, connection: Connection, run_id: str) -> Standing | None:
    if not runs.get(db, connection, run_id).option("undoable"):
        return None
    is_undo = reapplies(db, connection, run_id)
    if request := undo.waiting_request(db, connection, run_id):
        what = "apply the changes again" if is_undo else "undo this run"
        return Standing(f"A request to {what} waits for approval.", request)
    if not (later := undo.history(db, connection, run_id)):
        return None
    latest = max(later, key=lambda each: each.seq)
    latest = next((each for each in later if not Status(each.status).final), latest)
    if not Status(latest.status).final:
        is_again = reapplies(db, connection, latest.parent or "")
        doing = "applied again" if is_again else "undone"
        return Standing(f"The changes are being {doing}.", latest)
    total = undo.recorded(db, connection, run_id)
    left, again = undo.remaining(db, connection, run_id), undo.reapplied(db, connection, run_id)
    words = (_of_an_undo if is_undo else _of_a_run)(total, left, again)
    instead = undo.reapplied_by(db, connection, run_id) if again else None
    return Standing(words, latest, instead.id if instead else None)


def _of_a_run(total: int, left: int, again: int) -> str:
    """Of `total` items, `left` were never taken back, and `again` were and are in effect again."""
    items = counted(total, "item")
    if again and left + again == total:
        return "This run was undone, and has been applied again. All its changes are in effect."
    if again:
        return (
            "This run was undone, and has been partly applied again. "
            f"Its changes are in effect for {left + again:,} of {items}."
        )
    if not left:
        return "This run has been undone."
    if left == total:
        return "An undo took nothing back, so all the changes of this run are in effect."
    verb = "is" if left == 1 else "are"
    return f"This run has been partly undone: {left:,} of {items} {verb} left."


def _of_an_undo(total: int, left: int, again: int) -> str:
    if left + again == total:
        return "This undo is in effect, though a later run has tried to apply the changes again."
    if not left + again:
        return "What this undo took back has been applied again."
    return (
        f"What this undo took back has been applied again for {total - left - again:,} of "
        f"{counted(total, 'item')}."
    )


def left_by(db: Database, connection: Connection, run: RunRow) -> int:
    """How many items a finished undo has left that no other undo has taken back since."""
    original = undo.original_of(run)
    if not original or run.option("dry_run") or run.lacks_approval or not run.finished_at:
        return 0
    return undo.remaining(db, connection, original)
