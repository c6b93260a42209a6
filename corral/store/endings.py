"""How a run becomes final. Every ending passes here, so that `on_finish` follows each one."""

from __future__ import annotations

import json
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from corral.db.database import Database
from corral.model.info import Status
from corral.store import reading, starts
from corral.values.codec import join


def final_columns(run: Any, status: Status, now: datetime, **more: Any) -> dict[str, Any]:
    """What a final run's row holds. Whoever writes them calls `follow_up` in that transaction."""
    holds_line = status is Status.FAILED and json.loads(run.options).get("on_failure") == "hold"
    return {
        "status": status.value,
        "stage": "head" if holds_line and run.stage == "head" else None,
        "joins_at": None,
        "finished_at": now,
        "owner": None,
        "crashes": 0,
        "waiting_for": None,
        "awaits": None,
        "endless": None,
        "error": None,
        "traceback": None,
        **more,
    }


def follow_up(db: Database, connection: Connection, run: Any, now: datetime) -> None:
    """Starts the `on_finish` action of a run that has just become final."""
    on_finish = json.loads(run.options).get("on_finish")
    if on_finish is None:
        return
    task, parameter = on_finish
    args = join({parameter: reading.info(db, connection, run.id, now).model_dump_json()})
    new = starts.NewRun(task, "action", args, now, now, {}, parent=run.id, depth=run.depth + 1)
    runs = db.tables.runs
    finisher = starts.add(db, connection, new)
    connection.execute(runs.update().where(runs.c.id == run.id).values(finisher=finisher))


def end(
    db: Database, connection: Connection, run: Any, status: Status, now: datetime, **more: Any
) -> None:
    """Ends a run whose row the caller has locked. No handler of it can commit afterwards."""
    runs, lanes = db.tables.runs, db.tables.lanes
    columns = final_columns(run, status, now, epoch=runs.c.epoch + 1, **more)
    connection.execute(runs.update().where(runs.c.id == run.id).values(columns))
    if run.kind == "bulk":
        fenced = {"epoch": lanes.c.epoch + 1, "owner": None, "crashes": 0}
        connection.execute(lanes.update().where(lanes.c.run_id == run.id).values(fenced))
    follow_up(db, connection, run, now)
