"""Who started or steered what, from the dashboard or the command line."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Text, bindparam, exists, func, select

from corral.db.database import Database
from corral.model.text import printable, shorten

FILTER = "filter "
"""The prefix of the target under which an action on all runs that match is recorded."""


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


def add(db: Database, connection: Connection, *events: Event, tenant: str | None = None) -> None:
    """An event is its run's tenant's to see. One of a line, queue or schedule is `tenant`'s."""

    def row(event: Event) -> dict[str, Any]:
        texts = {name: shorten(printable(getattr(event, name)), 300) for name in ("who", "detail")}
        plain = {name: getattr(event, name) for name in ("target", "at", "via", "action")}
        return plain | texts | {"its_run": event.target, "its_tenant": tenant}

    if events:
        whose = _tenant_of(db, bindparam("its_run")), bindparam("its_tenant", type_=Text)
        insert = db.tables.events.insert().values(tenant=func.coalesce(*whose)).inline()
        connection.execute(insert, list(map(row, events)))


def adopt(db: Database, connection: Connection, seqs: Sequence[int]) -> None:
    """Gives the events of some hundreds of runs the tenant that those runs have been given."""
    events, runs = db.tables.events, db.tables.runs.alias()
    its = db.among(events.c.target, select(runs.c.id).where(runs.c.seq.in_(seqs)))
    connection.execute(events.update().where(its).values(tenant=_tenant_of(db, events.c.target)))


def _tenant_of(db: Database, run_id: ColumnElement[Any]) -> ColumnElement[Any]:
    runs = db.tables.runs
    return select(func.nullif(runs.c.tenant, "")).where(runs.c.id == run_id).scalar_subquery()


def has(db: Database, connection: Connection, target: str, **columns: str) -> bool:
    found = select(db.tables.events.c.seq).filter_by(target=target, **columns).exists()
    return bool(connection.scalar(select(found)))


def latest(db: Database, connection: Connection, target: str | None, most: int) -> list[Event]:
    """Newest first, of one target or of all."""
    its = [] if target is None else [db.tables.events.c.target == target]
    return _newest_first(db, connection, most, *its)


def last_seq(db: Database, connection: Connection, target: str | None) -> int:
    """The number of the newest event of one target or of all, or 0."""
    events = db.tables.events
    its = [] if target is None else [events.c.target == target]
    return connection.scalar(select(func.max(events.c.seq)).where(*its)) or 0


def since(db: Database, connection: Connection, seq: int, target: str, most: int) -> list[Event]:
    """Newest first, the target's events after the one numbered `seq`."""
    events = db.tables.events
    return _newest_first(db, connection, most, events.c.seq > seq, events.c.target == target)


def of_runs_since(
    db: Database,
    connection: Connection,
    seq: int,
    actions: Sequence[str],
    which: Sequence[ColumnElement[bool]],
    most: int,
) -> list[Event]:
    """As `since`, for the runs that meet the conditions `which`, and only for these actions."""
    events, runs = db.tables.events, db.tables.runs
    matches = exists().where(runs.c.id == events.c.target, *which).correlate(events)
    wanted = events.c.seq > seq, events.c.action.in_(actions), matches
    return _newest_first(db, connection, most, *wanted)


def _newest_first(
    db: Database, connection: Connection, most: int, *conditions: ColumnElement[bool]
) -> list[Event]:
    events, runs = db.tables.events, db.tables.runs
    task = select(runs.c.task).where(runs.c.id == events.c.target).scalar_subquery()
    query = select(*events.c["target", "at", "who", "via", "action", "detail"], task.label("task"))
    query = query.where(*conditions).order_by(events.c.seq.desc()).limit(most)
    return [Event(**row._asdict()) for row in connection.execute(query)]


def remove_of_filters(db: Database, before: datetime) -> Iterator[None]:
    """It yields after every transaction."""
    events = db.tables.events
    old = select(events.c.seq).where(events.c.target.startswith(FILTER), events.c.at < before)
    while True:
        with db.read() as connection:
            if not (some := connection.scalars(old.limit(2000)).all()):
                return
        with db.write(durable=False) as connection:
            connection.execute(events.delete().where(events.c.seq.in_(some)))
        yield
