"""What a request's page shows of it, and the decision on it."""

import json
from dataclasses import dataclass, field
from typing import Any, get_args

from sqlalchemy import Connection
from starlette.exceptions import HTTPException
from starlette.responses import Response

from corral.db.database import Database
from corral.model import limits, options
from corral.model.approvals import COMMENT_CHARACTERS, Request, Verdict, same_person
from corral.model.errors import InvalidInput
from corral.model.info import RunInfo
from corral.model.pages import Page
from corral.model.rows import RunRow
from corral.ops import approvals, repeats
from corral.ops.shown import Gone
from corral.ops.subjects import OfRun, OfStarts
from corral.store import events, files, pages, undo
from corral.web import shown
from corral.web.views import common, previews
from corral.web.visit import Visit

_ITEMS = 20


@dataclass
class Requested:
    stored: Request
    verdict: Verdict | None
    had_preview: bool = False
    preview: RunInfo | None = None
    options: dict[str, Any] = field(default_factory=dict)
    carried: dict[str, Any] = field(default_factory=dict)
    is_undoable: bool = False
    file: files.StoredFile | None = None
    listed: list[tuple[int, Any]] = field(default_factory=list)
    """Some items of the file or list that it was started with, each with its place."""
    since: list[events.Event] = field(default_factory=list)
    """Other starts of its task, since the preview or the request."""
    repeat: repeats.Repeat | None = None
    """An earlier run of the same file."""
    obstacle: str | None = None
    is_own: bool = False
    may_decide: bool = False
    may_withdraw: bool = False
    """The visitor made it, and may still start its task."""
    longest = limits.VALUE_BYTES
    """No value is cut short, since the approver answers for all of it."""
    longest_comment = COMMENT_CHARACTERS


def of(visit: Visit, run: RunRow) -> Requested | None:
    if (stored := run.request) is None:
        return None
    app, made = visit.app, Requested(stored, stored.verdict)
    if not run.lacks_approval:
        return made
    given = options.IN_USING.keys() - {"dry_run", "undoable"}
    made.options = {name: v for name, v in json.loads(run.options).items() if name in given}
    if isinstance(tables := run.option("undoable"), list):
        made.options["undoable"] = tables
    made.carried, made.is_undoable = json.loads(run.context or "{}"), bool(tables)
    made.is_own = _is_own(visit, run)
    made.may_withdraw = made.is_own and _may_start(visit, run)
    made.had_preview = bool(run.option("preview"))
    with app.reading() as (db, connection):
        made.preview = approvals.preview_of(app, db, connection, run)
        made.file = files.of_run(db, connection, run.id)
        made.listed = _listed(db, connection, run, visit.number("after") or 0)
        if not run.awaits_approval:
            return made
        made.obstacle = approvals.obstacle(app, db, connection, run)
        made.since = _since(visit, db, connection, run)
    made.repeat = repeats.of_run(app, run)
    made.may_decide = not made.is_own and visit.may("approve", common.subject(visit, run))
    return made


def _is_own(visit: Visit, run: RunRow) -> bool:
    return bool(run.request and same_person(visit.person or "", run.request.by))


def _may_start(visit: Visit, run: RunRow) -> bool:
    return visit.may(previews.action_of(visit, run) or "start", common.subject(visit, run))


def _listed(db: Database, connection: Connection, run: RunRow, after: int) -> list[tuple[int, Any]]:
    found, page = [], Page([])
    for position in range(after, run.total or 0)[:_ITEMS]:
        if position >= page.end:
            page = pages.holding(db, connection, run.id, position)
        found.append((position + 1, page.items[position - page.first]))
    return found


def _since(visit: Visit, db: Database, connection: Connection, run: RunRow) -> list[events.Event]:
    if undo.original_of(run):  # Another undo makes the request one that can't be approved.
        return []
    mark = events.last_seq(db, connection, run.option("preview") or run.id)
    starts = OfStarts(visit.app.registry.names_of(run.task), tenant=run.tenant or None)
    mark = mark or events.last_seq(db, connection, run.id)
    return [each for each in starts.since(db, connection, mark) if each.target != run.id]


def decide(visit: Visit, id: str) -> Response:
    run, _ = common.run_for(visit, "view", id)
    task, form = common.subject(visit, run), visit.read_form()
    verdict: Any = form.get("verdict")
    if verdict == "withdrawn":
        actor = visit.require(previews.action_of(visit, run) or "start", task)
    else:
        actor = visit.require("approve", task)
        if _is_own(visit, run):
            raise HTTPException(403, "You made this request, so another person must decide on it.")
    if verdict not in get_args(Verdict):
        raise InvalidInput("Say whether the request is approved, declined or withdrawn.")
    actor = shown.by(visit, actor, OfRun(run.id))
    try:
        approvals.decide(visit.app, actor, run.id, verdict, str(form.get("comment", "")))
    except Gone as gone:
        return shown.refused(visit, gone, visit.url("runs", run.id))
    return visit.redirect("runs", run.id)
