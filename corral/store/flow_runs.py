"""Links flows to the runs from their `flow.start`, and says how a run's end reaches a waiting flow.

A run's option `wakes` names the flows' workflows that its end must wake. Its ending reads no other
row, so no snapshot can hide a waiting flow from it, and other runs' endings cost nothing more.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Select, func, or_, select

from corral.db.database import Database
from corral.model.info import RunInfo
from corral.model.rows import RunRow
from corral.store import reading, runs

WAKES = "wakes"


def add(db: Database, connection: Connection, flow_id: str, ids: Sequence[str]) -> None:
    """Links runs to a flow. With a dedupe key, one may repeat or belong to another starter."""
    table = db.tables.runs
    found = connection.execute(select(table.c.id, table.c.parent).where(table.c.id.in_(ids)))
    rows = [
        {"run_id": flow_id, "child": each.id, "owned": each.parent == flow_id, "retry": False}
        for each in found
    ]
    if others := [row["child"] for row in rows if not row["owned"]]:
        # The lock keeps a prune from removing them before it can see the links.
        ended = select(table.c.id).where(table.c.id.in_(others), table.c.finished_at.is_not(None))
        connection.execute(ended.with_for_update(read=True, key_share=True))
    connection.execute(db.insert(db.tables.started, unless=["run_id", "child"]), rows)


def watch(db: Database, connection: Connection, flow: RunRow, run: RunRow) -> bool:
    """Makes sure that the end of `run` wakes `flow`. False if that can't be arranged just now.

    A write to the row of a run whose handler is under way would make that call be repeated.
    """
    wakes = run.option(WAKES) or []
    if flow.workflow in wakes:
        return True
    if not run.is_in_a_commit:
        options = json.loads(run.options) | {WAKES: [*wakes, flow.workflow]}
        runs.change(db, connection, run, options=json.dumps(options))
    return not run.is_in_a_commit


def _children(db: Database, flow_id: str) -> Select[Any]:
    table, links = db.tables.runs, db.tables.started
    linked = select(table).join(links, links.c.child == table.c.id)
    return linked.where(links.c.run_id == flow_id).order_by(table.c.seq)


def to_cancel(db: Database, connection: Connection, flow_id: str) -> list[RunRow]:
    """The flow's own runs that are live, or are flows and so may have live ones. Newest first."""
    table = db.tables.runs
    matters = or_(table.c.stage.is_not(None), table.c.kind == "flow")
    query = _children(db, flow_id).where(db.tables.started.c.owned, matters)
    return runs.fetch(connection, query)[::-1]


def first_live(db: Database, connection: Connection, flow_id: str) -> RunRow | None:
    """One live run among the flow's own, and theirs."""
    table, links = db.tables.runs, db.tables.started
    own = select(links.c.child).where(links.c.owned)
    family = own.where(links.c.run_id == flow_id).cte(recursive=True, nesting=True)
    family = family.union_all(own.where(links.c.run_id == family.c.child))
    live = select(table).where(table.c.id.in_(select(family.c.child)), table.c.stage.is_not(None))
    return next(iter(runs.fetch(connection, live.order_by(table.c.seq).limit(1))), None)


def complete(db: Database, connection: Connection, ids: Sequence[str], size: int) -> list[RunRow]:
    """Those of these runs that are complete, and whose arguments and result are within `size`."""
    table = db.tables.runs
    length = func.length(table.c.args) + func.coalesce(func.length(table.c.result), 0)
    query = select(table).where(table.c.id.in_(ids), length <= size)
    return [each for each in runs.fetch(connection, query) if each.status == "complete"]


def mark_for_retry(db: Database, connection: Connection, flow_id: str, child: str) -> None:
    link = db.tables.started.update().filter_by(run_id=flow_id, child=child)
    connection.execute(link.values(retry=True))


def marked_for_retry(db: Database, connection: Connection, flow_id: str) -> list[RunRow]:
    """Locks and returns the runs that a retry of the flow must retry too."""
    query = _children(db, flow_id).where(db.tables.started.c.retry)
    return runs.fetch(connection, query.with_for_update(of=db.tables.runs))


def clear_marks(db: Database, connection: Connection, flow_id: str) -> None:
    marked = db.tables.started.update().filter_by(run_id=flow_id, retry=True)
    connection.execute(marked.values(retry=False))


def listed(
    db: Database, connection: Connection, flow_id: str, now: datetime, limit: int
) -> list[RunInfo]:
    """The first of the flow's runs, in the order in which they were started."""
    found = runs.fetch(connection, _children(db, flow_id).limit(limit))
    return reading.infos(db, connection, found, now)
