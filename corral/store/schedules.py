"""Stored schedules. Each that is neither paused nor removed has one live chain, which ticks.

Whatever moves a schedule's cursor or changes its definition locks its row first. Unless that is a
step of the chain, it also cancels the chain, so that no step under way can commit afterwards.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Select, exists, literal, select

from corral.db.database import Database
from corral.model.schedules import Declaration, SkipReason, Span
from corral.model.turns import HIGH
from corral.store import holds, runs, starts
from corral.store.steering import Steering

KEPT_SKIPS = 100
_KEPT_VERSIONS = 100


@dataclass
class ScheduleRow:
    name: str
    definition: Declaration
    versions: list[str]
    """The versions that workers have declared, in the order in which they first did."""
    beside: list[str]
    """The tasks of the worker that declared it. They tell its app's workers from another app's."""
    changed_at: datetime
    declared_at: datetime = field(compare=False)
    """When a live worker last had this definition."""
    removed_at: datetime | None
    cursor: datetime
    """Every tick up to this time has been dealt with."""
    chain: str | None
    live_chain_task: str | None
    """The task of that chain, unless the chain has ended."""
    is_paused: bool
    chain_is_paused: bool
    """Someone has paused or terminated its chain in Temporal's UI."""

    @property
    def ticks(self) -> bool:
        return not (self.is_paused or self.removed_at)


def _query(db: Database) -> Select[Any]:
    table, chains = db.tables.schedules, db.tables.runs
    chain = select(chains.c.task).where(chains.c.id == table.c.chain, chains.c.stage.is_not(None))
    paused = exists().where(
        db.tables.holds.c.target == literal(holds.SCHEDULE).concat(table.c.name)
    )
    held = exists().where(db.tables.holds.c.target == table.c.chain).label("chain_is_paused")
    return select(
        table, chain.scalar_subquery().label("live_chain_task"), paused.label("is_paused"), held
    ).order_by(table.c.name)


def _row(found: Any) -> ScheduleRow:
    columns = found._asdict()
    columns |= {name: json.loads(columns[name]) for name in ("versions", "beside")}
    return ScheduleRow(**columns | {"definition": Declaration(**json.loads(found.definition))})


def every(db: Database, connection: Connection) -> list[ScheduleRow]:
    return [_row(each) for each in connection.execute(_query(db))]


def get(
    db: Database, connection: Connection, name: str, *, lock: bool = False
) -> ScheduleRow | None:
    table = db.tables.schedules
    if lock:  # The lock comes first, so that the subqueries see what its last holder wrote.
        connection.execute(select(table.c.name).filter_by(name=name).with_for_update())
    found = connection.execute(_query(db).where(table.c.name == name)).first()
    return _row(found) if found else None


def update(db: Database, connection: Connection, name: str, **columns: Any) -> None:
    connection.execute(*runs.updating(db.tables.schedules, columns, {"name": name}))


def still_declared(db: Database, connection: Connection, names: list[str]) -> None:
    table = db.tables.schedules
    free = select(table.c.name).where(table.c.name.in_(names)).with_for_update(skip_locked=True)
    noting = table.update().where(table.c.name.in_(free))
    connection.execute(noting.values(declared_at=datetime.now(UTC)))


def define(
    steering: Steering, row: ScheduleRow | None, new: Declaration, beside: list[str]
) -> None:
    """Stores a definition. A new timing applies from now on, with no catch-up runs."""
    db, connection, now = steering.db, steering.connection, steering.now
    versions = list(dict.fromkeys([*(row.versions if row else ()), new.version]))
    columns = {
        "definition": new.model_dump_json(),
        "versions": json.dumps(versions[-_KEPT_VERSIONS:]),
        "beside": json.dumps(beside),
        **dict.fromkeys(("changed_at", "declared_at"), datetime.now(UTC)),
        "removed_at": None,
    }
    if row is None:
        insert = db.insert(db.tables.schedules, unless=["name"])
        connection.execute(insert, {"name": new.name, "cursor": now, **columns})
        return
    if row.removed_at or row.definition.timing != new.timing:
        if row.ticks and (lost := row.definition.timing.between(row.cursor, now, 0)[0]):
            skip(db, connection, row, lost, "outage")
        columns["cursor"] = max(now, row.cursor)
    update(db, connection, new.name, **columns)


