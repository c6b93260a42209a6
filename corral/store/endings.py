"""How a run becomes final. Every ending passes here, so that `on_finish` follows each one."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from corral.db.database import Database
from corral.model.rows import RunRow
from corral.model.transitions import Transition
from corral.store import reading, runs, starts
from corral.values.codec import join

_CLEARED = ("joins_at", "owner", "wait", "awaits", "endless", "error", "traceback")


def final_columns(run: RunRow, ending: Transition, now: datetime, **more: Any) -> dict[str, Any]:
    """What a final run's row holds. Whoever writes them calls `follow_up` in that transaction."""
    holds_line = ending is Transition.FAIL and run.option("on_failure") == "hold"
    return {
        **dict.fromkeys(_CLEARED),
        **ending.of(run),
        "stage": "head" if holds_line and run.stage == "head" else None,
        "finished_at": now,
        "crashes": 0,
        **more,
    }


def has_follow_up(run: RunRow) -> bool:
    return run.option("on_finish") is not None


def follow_up(db: Database, connection: Connection, run: RunRow, now: datetime) -> None:
    """Starts the `on_finish` action of a run that has just become final."""
    if not has_follow_up(run):
        return
    task, parameter = run.option("on_finish")
    args = join({parameter: reading.info(db, connection, run.id, now).model_dump_json()})
    new = starts.NewRun(task, "action", args, now, now, {}, parent=run.id, depth=run.depth + 1)
    new.context, new.trace = run.context, run.trace
    starts.add(db, connection, [new])
    runs.annotate(db, connection, run, finisher=new.id)


def end(
    db: Database,
    connection: Connection,
    run: RunRow,
    ending: Transition,
    now: datetime,
    **more: Any,
) -> None:
    """Ends a run whose row the caller has locked. No handler of it can commit afterwards."""
    runs.change(db, connection, run, **final_columns(run, ending, now, **more))
    if run.kind == "bulk":
        lanes = db.tables.lanes
        fenced = {"epoch": lanes.c.epoch + 1, "owner": None, "crashes": 0}
        connection.execute(lanes.update().where(lanes.c.run_id == run.id).values(fenced))
    follow_up(db, connection, run, now)
