"""Ends the runs that have not begun in time.

Whoever is about to begin a run looks at its `expires_at`, so none begins late. A sweep ends those
that nobody gets to, such as the jobs of a paused line, so that their `on_finish` comes on time.
"""

from __future__ import annotations

import collections
import logging
from typing import Any

from sqlalchemy import Connection

from corral.engine.activity import Activity
from corral.engine.worker import WorkerState, log
from corral.model.rows import RunRow
from corral.model.transitions import Transition
from corral.store import endings, holds, runs, sets
from corral.store.claims import Claim
from corral.store.runs import Fenced

_SET = 500


def end(activity: Activity, connection: Connection, run: RunRow) -> None:
    """Ends a run that is past its time, and whose row is claimed or locked."""
    now = activity.clock.now()
    endings.end(activity.db, connection, run, Transition.EXPIRE, now, started_at=None)
    activity.worker.log(logging.WARNING, run, "expired before it began.")


def begin_or_end(activity: Activity, connection: Connection, run: RunRow) -> bool:
    """For a bulk run or a flow that is about to begin. False if it has expired instead."""
    if run.has_expired(activity.clock.now()):
        end(activity, connection, run)
    elif run.expires_at:
        runs.change(activity.db, connection, run, expires_at=None)
    return run.stage is not None


def before_call(activity: Activity, claim: Claim[Any]) -> None:
    """Records that a run begins, so that it is finished even if its worker dies in the call.

    If it has expired while it waited for its slot or its permit, the claim loop must look again.
    """
    run = claim.run
    if run.expires_at is None:
        return
    with activity.db.write(durable=False) as connection:
        if run.has_expired(activity.clock.now()) or holds.of(activity.db, connection, run):
            raise Fenced
        claim.write(connection, expires_at=None, crashes=run.crashes)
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
    for task, count in collections.Counter(run.task for run in ended).items():
        log.warning("%s of the runs of %s expired before they began.", f"{count:,}", task)
    return len(ended) == _SET
