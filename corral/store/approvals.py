"""Stores what is decided about a request, and finds the requests that wait.

A waiting request is a pending run with no stage. So it has no workflow and no place in a line, and
no worker can claim it. Only `approve` gives it a stage.
"""

from __future__ import annotations

import json
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, FromClause, and_

from corral.db.database import Database
from corral.model.approvals import Verdict
from corral.model.rows import RunRow
from corral.model.transitions import Transition
from corral.store import endings, outbox, runs


def is_waiting(table: FromClause) -> ColumnElement[bool]:
    """A condition on runs. It uses the index of the runs that have stored what they wait for."""
    return and_(table.c.wait.is_not(None), table.c.stage.is_(None), table.c.finished_at.is_(None))


def approve(
    db: Database, connection: Connection, run: RunRow, now: datetime, who: str, comment: str
) -> None:
    """The run, whose row is locked, is due from now on. So a job joins the back of its line."""
    due = max(run.scheduled_at, now)
    runs.change(
        db,
        connection,
        run,
        options=json.dumps(_decided(run, "approved", now, who, comment)),
        wait=None,
        stage="later",
        joins_at=due,
        scheduled_at=due,
        expires_at=run.expires_at and run.expires_at + (due - run.scheduled_at),
    )
    outbox.wake(db, connection, run)


def turn_down(
    db: Database,
    connection: Connection,
    run: RunRow,
    now: datetime,
    verdict: Verdict = "withdrawn",
    who: str | None = None,
    comment: str = "",
) -> None:
    """Ends a locked request as cancelled. No `on_finish` follows, and its dedupe key is free."""
    options = _decided(run, verdict, now, who, comment) | {"on_finish": None}
    cancel = Transition.CANCEL
    endings.end(db, connection, run, cancel, now, options=json.dumps(options), dedupe=None)


def _decided(
    run: RunRow, verdict: Verdict, now: datetime, who: str | None, comment: str
) -> dict[str, Any]:
    assert run.request is not None
    decision = {"verdict": verdict, "decided_by": who, "decided_at": now, "comment": comment}
    options: dict[str, Any] = json.loads(run.options)
    return options | run.request.model_copy(update=decision).as_option()
