"""Stores new runs. It takes no lock, so callers' transactions never deadlock over it."""

from __future__ import annotations

import functools
import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Executable, select

from corral.db.caching import per_database
from corral.db.database import Database
from corral.model import naming
from corral.model.info import Status
from corral.model.kinds import Kind
from corral.model.rows import RunRow
from corral.model.text import digest, printable
from corral.model.turns import NORMAL
from corral.model.waits import Wait, WaitKind
from corral.store import lines, outbox
from corral.store.runs import fetch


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
    tenant: str | None = None
    priority: int = NORMAL
    expires: float | None = None
    """For how many seconds after it is due it may begin."""
    id: str = field(default_factory=lambda: secrets.token_hex(10))

    def row(self) -> dict[str, Any]:
        copied = ("id", "task", "kind", "queue", "parent", "depth", "total", "args", "priority")
        return {
            **{name: getattr(self, name) for name in (*copied, "context", "trace", "tenant")},
            **lines.placement(self.due, self.now),
            **self._deadlines(),
            **self._awaiting_approval(),
            "status": Status.PENDING.value,
            "workflow": naming.of_line(self.queue, self.key, self.tenant)
            if self.queue
            else naming.of_run(self.task, self.id, self.tenant),
            "key": None if self.key is None else printable(self.key),
            "key_digest": None if self.key is None else digest(self.key),
            "created_at": self.now,
            "options": json.dumps(self.options),
        }

    def _awaiting_approval(self) -> dict[str, str | None]:
        """store/approvals.py explains how a request waits."""
        if not (request := self.options.get("request")):
            return {}
        wait = Wait(kind=WaitKind.APPROVAL, subject=request["by"], since=self.now)
        return {"stage": None, "joins_at": None, "wait": wait.model_dump_json()}

    def _deadlines(self) -> dict[str, datetime]:
        """For its expiry, a debounced job counts as due at the end of its longest wait."""
        found, due = {}, self.due
        if longest := self.options.get("debounce_at_most"):
            found["debounce_until"] = due = due + timedelta(seconds=longest)
        if self.expires:
            found["expires_at"] = due + timedelta(seconds=self.expires)
        return found


@per_database
def _insert(db: Database, deduplicated: bool) -> Executable:
    runs = db.tables.runs
    if deduplicated:
        return db.insert(runs, unless=["dedupe"]).returning(runs.c.seq)
    return runs.insert().inline()


def add(db: Database, connection: Connection, new: Sequence[NewRun]) -> None:
    """Stores runs of one priority that are due at one time, in order."""
    rows = [each.row() for each in new]
    connection.execute(_insert(db, False), rows)
    _add_to_outbox(db, connection, rows)


def _dedupe(task: str, dedupe_key: str, tenant: str | None) -> str:
    named = f"{task} {dedupe_key}"
    return digest(named if tenant is None else f" {json.dumps(tenant)} {named}")


def with_key(
    db: Database, connection: Connection, names: Sequence[str], dedupe_key: str, tenant: str | None
) -> list[RunRow]:
    """The runs that have the key under any of a task's `names`. `tenant` is as at their start."""
    runs = db.tables.runs
    keys = [_dedupe(name, dedupe_key, tenant) for name in names]
    return fetch(connection, select(runs).where(runs.c.dedupe.in_(keys)))


def add_once(
    db: Database, connection: Connection, new: NewRun, dedupe_key: str, names: Sequence[str]
) -> RunRow | None:
    """Stores `new`, unless its task and tenant have a run with that key. Then it gives that run."""
    earlier = functools.partial(with_key, db, connection, names, dedupe_key, new.tenant)
    row = new.row() | {"dedupe": _dedupe(new.task, dedupe_key, new.tenant)}
    found = earlier() if len(names) > 1 else []
    while not found:  # The run that is in the way may be pruned at any moment.
        if connection.scalar(_insert(db, True), row) is not None:
            _add_to_outbox(db, connection, [row])
            return None
        found = earlier()
    return found[0]


def add_unlisted(db: Database, connection: Connection, new: NewRun) -> RunRow:
    """Stores a run that gets no workflow, for a caller that runs it directly."""
    row = new.row() | {"stage": None}
    return RunRow(
        **connection.execute(db.tables.runs.insert().returning(db.tables.runs), row).one()._asdict()
    )


def _add_to_outbox(db: Database, connection: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    first = rows[0]
    if first["stage"] is None:
        return
    job = first["id"] if len(rows) == 1 and first["queue"] else None
    workflows = dict.fromkeys(each["workflow"] for each in rows)
    kind, level, due = first["kind"], first["priority"], first["joins_at"]
    wakes = [outbox.row(each, kind, level, "start", due, job) for each in workflows]
    outbox.add(db, connection, wakes)
