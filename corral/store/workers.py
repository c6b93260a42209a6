"""Which workers are alive, and which tasks they know."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, or_, select

from corral.db.database import Database
from corral.db.sqlite.database import SQLite

BEAT_SECONDS = 3
_LATELY = timedelta(seconds=8)
_SILENCE = timedelta(seconds=20)
_FORGOTTEN = timedelta(days=1)


@dataclass
class Crew:
    size: int
    tasks: set[str]
    ui: str | None
    leader: str | None
    """The one that repairs."""

    def lacks(self, task: str) -> str | None:
        if not self.size:
            return "a worker: none is alive, so start `corral worker`"
        return None if task in self.tasks else f"a worker that knows the task {task}"


def crew(db: Database, connection: Connection) -> Crew:
    found = connection.execute(select(db.tables.workers)).all()
    now = datetime.now(UTC)
    alive = [each for each in found if now - each.seen_at < _SILENCE]
    if not alive and isinstance(db, SQLite) and db.turnstile.taken():
        alive = list(found)  # a slow handler keeps its own worker from signing in
    tasks = {task for each in alive for task in json.loads(each.tasks)}
    ui = next((each.ui for each in alive if each.ui), None)
    leader = min((each.id for each in alive if now - each.seen_at < _LATELY), default=None)
    return Crew(len(alive), tasks, ui, leader)


def is_alive(db: Database, connection: Connection, worker: str) -> bool:
    """Stricter than `crew`, because work waits on the answer."""
    seen_at = connection.scalar(select(db.tables.workers.c.seen_at).filter_by(id=worker))
    return seen_at is not None and datetime.now(UTC) - seen_at < _LATELY


def sign_in(db: Database, worker: str, tasks: Iterable[str], ui: str | None) -> None:
    workers, now = db.tables.workers, datetime.now(UTC)
    with db.note() as connection:
        update = workers.update().where(workers.c.id == worker).values(seen_at=now)
        if not connection.execute(update).rowcount:
            row = {"id": worker, "seen_at": now, "tasks": json.dumps(sorted(tasks)), "ui": ui}
            connection.execute(workers.insert(), row)


def sign_out(db: Database, worker: str) -> None:
    workers = db.tables.workers
    gone = or_(workers.c.id == worker, workers.c.seen_at < datetime.now(UTC) - _FORGOTTEN)
    with db.note() as connection:
        connection.execute(workers.delete().where(gone))
