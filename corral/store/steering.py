"""Pause, resume, cancel, retry and reschedule. Each only writes rows, in its caller's commit."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, select

from corral.db.database import Database
from corral.model.errors import WrongState
from corral.model.info import Status
from corral.store import endings, lines, reading, wakes


def tag(run_id: str, lane: int | None = None) -> str:
    """Marks the transactions of a run's, or one lane's, handlers."""
    return run_id if lane is None else f"{run_id}/{lane}"


@dataclass
class Steering:
    db: Database
    connection: Connection
    now: datetime
    evicts: bool = True

    def pause(self, run_id: str) -> None:
        run = self.live(run_id, "paused")
        self.hold(run.id)
        self.wake(run)

    def resume(self, run_id: str) -> None:
        run = self.live(run_id, "resumed")
        self.lift(run.id)
        if "paused" in lines.holds(self.db, self.connection, run):
            raise WrongState(f"Job {run.id} waits in a paused line or queue. Resume that instead.")
        self.wake(run)

    def cancel(self, run_id: str) -> None:
        run = reading.row(self.db, self.connection, run_id)
        self.stop(run, Status.CANCELLED)

    def stop(self, run: Row[Any], status: Status, **columns: Any) -> None:
        """Ends a run that may have handlers under way. It leaves one that has ended as it is."""
        self._evict(run)  # one that hangs between its receipt and its commit has the row locked
        run = reading.row(self.db, self.connection, run.id, lock=True)
        if run.stage is None:
            return
        endings.end(self.db, self.connection, run, status, self.now, **columns)
        self._evict(run)
        self.wake(run)

    def retry(self, run_id: str, options: Mapping[str, Any], cap: int | None, depth: int) -> None:
        """`cap` and `depth` are the limits that hold from now on."""
        tables = self.db.tables
        run = reading.row(self.db, self.connection, run_id, lock=True)
        if run.status not in ("failed", "cancelled", "capped"):
            raise WrongState(
                f"Run {run.id} is {run.status}. Only a failed, cancelled or capped run is retried."
            )
        if run.started_at is None and run.depth > depth:
            raise WrongState(f"Run {run.id} is at depth {run.depth}. Raise App(max_depth=) first.")
        if run.kind == "chain" and cap is not None and run.iterations >= cap:
            raise WrongState(
                f"Run {run.id} has made {run.iterations} steps, and its cap is {cap}. Raise it: "
                "retry(max_iterations=...), or `corral retry --max-iterations`."
            )
        due = min(run.scheduled_at, self.now) if run.attempt else run.scheduled_at
        self._update(
            run,
            status="pending",
            attempt=0,
            options=json.dumps(json.loads(run.options) | dict(options)),
            **dict.fromkeys(("finished_at", "finisher", "error", "traceback")),
            **({"scheduled_at": due} if run.stage else lines.placement(due, self.now)),
        )
        setbacks, lanes = tables.setbacks, tables.lanes
        for statement in (
            setbacks.update().where(setbacks.c.run_id == run.id).values(due=self.now, attempt=0),
            lanes.update().where(lanes.c.run_id == run.id).values(failed=0),
            tables.holds.delete().where(tables.holds.c.target == run.id),
            tables.rebuilds.delete().where(tables.rebuilds.c.line == run.line),
        ):
            self.connection.execute(statement)

    def reschedule(self, run_id: str, at: datetime) -> None:
        run = self.live(run_id, "rescheduled", lock=True)
        if run.status != "pending" or (run.kind == "bulk" and run.handed):
            raise WrongState(f"Run {run.id} is under way, so it has no time to move. Pause it.")
        if run.stage == "head":
            self._update(run, scheduled_at=at, step_at=None)
        else:
            joins = {"stage": "later", "joins_at": max(at, self.now)}
            self._update(run, scheduled_at=at, step_at=None, **joins)

    def hold(self, target: str, reason: str = "paused") -> None:
        insert = self.db.insert(self.db.tables.holds, unless=["target", "reason"])
        self.connection.execute(insert, {"target": target, "reason": reason})

    def lift(self, target: str) -> None:
        holds = self.db.tables.holds
        mine = holds.delete().where(holds.c.target == target, holds.c.reason == "paused")
        self.connection.execute(mine)

    def resume_lines(self, queue: str, line: str | None) -> None:
        """Lifts the pause of one line, or of the whole queue."""
        self.lift(lines.LINE + line if line else lines.QUEUE + queue)
        runs = self.db.tables.runs
        waiting = select(runs.c.line).distinct().where(runs.c.stage.is_not(None))
        which = runs.c.line == line if line else runs.c.queue == queue
        for each in self.connection.scalars(waiting.where(which)).all():
            wakes.add(self.db, self.connection, each, "job")

    def cancel_line(self, line: str) -> None:
        runs = self.db.tables.runs
        jobs = select(runs).where(runs.c.line == line, runs.c.stage.is_not(None))
        for job in self.connection.execute(jobs.order_by(runs.c.seq.desc())).all():
            self.stop(job, Status.CANCELLED)

    def live(self, run_id: str, verb: str, *, lock: bool = False) -> Row[Any]:
        run = reading.row(self.db, self.connection, run_id, lock=lock)
        if Status(run.status).final:
            raise WrongState(f"Run {run.id} has ended {run.status}, so it can't be {verb}.")
        return run

    def wake(self, run: Row[Any]) -> None:
        wakes.add(self.db, self.connection, run.line, run.kind)

    def _update(self, run: Row[Any], **columns: Any) -> None:
        runs = self.db.tables.runs
        update = runs.update().where(runs.c.id == run.id)
        self.connection.execute(update.values(epoch=runs.c.epoch + 1, **columns))
        self.wake(run)

    def _evict(self, run: Row[Any]) -> None:
        if self.evicts and run.stage == "head":
            lanes = self.db.tables.lanes
            its = self.connection.scalars(select(lanes.c.lane).where(lanes.c.run_id == run.id))
            self.db.evict(self.connection, [tag(run.id, lane) for lane in (None, *its)])
