"""Ends the runs that have not begun in time.

Whoever is about to begin a run looks at its `expires_at`, so none begins late. A sweep ends those
that nobody gets to, such as the jobs of a paused line, so that their `on_finish` comes on time.
"""

from __future__ import annotations

import collections
import contextlib
import logging
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from corral.engine.activity import Activity
from corral.engine.worker import WorkerState
from corral.model.rows import RunRow
from corral.model.transitions import Transition
from corral.store import endings, runs, sets
from corral.store.claims import Claim
from corral.store.runs import Fenced

_SET = 500


def end(activity: Activity, connection: Connection, run: RunRow) -> None:
    """Ends a run that is past its time, and whose row is claimed or locked."""
    now = activity.clock.now()
    endings.end(activity.db, connection, run, Transition.EXPIRE, now, started_at=None)
    _report(activity.worker, [run])


def begin_or_end(activity: Activity, connection: Connection, run: RunRow) -> bool:
    """For a bulk run or a flow that is about to begin. False if it has expired instead."""
    if run.has_expired(activity.clock.now()):
        end(activity, connection, run)
    elif run.expires_at:
        runs.change(activity.db, connection, run, expires_at=None)
    return run.stage is not None


def before_call(activity: Activity, claim: Claim[Any], deadline: datetime) -> None:
    """Records that a run begins, so that it is finished even if its worker dies in the call.

    If it has expired while it waited for its slot or its permit, the claim loop must look again.
    """
    if deadline <= activity.clock.now():
        raise Fenced
    if claim.run.expires_at:
        _write(activity, claim, None)


def put_back(activity: Activity, claim: Claim[Any], deadline: datetime) -> None:
    """For a run that was about to begin, and has been sent back to wait after all."""
    if claim.run.expires_at is None:
        with contextlib.suppress(Fenced):
            _write(activity, claim, deadline)


def _write(activity: Activity, claim: Claim[Any], deadline: datetime | None) -> None:
    with activity.db.write(durable=False) as connection:
        claim.write(connection, expires_at=deadline, crashes=claim.run.crashes)
    claim.committed()


def sweep(worker: WorkerState) -> bool:
    """Ends a set of the runs that are past their time. True if there may be more."""
    db, now = worker.db, worker.registry.clock.now()
    with db.read() as connection:
        first = sets.first_expiry(db, connection)
    if first is None or first > now:
        return False
    with db.write() as connection:
        ended = sets.SetSteering(db, connection, now).expire_some(_SET)
    _report(worker, ended)
    return len(ended) == _SET


def _report(worker: WorkerState, ended: list[RunRow]) -> None:
    """A stale backlog gets one line in the log for each set and task."""
    first = {run.task: run for run in reversed(ended)}
    for task, count in collections.Counter(run.task for run in ended).items():
        more = f", as did {count - 1:,} more" if count > 1 else ""
        worker.log(logging.WARNING, first[task], f"expired before it began{more}.")
        if worker.meter:
            worker.meter.count(task, expired=count)
