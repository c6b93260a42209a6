"""When an app next has something to do."""

from __future__ import annotations

import json
from datetime import datetime

from sqlalchemy import Connection, select

from corral.api.app import App
from corral.api.tasks import stored_settings
from corral.db.database import Database
from corral.store import lines, reading
from corral.store.ranges import Ranges


def next_due(app: App) -> datetime | None:
    now = app.now()
    with app.reading() as (db, connection):
        if connection.scalar(select(db.tables.wakes.c.seq).limit(1)):
            return now
        runs = db.tables.runs
        live = connection.scalars(select(runs.c.line).distinct().where(runs.c.stage.is_not(None)))
        times = [_due(app, db, connection, line, now) for line in live.all()]
    return min(filter(None, times), default=None)


def _due(
    app: App, db: Database, connection: Connection, line: str, now: datetime
) -> datetime | None:
    front = lines.next_up(lines.fronts(db, connection, line), False, now)
    assert front is not None
    run = reading.row(db, connection, front.id)
    task = app.registry.by_name.get(json.loads(run.step)["task"] if run.step else run.task)
    if task is None or run.status == "failed" or "paused" in lines.holds(db, connection, run):
        return None
    due: datetime = run.scheduled_at
    if run.status == "pending":
        if run.awaits:
            name = json.loads(run.awaits)["name"]
            mail = select(db.tables.messages).filter_by(run_id=run.id, name=name, refused=None)
            return now if connection.execute(mail).first() else None if run.endless else due
        return None if run.waiting_for else due
    if run.kind != "bulk" or run.total is None:
        return now
    ranges = Ranges(db, connection, run, stored_settings(task.definition, run), now)
    lanes, (_, free) = ranges.lanes(), ranges.free(1)
    if not lanes or not free or ranges.is_held() or any(lane.owner for lane in lanes):
        return now
    return max(free, ranges.next_slot(lanes[0]))
