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
    FromClause,
    Select,
    Text,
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
from corral.model.turns import LEVELS, NORMAL, PRIORITIES, Turn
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
    share: str
    tenant: str

    @property
    def turn(self) -> Turn:
        return Turn(level_of(self.share), naming.group_of(self.share), self.tenant)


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
    return next((level for name, level in LEVELS.items() if share.endswith(f"/{name}")), NORMAL)


@per_database
def _insert(db: Database) -> Executable:
    return db.tables.outbox.insert().inline()


def add(db: Database, connection: Connection, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        connection.execute(_insert(db), rows)


def wake(db: Database, connection: Connection, run: RunRow) -> None:
    add(db, connection, [row(run.workflow, run.kind, run.priority)])


def _is_free(table: FromClause) -> ColumnElement[bool]:
    until = table.c.leased_until
    return or_(until.is_(None), until < bindparam("real_now", type_=Moment))


def is_waiting(table: FromClause, which: Which) -> list[ColumnElement[bool]]:
    """Conditions on the outbox's rows, which take the values that `parameters` gives."""
    if which == "overflow":
        return [_is_free(table), table.c.overflow.is_not(None)]
    now, timer = bindparam("now", type_=Moment), literal_column("'timer'", Text)
    reason = table.c.reason == timer if which == "timers" else table.c.reason != timer
    due = table.c.due > now if which == "early" else table.c.due <= now
    return [_is_free(table), table.c.overflow.is_(None), reason, due]


def parameters(now: datetime) -> dict[str, Any]:
    return {"now": now, "real_now": datetime.now(UTC)}


@per_database
def _oldest(db: Database, which: Which) -> Select[Any]:
    outbox = db.tables.outbox
    return select(outbox.c.seq).where(*is_waiting(outbox, which)).order_by(*outbox.c["due", "seq"])


@per_database
def _first(db: Database, which: Which) -> Select[Any]:
    return _oldest(db, which).limit(literal_column("1"))


def lease(db: Database, which: Which, now: datetime, most: int) -> list[Wake]:
    """Leases the relay's oldest rows. In a backlog, outbox_turns.py chooses the rows instead."""
    if not db.finds(_first(db, which), parameters(now)):
        return []
    return lease_by(db, _lease(db, which), now, {"most": most})


@per_database
def _lease(db: Database, which: Which) -> Update:
    return leasing(
        db, _oldest(db, which).limit(bindparam("most")).with_for_update(skip_locked=True)
    )


def leasing(db: Database, some: Select[Any]) -> Update:
    """The UPDATE for `lease_by` that takes the rows whose `seq` a query gives."""
    outbox, until = db.tables.outbox, bindparam("until", type_=Moment)
    update = outbox.update().where(db.among(outbox.c.seq, some)).values(leased_until=until)
    return update.returning(*outbox.c[Wake._fields])


def lease_by(db: Database, update: Update, now: datetime, given: dict[str, Any]) -> list[Wake]:
    until = datetime.now(UTC) + timing.OUTBOX_LEASE
    leased = db.update_at_once(update, parameters(now) | given | {"until": until})
    return sorted(Wake(**each) for each in leased)


def needed(db: Database, wakes: Sequence[Wake], now: datetime, queues: Queues) -> list[Wake]:
    """Leaves out the rows whose workflow has nothing to do, or will find its work anyway.

    A row of a line gets the priority of the job in front, if that is higher than its own.
    """
    outbox = db.tables.outbox
    doubtful = {each.workflow for each in wakes if each.reason != "change" or each.kind == "job"}
    if not doubtful:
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

    def raised(wake: Wake) -> Wake:
        if wake.kind != "job" or wake.workflow not in fronts:
            return wake
        level = max(fronts[wake.workflow].run.priority, level_of(wake.share))
        return wake._replace(share=share_of(wake.workflow, level))

    return list(map(raised, filter(is_needed, wakes)))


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
    """The names of the overflows that have rows that no activity has taken."""
    outbox = db.tables.outbox
    query = (
        select(outbox.c.overflow).distinct().where(outbox.c.overflow.is_not(None), _is_free(outbox))
    )
    with db.read() as connection:
        return list(connection.scalars(query, {"real_now": datetime.now(UTC)}))


def take_back(db: Database, overflow: str) -> None:
    """Gives an overflow's free rows back to the relay.

    They become changes, since a row may by now stand for later jobs than the one that it names.
    """
    outbox = db.tables.outbox
    change = outbox.update().where(outbox.c.overflow == overflow, _is_free(outbox))
    with db.write(durable=False) as connection:
        connection.execute(
            change.values(overflow=None, reason="change"), {"real_now": datetime.now(UTC)}
        )


def oldest_due(db: Database, connection: Connection, now: datetime) -> datetime | None:
    """Since when a row has been waiting for the relay, if one is."""
    outbox = db.tables.outbox
    due = select(func.min(outbox.c.at), func.min(outbox.c.due)).where(
        outbox.c.due <= now, outbox.c.overflow.is_(None), outbox.c.reason != "timer"
    )
    return max(filter(None, connection.execute(due).one()), default=None)
