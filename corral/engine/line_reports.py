"""What an activity tells a line's workflow. It holds no argument and no error."""

from __future__ import annotations

import contextlib
from datetime import datetime

from sqlalchemy import Connection

from corral.engine.activity import Activity
from corral.model.contract import MOST_COUNTED, ActivityResult, LineNotes, Progress, Then
from corral.model.errors import RunNotFound
from corral.model.rows import RunRow
from corral.model.waits import Wait, WaitKind
from corral.store import backlogs, holds, reading, runs


def note(notes: LineNotes, job: RunRow) -> None:
    """Notes a job that the activity has worked on, or that it waits for."""
    notes.done += job.status == "complete"
    notes.front = job.id if job.stage else None
    if job.status == "failed":
        seen = (job.seq, *(notes.failed_among or ()))
        notes.failed_among = min(seen), max(seen)


def result(
    activity: Activity, then: Then, until: datetime | None = None, front: RunRow | None = None
) -> ActivityResult:
    """`front` is the job that the line waits for."""
    db, line, notes = activity.db, activity.input.workflow, activity.input.line
    if front:
        note(notes, front)
    progress = Progress("idle" if then == "over" else "calculating", notes.done)
    if then != "over" or notes.front or notes.failed_among:  # Most lines end with no query.
        with db.read() as connection:
            if notes.failed_among:
                progress.failed = backlogs.failed(db, connection, line, *notes.failed_among)
            if then != "over":
                progress.jobs_waiting = backlogs.length(
                    db, connection, line, MOST_COUNTED, head=False
                )
            if front:
                progress.status, progress.waiting_for = _wait(activity, connection, front)
                progress.failed_job = front.id if front.status == "failed" else None
            elif then == "over" and notes.front:
                with contextlib.suppress(RunNotFound):
                    if runs.get(db, connection, notes.front).status == "cancelled":
                        progress.status = "cancelled"
    return ActivityResult(then, until.timestamp() if until else None, progress, line=notes)


def _wait(activity: Activity, connection: Connection, front: RunRow) -> tuple[str, str | None]:
    """The line's status, and what it waits for."""
    waits = []
    hold = holds.of(activity.db, connection, front).get(holds.PAUSED)
    if hold:
        whose = f"job {front.id}" if hold.target == front.id else hold.target.partition(" ")[0]
        waits.append(Wait(kind=WaitKind.RESUME, subject="" if whose == "line" else whose))
    if front.status == "failed":
        waits.append(Wait(kind=WaitKind.FAILED_JOB, subject=front.id))
    elif not hold:
        info = reading.Reader(activity.db, connection, activity.clock.now()).info(front, None)
        waits += [info.wait] if info.wait else []
    words = ", and for ".join(each.words(detailed=False) for each in waits)
    return "paused" if hold else "pending", words or None
