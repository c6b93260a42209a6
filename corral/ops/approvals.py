"""Approves, declines and withdraws requests, and says why one can't be approved."""

from sqlalchemy import Connection

from corral.api.app import App
from corral.db.database import Database
from corral.model.approvals import COMMENT_CHARACTERS, Request, Verdict, same_person
from corral.model.errors import InvalidInput, WrongState
from corral.model.info import RunInfo
from corral.model.rows import RunRow
from corral.model.text import printable
from corral.ops import confirming, details
from corral.ops.audit import Actor, recording
from corral.ops.words import when
from corral.store import approvals, reading, runs, searches, undo


def is_needed(app: App, run: RunRow) -> bool:
    """Whether a person needs an approval to confirm this dry run, or to undo this run.

    An undo also goes by what was stored, since `corral undo --database` knows no task.
    """
    definition = app.registry.by_name.get(details.changed_by(app, run))
    is_declared = bool(definition and definition.options.get("approval"))
    is_start = run.option("dry_run") and not undo.original_of(run)
    return is_declared or bool(run.option("approval") and not is_start)


def preview_of(app: App, db: Database, connection: Connection, run: RunRow) -> RunInfo | None:
    """The dry run that a request was made with, unless it had none or that has been pruned."""
    found = searches.with_ids(db, connection, [run.option("preview") or ""])
    return next(iter(reading.infos(db, connection, found, app.now())), None)


def changed_code(app: App, run: RunRow) -> str | None:
    """Says so if the task is no longer the one that a request or its preview was made for."""
    if undo.original_of(run):
        return None
    if (definition := app.registry.find(run.task, run.kind)) is None:
        return f"The app no longer has the task {run.task}."
    if definition.code != run.option("code"):
        what = "preview" if run.option("dry_run") else "request"
        return f"The code of {run.task} has changed since the {what} was made."
    return None


def obstacle(app: App, db: Database, connection: Connection, run: RunRow) -> str | None:
    """Why nobody can approve a waiting request now, as a sentence."""
    if why := changed_code(app, run):
        return why
    if not run.option("preview"):
        return None
    if (preview := preview_of(app, db, connection, run)) is None:
        return "Its preview has been removed."
    if why := confirming.flaw(preview, for_approval=True):
        return why
    original = undo.original_of(run)
    return confirming.outdated_undo(db, connection, original, preview) if original else None


def decide(app: App, actor: Actor, run_id: str, verdict: Verdict, comment: str = "") -> None:
    """Only the requester may withdraw a request, and only somebody else may approve or decline."""
    comment = printable(comment.replace("\r\n", "\n").strip())
    if len(comment) > COMMENT_CHARACTERS:
        raise InvalidInput(
            f"A comment may have {COMMENT_CHARACTERS:,} characters, and this has {len(comment):,}."
        )
    with recording(app, actor) as session, app.steering(session, run_id) as steering:
        db, connection, now = steering.db, steering.connection, steering.now
        run = runs.get(db, connection, run_id, lock=True)
        _check_person(run, actor, verdict)
        if verdict == "approved":
            if original := undo.original_of(run):
                runs.get(db, connection, original, lock=True)  # No other undo may start meanwhile.
            if why := obstacle(app, db, connection, run):
                raise WrongState(f"The request can't be approved. {why}")
            approvals.approve(db, connection, run, now, actor.who, comment)
        else:
            approvals.turn_down(db, connection, run, now, verdict, actor.who, comment)
        action = "withdrew" if verdict == "withdrawn" else verdict
        session.record(run.id, action, f"with the comment: {comment}" * bool(comment))


def _check_person(run: RunRow, actor: Actor, verdict: Verdict) -> None:
    if (request := run.request) is None:
        raise WrongState(f"Run {run.id} is no request, so it needs no approval.")
    if not run.awaits_approval:
        raise WrongState(f"Nothing was done. {decision(request)}")
    is_own = same_person(actor.who, request.by)
    if verdict == "withdrawn" and not is_own:
        raise WrongState(f"Only {request.by}, who made the request, can withdraw it.")
    if verdict != "withdrawn" and is_own:
        raise WrongState(
            f"{request.by} made this request, so another person must approve or decline it."
        )


def decision(request: Request) -> str:
    """What has become of a request, as a sentence."""
    if request.verdict is None:
        return f"{request.by} requested it, and nobody has decided yet."
    by = f" by {request.decided_by}" if request.decided_by else ""
    said = f" Comment: {request.comment}" if request.comment else ""
    return (
        f"{request.by} requested it, and it was {request.verdict}{by} "
        f"at {when(request.decided_at)}.{said}"
    )
