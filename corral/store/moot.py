"""Finds the runs that an action would leave as they are, for which it reports no success."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, func, select

from corral.db.database import Database
from corral.model import options
from corral.model.rows import RunRow
from corral.model.turns import LEVELS
from corral.store import grips, holds, searches


def among(
    db: Database, connection: Connection, verb: str, ids: Sequence[str], given: Mapping[str, Any]
) -> set[str]:
    """Ask it before the action. `given` has the arguments for the verb's method of `Run`."""
    runs, table = db.tables.runs, db.tables.holds
    if verb == "pause":  # A grip ends by itself, so a pause on top of one is a change.
        lasts = func.coalesce(table.c.detail, "").not_like(grips.left_by("%"))
        paused = select(table.c.target).filter_by(reason=holds.PAUSED)
        return set(connection.scalars(paused.where(table.c.target.in_(ids), lasts)))
    if verb == "resume":
        is_paused = holds.is_held(db).where(table.c.reason == holds.PAUSED)
        return set(connection.scalars(select(runs.c.id).where(runs.c.id.in_(ids), ~is_paused)))
    if verb == "reschedule":  # A wait with no timeout has no time that could move.
        stays = runs.c.endless.is_(True) | (runs.c.scheduled_at == given["at"])
        return set(connection.scalars(select(runs.c.id).where(runs.c.id.in_(ids), stays)))
    if verb == "adjust":
        changes = options.checked("adjustment", given)
        return {run.id for run in searches.with_ids(db, connection, ids) if _has(run, changes)}
    return set()


def _has(run: RunRow, changes: Mapping[str, Any]) -> bool:
    level = LEVELS[changes["priority"]] if changes.get("priority") else run.priority
    stored = json.loads(run.options)
    return level == run.priority and stored | options.to_store(changes) == stored