def has_its_chain(row: ScheduleRow) -> bool:
    wanted = row.definition.chain_task if row.ticks else None
    return row.live_chain_task == wanted and not (wanted and row.chain_is_paused)


def repair_chain(steering: Steering, name: str) -> None:
    """Cancels a chain that should not go on, and starts the one that is lacking."""
    db, connection = steering.db, steering.connection
    if (row := get(db, connection, name, lock=True)) is None or has_its_chain(row):
        return
    if row.live_chain_task and row.chain_is_paused:  # That pauses the schedule.
        holds.add(db, connection, holds.SCHEDULE + name)
        row.is_paused = True
    if row.chain and row.live_chain_task:
        steering.cancel(row.chain)
    if row.ticks:
        due = row.definition.timing.after(row.cursor)
        chain = starts.NewRun(row.definition.chain_task, "chain", "{}", steering.now, due, {})
        chain.priority = HIGH  # A tick takes no time, and the run that it starts may be urgent.
        starts.add(db, connection, [chain])
        update(db, connection, name, chain=chain.id)


def _has_a_pause(steering: Steering, name: str) -> bool:
    """It may have one before any worker has stored the schedule."""
    return bool(holds.paused_among(steering.db, steering.connection, [holds.SCHEDULE + name]))


def pause(steering: Steering, name: str) -> bool:
    """False if it was paused already."""
    get(steering.db, steering.connection, name, lock=True)
    was_paused = _has_a_pause(steering, name)
    holds.add(steering.db, steering.connection, holds.SCHEDULE + name)
    repair_chain(steering, name)
    return not was_paused


def resume(steering: Steering, name: str) -> bool:
    """False if it was not paused. The ticks that fell in the pause get no catch-up runs."""
    db, connection = steering.db, steering.connection
    repair_chain(steering, name)
    if (row := get(db, connection, name, lock=True)) and row.is_paused:
        update(db, connection, name, cursor=max(steering.now, row.cursor))
    was_paused = _has_a_pause(steering, name)
    holds.lift(db, connection, holds.SCHEDULE + name)
    repair_chain(steering, name)
    return was_paused


def attach(db: Database, connection: Connection, name: str, run_id: str) -> None:
    """Marks a new run as the schedule's."""
    connection.execute(*runs.updating(db.tables.runs, {"schedule": name}, {"id": run_id}))


def unfinished_run(db: Database, connection: Connection, name: str) -> tuple[str, datetime] | None:
    """The id of the schedule's newest run that has not ended, and when it was started."""
    table = db.tables.runs
    query = select(table.c.id, table.c.created_at).where(
        table.c.schedule == name, table.c.stage.is_not(None), table.c.finished_at.is_(None)
    )
    found = connection.execute(query).all()
    return max(((each.id, each.created_at) for each in found), key=lambda r: r[1], default=None)


def skip(
    db: Database,
    connection: Connection,
    row: ScheduleRow,
    span: Span,
    reason: SkipReason,
    detail: str = "",
) -> None:
    """Records ticks that start no run, in one row with those just before them if they are alike."""
    table = db.tables.skipped_ticks
    its = table.c.schedule == row.name
    alike = table.update().where(its).filter_by(last=row.cursor, reason=reason, detail=detail)
    if connection.execute(alike.values(last=span.last, ticks=table.c.ticks + span.ticks)).rowcount:
        return
    new = {"schedule": row.name, **span._asdict(), "reason": reason, "detail": detail}
    connection.execute(db.insert(table, unless=["schedule", "first"]), new)
    kept = select(table.c.first).where(its).order_by(table.c.first.desc()).limit(KEPT_SKIPS)
    connection.execute(table.delete().where(its, table.c.first.not_in(kept)))
