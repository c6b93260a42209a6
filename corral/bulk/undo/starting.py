"""Starts an undo, unless something stands in its way."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from corral.bulk.undo.changes import check_columns
from corral.db.database import Database
from corral.model import options
from corral.model.errors import WrongState
from corral.store import runs, undo
from corral.tasks.registry import Registry
from corral.tasks.starting import Start


def check_undoable(db: Database, connection: Connection, run_id: str) -> None:
    if why := undo.obstacle(db, connection, run_id):
        raise WrongState(f"Run {run_id} can't be undone. {why}")
    catalog = db.rows(connection).catalog
    for table_id, columns in undo.shapes(db, connection, run_id):
        check_columns(catalog[table_id], columns)


def start_undo(
    registry: Registry,
    db: Database,
    connection: Connection,
    run_id: str,
    now: datetime,
    force: bool,
    dry_run: bool,
    notes: Mapping[str, Any] | None = None,
) -> str:
    """The undo records the same tables as the run, and carries the same values.

    `notes` are stored among its options.
    """
    run = runs.get(db, connection, run_id, lock=True)  # Two callers can't both start one.
    check_undoable(db, connection, run.id)
    given = {
        "undoable": run.option("undoable"),
        "context": json.loads(run.context or "{}"),
        "dry_run": dry_run,
    }
    # Being the undo's parent keeps the run from being pruned. The undo adds nothing to the depth.
    parent = dataclasses.replace(run, depth=-1)
    stored = options.checked("statement", given) | dict(notes or {})
    stored["approval"] = run.option("approval")  # for whoever undoes the undo
    with Start(registry, registry[undo.UNDO], stored, now, parent) as start:
        return start.store(db, connection, start.checked((run.id, force), {}))
