"""Whether a dry run can be followed by the real one, and which run has followed it."""

from sqlalchemy import Connection

from corral.db.database import Database
from corral.model.info import RunInfo, Status
from corral.model.rows import RunRow
from corral.store import searches, undo


def confirmation_of(db: Database, connection: Connection, preview: RunRow) -> str | None:
    """The id of the real run, or of the request, that followed a dry run."""
    if original := undo.original_of(preview):
        later = undo.every_undo_of(db, connection, original)
        return next((each.id for each in later if each.option("preview") == preview.id), None)
    real, _ = searches.newest(db, connection, searches.Search(parent=preview.id), 1, None)
    return real[0].id if real else None


def flaw(preview: RunInfo, *, for_approval: bool) -> str | None:
    """Why a real run makes no sense after this dry run, as a sentence.

    A person may cut a long preview short and go on, but an approver must be shown all of it.
    """
    is_undo = preview.task == undo.UNDO
    if not preview.status.final:
        return "The preview has not finished."
    if preview.total is None:
        return "The preview ended before it had the list of items."
    is_whole = preview.iterations >= preview.total
    if not is_whole and preview.status is Status.FAILED and not preview.failed:
        return "The preview failed before it had tried its items."
    if preview.failed and not preview.done:
        return f"Every item that the preview tried would {'be left' if is_undo else 'fail'}."
    if for_approval and not is_whole:
        return "The preview ended early, so it does not show all that would change."
    if (for_approval or is_undo) and not preview.done:
        return "The preview found no item to work on."
    return None


def outdated_undo(
    db: Database, connection: Connection, original: str, preview: RunInfo
) -> str | None:
    """Why a dry undo no longer shows what an undo of `original` would work on."""
    if why := undo.obstacle(db, connection, original):
        return f"The run can't be undone now. {why}"
    if preview.total != undo.remaining(db, connection, original):
        return "The run has been retried or partly undone since the preview."
    return None
