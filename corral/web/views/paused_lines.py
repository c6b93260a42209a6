"""The paused lines and queues, which the Queues page lists."""

from dataclasses import dataclass

from starlette.responses import Response

from corral.model.errors import WrongState
from corral.model.text import printable
from corral.ops.audit import Actor, recording
from corral.ops.subjects import OfPause
from corral.store import backlogs, holds, pauses
from corral.store.pauses import Pause
from corral.tasks import tenants
from corral.web import shown
from corral.web.views import common
from corral.web.visit import Visit

_PAGE = 25
_COUNTED = 1000


@dataclass(frozen=True)
class Row:
    pause: Pause
    jobs: str
    page: str | None
    resume: str | None
    state: shown.Shown


@dataclass(frozen=True)
class Listing:
    rows: list[Row]
    total: int
    given: dict[str, str | None]
    skipped: int

    @property
    def onward(self) -> int | None:
        return self.skipped + _PAGE if self.skipped + _PAGE < self.total else None


def listing(visit: Visit) -> Listing:
    given = {name: visit.query.get(name) or None for name in ("paused_in", "key", "with_jobs")}
    skipped, queues = visit.number("skip") or 0, visit.app.registry.queues
    seen = {name for name in queues if common.may_on_queue(visit, "view", name)}
    with visit.app.reading() as (db, connection):
        found = pauses.matching(
            db, connection, visit.tenant, given["paused_in"], given["key"], bool(given["with_jobs"])
        )
        found = [target for target in found if pauses.queue_of(target) in seen]
        page = pauses.described(db, connection, found[skipped : skipped + _PAGE])
        jobs = [backlogs.length(db, connection, e.line, _COUNTED) if e.line else None for e in page]
    rows = [_row(visit, *pair) for pair in zip(page, jobs, strict=True)]
    return Listing(rows, len(found), given, skipped)


def _row(visit: Visit, pause: Pause, jobs: int | None) -> Row:
    whose = {"key": pause.key, "tenant": pause.tenant if visit.sees_tenants else None}
    page = visit.url("queues", pause.queue, **whose) if pause.is_exact else None
    # A page's address can't name the empty key.
    named = whose if pause.is_exact and pause.key != "" else {"line": pause.line}
    is_theirs = not visit.tenant or pause.tenant is not None
    may = is_theirs and common.may_on_queue(visit, "resume", pause.queue)
    resume = visit.url("queues", pause.queue, "resume", **named) if may else None
    count = "" if jobs is None else f"{jobs:,}{'+' * (jobs == _COUNTED)}"
    return Row(pause, count, page, resume, shown.form(visit, OfPause(pause.target)))


def resume_by_name(visit: Visit, actor: Actor, queue: str) -> Response:
    """For a line whose key can't be read from its name, and that has no job to tell it."""
    line = printable(visit.query["line"])
    if holds.LINE + line not in visit.app.read(pauses.matching, visit.tenant, queue):
        raise WrongState("No such line is paused. It may have been resumed meanwhile.")
    (pause,) = visit.app.read(pauses.described, [holds.LINE + line])
    actor = shown.by(visit, actor, OfPause(pause.target))
    with tenants.chosen(visit.app.registry, pause.tenant), recording(visit.app, actor) as session:
        pauses.lift_from_line(visit.app.binding.db, session.connection(), line)
        session.record(pause.target, "resumed")
    return visit.redirect("queues")
