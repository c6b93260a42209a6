"""Stores new runs. It takes no lock, so callers' transactions never deadlock over it."""

from __future__ import annotations

import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Executable, select

from corral.db.caching import per_database
from corral.db.database import Database
from corral.model.info import Status
from corral.model.kinds import Kind
from corral.model.rows import RunRow
from corral.model.text import digest, printable
from corral.store import lines, outbox


@dataclass
class NewRun:
    task: str
    kind: Kind
    args: str
    now: datetime
    due: datetime
    options: Mapping[str, Any]
    parent: str | None = None
    depth: int = 0
    queue: str | None = None
    key: str | None = None
    total: int | None = None
    context: str | None = None
    trace: str | None = None
    id: str = field(default_factory=lambda: secrets.token_hex(10))

    def row(self) -> dict[str, Any]:
        copied = ("id", "task", "kind", "queue", "parent", "depth", "total", "args")
        return {
            **{name: getattr(self, name) for name in (*copied, "context", "trace")},
            **lines.placement(self.due, self.now),
            "status": Status.PENDING.value,
            "workflow": lines.name(self.queue, self.key)
            if self.queue
            else f"{self.task}/{self.id}",
            "key": None if self.key is None else printable(self.key),
            "key_digest": None if self.key is None else digest(self.key),
            "created_at": self.now,
            "options": json.dumps(self.options),
        }


@per_database
def _insert(db: Database, deduplicated: bool) -> Executable:
    runs = db.tables.runs
    if deduplicated:
        return db.insert(runs, unless=["dedupe"]).returning(runs.c.seq)
    return runs.insert().inline()


def add(db: Database, connection: Connection, new: Sequence[NewRun]) -> None:
    """Stores runs that are due at one time, in order."""
    rows = [each.row() for each in new]
    connection.execute(_insert(db, False), rows)
    _add_to_outbox(db, connection, rows)


def add_once(
    db: Database, connection: Connection, new: NewRun, dedupe_key: str, aliases: Sequence[str]
) -> RunRow | None:
    """Stores `new`, unless the task has a run with that key. In that case it returns that run."""
    runs = db.tables.runs
    keys = [digest(f"{name} {dedupe_key}") for name in (new.task, *aliases)]
    earlier = select(runs).where(runs.c.dedupe.in_(keys))
    row = new.row() | {"dedupe": keys[0]}
    found = connection.execute(earlier).first() if aliases else None
    while found is None:  # The run that is in the way may be pruned at any moment.
        if connection.scalar(_insert(db, True), row) is not None:
            _add_to_outbox(db, connection, [row])
            return None
        found = connection.execute(earlier).first()
    return RunRow(**found._asdict())


def add_unlisted(db: Database, connection: Connection, new: NewRun) -> RunRow:
    """Stores a run that gets no workflow, for a caller that runs it directly."""
    row = new.row() | {"stage": None}
    return RunRow(
        **connection.execute(db.tables.runs.insert().returning(db.tables.runs), row).one()._asdict()
    )


def _add_to_outbox(db: Database, connection: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    first = rows[0]
    job = first["id"] if len(rows) == 1 and first["queue"] else None
    workflows = dict.fromkeys(each["workflow"] for each in rows)
    wakes = [outbox.row(each, first["kind"], "start", first["joins_at"], job) for each in workflows]
    outbox.add(db, connection, wakes)
