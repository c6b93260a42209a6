"""How a run becomes final. Every ending passes here, so `on_finish` and wakes are never missed.

A flow that must clean up first stays live, with its ending saved in its row. That is called
unwinding, and flows/unwinding.py does it.
"""

from __future__ import annotations

import itertools
import json
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from corral.db.database import Database
from corral.model.info import RunInfo
from corral.model.rows import RunRow
from corral.model.transitions import Transition
from corral.store import (
    compensations,
    debouncing,
    flow_runs,
    holds,
    outbox,
    reading,
    runs,
    searches,
    starts,
)
from corral.values.codec import join

_SET = 500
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
        **({"expires_at": None} if run.expires_at else {}),
        **({"served_by": None} if run.stage == "merged" else {}),  # It ends on its own.
        **more,
    }


def has_follow_up(run: RunRow) -> bool:
    return run.served_by == run.id or _is_awaited(run.options)


def _is_awaited(stored_options: str) -> bool:
    options = json.loads(stored_options)
    return bool(options.get("on_finish") or options.get(flow_runs.WAKES))


def follow_up(db: Database, connection: Connection, run: RunRow, now: datetime) -> None:
    """For a run that has just become final: wakes the flows that may wait, starts `on_finish`.

    The debounced jobs that its call has served end with it.
    """
    served = debouncing.pass_on_outcome(db, connection, run, now) if run.served_by == run.id else {}
    awaited = (each for each, options in served.items() if _is_awaited(options))
    while ids := list(itertools.islice(awaited, _SET)):
        _follow(db, connection, searches.with_ids(db, connection, ids), now)
    _follow(db, connection, [run], now)


def _follow(db: Database, connection: Connection, ended: list[RunRow], now: datetime) -> None:
    """Their rows may be as they were before their receipts."""
    wakes = [
        outbox.row(flow, "flow", run.priority, "end", run_id=run.id)
        for run in ended
        for flow in run.option(flow_runs.WAKES) or ()
    ]
    outbox.add(db, connection, wakes)
    if not (ids := [run.id for run in ended if run.option("on_finish")]):
        return
    alike: dict[tuple[int, float | None], list[starts.NewRun]] = {}
    rows, updates = searches.with_ids(db, connection, ids), []
    for run, info in zip(rows, reading.infos(db, connection, rows, now), strict=True):
        new = _finisher(run, info, now)
        alike.setdefault((new.priority, new.expires), []).append(new)
        updates.append(runs.updating(db.tables.runs, {"finisher": new.id}, {"seq": run.seq}))
    for some in alike.values():
        starts.add(db, connection, some)
    connection.execute(updates[0][0], [values for _, values in updates])


def _finisher(run: RunRow, info: RunInfo, now: datetime) -> starts.NewRun:
    task, parameter, *own_priority = run.option("on_finish")
    place = 1 if run.stage else None  # A failed job may hold its line.
    args = join({parameter: info.model_copy(update={"place": place}).model_dump_json()})
    new = starts.NewRun(task, "action", args, now, now, {}, parent=run.id, depth=run.depth + 1)
    new.context, new.trace, new.tenant = run.context, run.trace, run.tenant
    new.priority = next(iter(own_priority), run.priority)
    new.expires = run.option("on_finish_expires")
    return new


def end(
    db: Database,
    connection: Connection,
    run: RunRow,
    ending: Transition,
    now: datetime,
    **more: Any,
) -> None:
    """Ends a run whose row the caller has locked. No handler of it can commit afterwards."""
    if run.traits.owns_runs and run.ending is None and _must_unwind(db, connection, run, ending):
        _begin_unwinding(db, connection, run, ending, now, more)
        return
    runs.change(db, connection, run, **final_columns(run, ending, now, **more))
    if run.traits.has_items:
        lanes = db.tables.lanes
        fenced = {"epoch": lanes.c.epoch + 1, "owner": None, "crashes": 0}
        connection.execute(lanes.update().where(lanes.c.run_id == run.id).values(fenced))
    follow_up(db, connection, run, now)


def _must_unwind(db: Database, connection: Connection, flow: RunRow, ending: Transition) -> bool:
    """A flow that fails with nothing to compensate ends at once. Its runs go on, for a retry."""
    if ending is Transition.CANCEL and flow_runs.first_live(db, connection, flow.id):
        return True
    return ending is not Transition.COMPLETE and compensations.exist(db, connection, flow.id)


def _begin_unwinding(
    db: Database,
    connection: Connection,
    flow: RunRow,
    ending: Transition,
    now: datetime,
    more: dict[str, Any],
) -> None:
    runs.change(
        db,
        connection,
        flow,
        Transition.WAIT,
        **dict.fromkeys((*_CLEARED, "step_at")),
        ending=json.dumps({"transition": ending.name, "columns": more}),
        stage="head",
        scheduled_at=now,
        attempt=0,
        crashes=0,
    )
    if ending is Transition.CANCEL:
        holds.lift(db, connection, flow.id)


def cause_of_unwinding(flow: RunRow) -> str:
    error = json.loads(flow.ending or "{}")["columns"].get("error")
    return f"the flow failed: {error}" if error else "the flow was cancelled."


def end_unwinding(db: Database, connection: Connection, flow: RunRow, now: datetime) -> None:
    """Applies the saved ending. A compensated flow keeps `ending`, which bars a retry."""
    saved = json.loads(flow.ending or "{}")
    end(db, connection, flow, Transition[saved["transition"]], now, **saved["columns"])
    if not compensations.exist(db, connection, flow.id):
        runs.annotate(db, connection, flow, ending=None)
