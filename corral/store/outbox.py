"""The outbox. A row commits with the change that a workflow must look at, and a relay delivers it.

It takes no lock and sends no notification, so callers' transactions commit side by side.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Select,
    TextClause,
    Update,
    bindparam,
    func,
    literal_column,
    or_,
    select,
    text,
)

from corral.db.caching import per_database
from corral.db.database import Database
from corral.model import naming, timing
from corral.model.queues import Queues
from corral.model.rows import RunRow
from corral.model.tables import Moment
from corral.model.turns import LEVELS, NORMAL, PRIORITIES
from corral.store import lines

Reason = Literal["start", "change", "timer", "end"]
"""A new run, any other change, a time at which a sleeping workflow should have woken, or the end
of a run that a flow may be waiting for."""

Which = Literal["due", "early", "timers", "overflow"]

AT_ONCE = datetime(1970, 1, 1, tzinfo=UTC)
"""The due time of a row that is due now, whatever the clocks of callers and workers say."""


class Wake(NamedTuple):
    seq: int
    workflow: str
    kind: str
    reason: Reason
    run_id: str | None


def row(
    workflow: str,
    kind: str,
    level: int = NORMAL,
    reason: Reason = "change",
    due: datetime | None = None,
    run_id: str | None = None,
) -> dict[str, Any]:
    """`run_id` is that of a job that has been started, or of the run that has ended."""
    named = {"workflow": workflow, "kind": kind, "reason": reason, "run_id": run_id}
    whose = {"share": share_of(workflow, level), "tenant": naming.tenant_of(workflow)}
    return {**named, **whose, "at": datetime.now(UTC), "due": due or AT_ONCE}


def share_of(workflow: str, level: int) -> str:
    """The rows of one queue or task and one priority are a share, which has its own overflow."""
    group = naming.group_of(workflow)
    return group if level == NORMAL else f"{group}/{PRIORITIES[level]}"


def level_of(share: str) -> int:
    """It also takes the name of the share's overflow."""
    return next((level for name, level in LEVELS.items() if f"/{name}/" in f"{share}/"), NORMAL)


@per_database
def _insert(db: Database) -> Executable:
    return db.tables.outbox.insert().inline()


def add(db: Database, connection: Connection, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        connection.execute(_insert(db), rows)


def wake(db: Database, connection: Connection, run: RunRow) -> None:
    add(db, connection, [row(run.workflow, run.kind, run.priority)])


def _is_free(db: Database) -> ColumnElement[bool]:
    until = db.tables.outbox.c.leased_until
    return or_(until.is_(None), until < bindparam("real_now", type_=Moment))


@per_database
def _waiting(db: Database, which: str) -> Select[Any]:
    outbox, now = db.tables.outbox, bindparam("now", type_=Moment)
    query = select(outbox.c.seq).where(_is_free(db))
    if which == "overflow":
        return query.where(outbox.c.overflow == bindparam("group")).order_by(outbox.c.seq)
    reason = text(f"reason {'=' if which == 'timers' else '<>'} 'timer' AND overflow IS NULL")
    due = outbox.c.due > now if which == "early" else outbox.c.due <= now
    return query.where(reason, due).order_by(outbox.c.due, outbox.c.seq)


@per_database
def _first(db: Database, which: str) -> Select[Any]:
    return _waiting(db, which).limit(literal_column("1"))


def has_free(db: Database, which: Which, now: datetime, group: str | None = None) -> bool:
    """Whether `lease` would find a row."""
    return db.finds(_first(db, which), {"now": now, "real_now": datetime.now(UTC), "group": group})


def lease(
    db: Database, which: Which, now: datetime, most: int, group: str | None = None
) -> list[Wake]:
    """Leases rows: those that are due, those that are not yet, or an overflow's."""
    if not has_free(db, which, now, group):
        return []
    real_now = datetime.now(UTC)
    given = {
        "now": now,
        "real_now": real_now,
        "group": group,
        "until": real_now + timing.OUTBOX_LEASE,
    }
    leased = db.update_at_once(_lease(db, which), given | {"most": most})
    return sorted(Wake(*(each[name] for name in Wake._fields)) for each in leased)


@per_database
def _lease(db: Database, which: str) -> Update:
    outbox, until = db.tables.outbox, bindparam("until", type_=Moment)
    some = _waiting(db, which).limit(bindparam("most")).with_for_update(skip_locked=True)
    leasing = outbox.update().where(db.among(outbox.c.seq, some))
    return leasing.values(leased_until=until).returning(outbox)


def needed(db: Database, wakes: Sequence[Wake], now: datetime, queues: Queues) -> list[Wake]:
    """Leaves out the rows whose workflow has nothing to do, or will find its work anyway."""
    outbox = db.tables.outbox
    if not (doubtful := {each.workflow for each in wakes if each.reason != "change"}):
        return list(wakes)
    with db.read() as connection:
        fronts = lines.fronts(db, connection, doubtful, now, queues)
        named = {each.run_id for each in wakes}
        if others := [run.id for run, _ in fronts.values() if run.queue and run.id not in named]:
            named.update(
                connection.scalars(select(outbox.c.run_id).where(outbox.c.run_id.in_(others)))
            )

    def is_needed(wake: Wake) -> bool:
        if wake.reason == "change" or wake.workflow not in fronts:
            return wake.reason == "change"
        run, is_held = fronts[wake.workflow]
        if wake.reason == "end":  # A flow that begins to wait later then looks at the run itself.
            wait = run.stored_wait
            return wait is not None and wait.subject == wake.run_id
        if wake.reason == "timer":
            return not (run.owner or is_held or run.is_early(now) or run.status == "failed")
        # A workflow that has been told of the job in front looks again once that one is done.
        return run.stage != "head" and (wake.run_id is None or run.id in named)

    return list(filter(is_needed, wakes))


def _among(wakes: Iterable[Wake]) -> TextClause:
    return text(f"seq IN ({', '.join(str(each.seq) for each in wakes)})")


def remove(db: Database, connection: Connection, wakes: Collection[Wake]) -> None:
    if wakes:
        connection.execute(db.tables.outbox.delete().where(_among(wakes)))


def update(db: Database, connection: Connection, wakes: Collection[Wake], **columns: Any) -> None:
    """Sets `columns`, and ends the lease unless they say otherwise."""
    if wakes:
        change = db.tables.outbox.update().where(_among(wakes))
        connection.execute(change.values({"leased_until": None, **columns}))


def unattended_overflows(db: Database) -> list[str]:
    """The queues and tasks whose overflow has rows that no activity has taken."""
    outbox = db.tables.outbox
    query = select(outbox.c.overflow).distinct().where(outbox.c.overflow.is_not(None), _is_free(db))
    with db.read() as connection:
        return list(connection.scalars(query, {"real_now": datetime.now(UTC)}))


def oldest_due(db: Database, connection: Connection, now: datetime) -> datetime | None:
    """Since when a row has been waiting for the relay, if one is."""
    outbox = db.tables.outbox
    due = select(func.min(outbox.c.at), func.min(outbox.c.due)).where(
        outbox.c.due <= now, outbox.c.overflow.is_(None), outbox.c.reason != "timer"
    )
    return max(filter(None, connection.execute(due).one()), default=None)
