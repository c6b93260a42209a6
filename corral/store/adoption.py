"""Gives their tenant to the runs that were started before the app had `App(tenant=)`.

Their jobs stand in undivided lines. Each such line is divided among its tenants, and its pause goes
with it. One with a job of no known tenant stays whole instead, since that job may be anybody's.
Its jobs and those of the tenants' lines of its key then wait for each other as if in one line, and
its pause stops them all.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, or_, select, text

from corral.db.database import Database
from corral.model import naming
from corral.model.queues import Queues
from corral.model.rows import RunRow
from corral.store import events, holds, lines, outbox, runs

TenantOf = Callable[[str | None], str]
"""Gives the tenant among a run's carried values, or an empty text if there is none."""

_RUNS = 500


def adopt_some(db: Database, tenant_of: TenantOf) -> bool:
    """True if there may be more. It leaves claimed runs, whose commit a write would spoil."""
    table = db.tables.runs
    query = select(*table.c["seq", "context", "workflow", "stage"]).limit(_RUNS)
    query = query.where(table.c.tenant.is_(None), table.c.context.is_not(None))
    query = query.where(table.c.owner.is_(None), table.c.stage.is_distinct_from("merged"))
    with db.read() as connection:
        if connection.execute(query.limit(1)).first() is None:
            return False
    with db.write(durable=False) as connection:
        found = connection.execute(query.with_for_update(skip_locked=True)).all()
        changes = []
        for run in found:
            tenant = tenant_of(run.context)
            # A retry would put a finished job back into the line that it names.
            is_done = tenant and run.stage is None and naming.is_line(run.workflow)
            line = naming.divided(run.workflow, tenant) if is_done else run.workflow
            changes.append((run.seq, {"tenant": tenant, "workflow": line}))
        _write(db, connection, changes)
    for line in {run.workflow for run in found if run.stage and naming.is_line(run.workflow)}:
        divide(db, line, tenant_of)
    return len(found) == _RUNS


def divide(db: Database, line: str, tenant_of: TenantOf) -> bool:
    """Moves an undivided line's jobs and pause to its tenants' lines. True if it moved any."""
    table = db.tables.runs
    live = select(
        *table.c["seq", "id", "epoch", "context", "stage", "owner", "priority", "served_by"]
    )
    live = live.where(table.c.workflow == line, table.c.stage.is_not(None))
    with db.write() as connection:
        unknown = or_(table.c.context.is_(None), table.c.tenant == "")
        if connection.execute(live.where(unknown).limit(1)).first():
            return False
        # A claimed job stays. Waiting for its row could mean waiting for a handler that hangs.
        connection.execute(live.where(table.c.owner.is_(None)).with_for_update()).all()
        jobs = collections.defaultdict(list)
        for job in connection.execute(live):
            jobs[tenant_of(job.context)].append(job)
        if "" in jobs:
            return False
        moved = [_move(db, connection, line, tenant, its) for tenant, its in jobs.items()]
        is_empty = sum(moved) == sum(map(len, jobs.values()))
        is_unpaused = _move_pause(db, connection, line, tenant_of, is_empty)
        if any(moved) or is_unpaused:
            outbox.add(db, connection, [outbox.row(line, "job")])
    return any(moved) or is_unpaused


def _move(
    db: Database, connection: Connection, line: str, tenant: str, jobs: Sequence[Row[Any]]
) -> int:
    table, own = db.tables.runs, naming.divided(line, tenant)
    head = select(table.c.seq).where(table.c.workflow == own, text("stage = 'head'"))
    has_head = connection.scalar(head) is not None
    staying = {job.id for job in jobs if job.owner or (has_head and job.stage == "head")}
    free = [job for job in jobs if staying.isdisjoint((job.id, job.served_by))]
    moves = ((j.seq, {"tenant": tenant, "workflow": own, "epoch": j.epoch + 1}) for j in free)
    _write(db, connection, moves)
    outbox.add(db, connection, [outbox.row(own, "job", job.priority) for job in free[:1]])
    return len(free)


def _move_pause(
    db: Database, connection: Connection, line: str, tenant_of: TenantOf, is_empty: bool
) -> bool:
    """True if it has lifted the old pause, in favour of the tenants' own.

    That stays if a job of no known tenant has used the key, since it may be meant for anybody.
    """
    tenants = share_pause(db, connection, line, tenant_of)
    if is_lifted := bool(tenants and is_empty and "" not in tenants):
        holds.lift(db, connection, holds.LINE + line)
    return is_lifted


def share_pause(db: Database, connection: Connection, line: str, tenant_of: TenantOf) -> set[str]:
    """If an undivided line is paused, it pauses and gives each tenant that has used its key."""
    table = db.tables.runs
    if not is_paused(db, connection, line):
        return set()
    queue, _, key = line.partition("/")
    earlier = select(table.c.context).distinct().where(table.c.queue == queue)
    earlier = earlier.where(table.c.key_digest == (key.rpartition("~")[2] or None))
    tenants = set(map(tenant_of, connection.scalars(earlier)))
    for tenant in tenants - {""}:
        holds.add(db, connection, holds.LINE + naming.divided(line, tenant))
    return tenants


def is_paused(db: Database, connection: Connection, line: str) -> bool:
    """Whether the undivided line of a line's key is paused."""
    return bool(holds.paused_among(db, connection, [holds.LINE + naming.undivided(line)]))


def lines_beside(db: Database, connection: Connection, job: RunRow) -> list[str]:
    """The other lines with which a job keeps its order. For an undivided line, it takes a scan."""
    if (old := naming.undivided(job.workflow)) != job.workflow:
        return [old]
    table = db.tables.runs
    names = select(table.c.workflow).filter_by(queue=job.queue, key_digest=job.key_digest)
    names = names.where(table.c.stage.is_not(None), table.c.workflow != old)
    return list(connection.scalars(names.distinct()))


def ahead_of(
    db: Database,
    connection: Connection,
    job: RunRow,
    beside: Collection[str],
    now: datetime,
    queues: Queues,
) -> lines.Front | None:
    """A front of the lines `beside` that would go before `job` if they were one line."""
    newest_first = lines.order_of(job.workflow, queues).newest_first

    def is_ahead(other: RunRow) -> bool:
        if "head" in (job.stage, other.stage):
            return job.stage != "head"
        if other.is_early(now):
            return False
        if job.stage == other.stage == "ready":
            return (other.seq < job.seq) != newest_first
        its, own = ((each.joins_at or each.created_at, each.seq) for each in (other, job))
        return (its < own) != newest_first

    fronts = lines.fronts(db, connection, beside, now, queues).values()
    return next((front for front in fronts if is_ahead(front.run)), None)


def _write(
    db: Database, connection: Connection, changes: Iterable[tuple[int, dict[str, Any]]]
) -> None:
    left = iter(changes)
    while some := dict(itertools.islice(left, _RUNS)):
        updates = [runs.updating(db.tables.runs, some[seq], {"seq": seq}) for seq in some]
        connection.execute(updates[0][0], [values for _, values in updates])
        events.adopt(db, connection, list(some))
