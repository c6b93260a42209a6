"""What the worker that prunes for `App(keep=)` needs to know."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

from sqlalchemy import select

from corral.db.database import Database
from corral.model import timing


def if_leading(db: Database, worker: str, own: timedelta) -> timedelta | None:
    """How long runs are kept, if it is this worker that prunes them. It also declares its `own`.

    Some workers may have no `keep`, as in a deploy, so the first of those that have one leads.
    Where they differ, the longest holds.
    """
    table, now = db.tables.workers, datetime.now(UTC)
    query = select(*table.c["id", "keep", "seen_at"]).where(table.c.keep.is_not(None))
    with db.read() as connection:
        found = connection.execute(query).all()
    if worker not in {each.id for each in found}:
        with db.write(durable=False) as connection:
            connection.execute(table.update().filter_by(id=worker).values(keep=own.total_seconds()))
            found = connection.execute(query).all()
    if any(each.id < worker and now - each.seen_at < timing.WORKER_RECENT for each in found):
        return None
    alive = (each for each in found if now - each.seen_at < timing.WORKER_DEAD)
    return max([own, *(timedelta(seconds=each.keep) for each in alive)])


def has_any_ended(db: Database, since: datetime, until: datetime) -> bool:
    ended = db.tables.runs.c.finished_at
    first = select(ended).where(ended >= since, ended < until).order_by(ended).limit(1)
    with db.read() as connection:
        return connection.scalar(first) is not None
