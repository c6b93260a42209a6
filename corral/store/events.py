"""Who started or steered what, from the dashboard or the command line."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select

from corral.db.database import Database
from corral.model.text import printable, shorten


@dataclass(frozen=True)
class Event:
    target: str
    """A run's id, or a line, queue or schedule with its prefix from holds.py."""
    at: datetime
    who: str
    via: str
    action: str
    """In the past tense."""
    detail: str
    task: str | None = None
    """The target's task, if the target is a run."""


def add(db: Database, connection: Connection, event: Event, tenant: str | None = None) -> None:
    """`tenant` may see the event, as may the tenant of a run that is its target."""
    row = {name: getattr(event, name) for name in ("target", "at", "via", "action")}
    texts = {name: shorten(printable(getattr(event, name)), 300) for name in ("who", "detail")}
    connection.execute(db.tables.events.insert(), row | texts | {"tenant": tenant})


def has(db: Database, connection: Connection, target: str, **columns: str) -> bool:
    found = select(db.tables.events.c.seq).filter_by(target=target, **columns).exists()
    return bool(connection.scalar(select(found)))


def latest(db: Database, connection: Connection, target: str | None, most: int) -> list[Event]:
    """Newest first, of one target or of all."""
    events, runs = db.tables.events, db.tables.runs
    task = select(runs.c.task).where(runs.c.id == events.c.target).scalar_subquery()
    query = select(*events.c["target", "at", "who", "via", "action", "detail"], task.label("task"))
    if target is not None:
        query = query.where(events.c.target == target)
    return [
        Event(**row._asdict())
        for row in connection.execute(query.order_by(events.c.seq.desc()).limit(most))
    ]
