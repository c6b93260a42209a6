"""The few seconds of work that one of Temporal's activities does, in a thread of its own."""

from __future__ import annotations

import contextlib
import logging
import operator
import random
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import Connection

from corral.db.database import impatient
from corral.db.link import Link
from corral.db.pool import NoRoom
from corral.engine.company import Company, Habits
from corral.engine.reporter import Reporter
from corral.engine.scheduler import Reason, Request
from corral.engine.worker import WorkerState, log
from corral.model import timing
from corral.model.contract import ActivityInput, ActivityResult, Progress, Then
from corral.model.errors import RunNotFound, Unavailable
from corral.model.faults import CallId, Faults
from corral.model.rows import Claimable, RunRow
from corral.model.times import Clock
from corral.model.waits import Wait, WaitKind
from corral.store import priorities, reading, runs
from corral.store.claims import Claim, Owner, Taken
from corral.store.runs import Fenced
from corral.store.steering import Steering

C = TypeVar("C", bound=Claim[Claimable])


_standing = operator.attrgetter("tag", "row.calls", "row.attempt", "run.ending")


class Abandoned(BaseException):
    """Ends a thread whose work was given up, by its watchdog or in a test."""


@dataclass
class Workload:
    """What calls have cost that no receipt has recorded yet."""

    calls: int = 0
    transactions: int = 0
    seconds: float = 0

    def added_to(self, row: Claimable) -> dict[str, Any]:
        return {name: getattr(row, name) + value for name, value in vars(self).items()}


@dataclass(eq=False)
class Watch:
    """The app's code that is under way. Its thread writes this, and its watchdog only reads."""

    link: Link
    claims: Sequence[Claim[Claimable]]
    timeout: float
    began: float
    call: CallId
    reporter: Reporter
    cancel: Callable[[], object] | None = None
    """Cancels the coroutine of an async handler."""


class Activity:
    """Its own thread writes it. Other threads only set `stopping` and call `abandon`."""

    def __init__(
        self, worker: WorkerState, given: ActivityInput, former: Activity | None = None
    ) -> None:
        """`former` did the same work until its thread had to be abandoned."""
        self.worker, self.input = worker, given
        self.db, self.registry = worker.db, worker.registry
        self.clock = Clock(self.registry.clock.ahead)
        self.clock.catch_up(given.now)
        self.name: str = former.name if former else f"{worker.id}/{secrets.token_hex(4)}"
        self.faults: Faults = Faults(former.faults if former else {})
        self.workload: Workload = Workload(**vars(former.workload)) if former else Workload()
        self.stopping: threading.Event = former.stopping if former else threading.Event()
        self.claim: Claim[Any] | None = former.claim if former else None
        self.habits: Habits = former.habits if former else Habits(worker.contention, given.workflow)
        self.company: Company | None = former.company if former else None
        """The runs that it has taken for a shared transaction, in place of `claim`."""
        self.watch: Watch | None = None
        self.lines_beside: tuple[str, datetime, list[str]] | None = None
        """The line that adopting.py last asked about, when it did, and the lines beside that."""
        self.next_group: str | None = None
        """Where the workflow's next activity should go, once this one has left a run to others."""
        self.ticket = worker.scheduler.ticket()
        self._abandoned = False
        self._fresh = True
        self._ends = time.monotonic() + timing.ACTIVITY
        self._mutex = threading.Lock()

    def run(self, work: Callable[[Activity], ActivityResult]) -> ActivityResult:
        """Calls `work`, and again after an outage or a lost claim. It reads its state from SQL."""
        pause = 0.0
        impatient.set(True)  # The whole process shares a few connections for bookkeeping.
        try:
            while True:
                try:
                    return self._run_once(work)
                except Fenced:
                    self.forget()
                except Taken:
                    again = self.clock.now().timestamp() + timing.TAKEN_RETRY
                    return ActivityResult("wait", again, Progress("calculating"))
                except RunNotFound:  # It has ended, and was pruned.
                    return ActivityResult("over", progress=Progress("pruned"))
                except Unavailable as error:
                    if not pause:
                        log.warning("%s Work waits for it.", error)
                    self.report_retry(self.input.workflow, "an outage", str(error))
                    self._fresh, pause = True, min(2 * pause + 0.05, 2)
                    if self.sleep(pause):
                        return ActivityResult(progress=Progress(waiting_for="the database"))
        finally:
            self.free_slot()
            self.worker.retrying.pop(self.input.workflow, None)

    def _run_once(self, work: Callable[[Activity], ActivityResult]) -> ActivityResult:
        try:
            result = work(self)
        except NoRoom:
            result = ActivityResult(progress=Progress(waiting_for="a free slot"))
        self.release()
        result.group = self.next_group
        return result

    def report_retry(self, workflow: str, after: str, error: str) -> None:
        self.worker.retrying[workflow] = Wait(kind=WaitKind.RETRY, subject=after, detail=error)

    @property
    def owner(self) -> Owner:
        return Owner(self.name, self._fresh)

    def note_claim(self, claim: C) -> C:
        """Makes a claim that has committed the activity's own."""
        if self.claim and _standing(self.claim) != _standing(claim):
            self.forget()  # They were recorded though the answer was lost, or no longer apply.
        self.claim, self._fresh = claim, False
        return claim

    def release(self) -> None:
        if self.claim and self.claim.row.owner:
            with self.db.write(durable=False) as connection:
                self.claim.release(connection)
                if self.workload.calls:
                    self.claim.count(connection, vars(self.workload))
            self.claim.row.owner, self.workload = None, Workload()

    def forget(self) -> None:
        """Drops the faults and the workload that belong to a former claim."""
        self.faults.clear()
        self.workload = Workload()

    @property
    def over(self) -> bool:
        """Whether the activity should end before its next call."""
        if self.stopping.is_set():
            return True
        is_suspect = self.claim is not None and self.claim.is_suspect and self.claim.row.owner
        return time.monotonic() > self._ends and not self.faults and not is_suspect

    @property
    def slot_patience(self) -> float:
        """How long to wait for a slot before Temporal may give the work to another worker."""
        if self.worker.peers:
            return timing.SLOT_PATIENCE
        if self.worker.temporal_is_behind:  # One or another keeps making room for urgent work.
            return random.uniform(timing.SLOT_PATIENCE, 2 * timing.LONE_SLOT_PATIENCE)
        return timing.LONE_SLOT_PATIENCE

    def request_for(self, run: RunRow, **needs: Any) -> Request:
        """What to ask the scheduler for, in the run's turn."""

        def level_now() -> int | None:
            with self.db.read() as connection:
                return priorities.of(self.db, connection, run.id)

        return Request(run.turn, level_now, **needs)

    def take_slot(self, request: Request) -> None:
        """Raises `NoRoom` if the request runs out of patience."""
        if self.worker.scheduler.wait(self.ticket, request, self.stopping):
            raise NoRoom

    def take_slot_to_claim(self, request: Request) -> None:
        patience = {Reason.SLOT: self.slot_patience}
        self.take_slot(replace(request, patience=patience, is_for_claim=True))

    def free_slot(self) -> None:
        self.worker.scheduler.free_slot(self.ticket)

    def sleep(self, seconds: float) -> bool:
        """Sleeps without a slot. True if the worker is stopping."""
        if seconds > 0:
            self.free_slot()
        return self.stopping.wait(seconds)

    def waits(self, due: datetime) -> bool:
        """Sleeps until `due` if that is too soon for a timer of Temporal's. True if it is."""
        left = (due - self.clock.now()).total_seconds()
        if left <= timing.SHORTEST_TIMER and not self.over:
            self.sleep(left)
        return left <= timing.SHORTEST_TIMER

    def result(
        self, run_id: str, then: Then = "again", until: datetime | None = None
    ) -> ActivityResult:
        """What to tell the workflow of its run. It holds no argument and no error."""
        with self.db.read() as connection:
            run = runs.get(self.db, connection, run_id)
            info = reading.Reader(self.db, connection, self.clock.now()).info(run, None)
            may_retry = self._may_retry(connection, run)
        waiting_for = info.wait.words(detailed=False) if info.wait else None
        counts = (info.done, info.failed, info.skipped, info.total)
        progress = Progress(info.status.value, *counts, waiting_for, may_retry=may_retry)
        ends = until.timestamp() if until else None
        return ActivityResult("over" if info.status.final else then, ends, progress)

    def _may_retry(self, connection: Connection, run: RunRow) -> bool:
        steering = Steering(self.db, connection, self.clock.now())
        return not (run.option("dry_run") or steering.retry_obstacle(run, self.registry.max_depth))

    def log_end(self, run_id: str) -> None:
        with self.db.read() as connection:
            run = runs.get(self.db, connection, run_id)
        level = logging.ERROR if run.error else logging.INFO
        self.worker.log(level, run, f"{run.status}. {run.error or ''}".strip())

    @contextlib.contextmanager
    def watching(self, watch: Watch) -> Iterator[None]:
        self.watch = watch
        try:
            yield
        finally:
            with self._mutex:
                self.watch = None
            if self._abandoned:
                watch.link.close()
                raise Abandoned

    def abandon(self, watch: Watch) -> bool:
        """Gives up on the thread, unless the watched code has just ended. True if it did."""
        with self._mutex:
            self._abandoned = self.watch is watch
        if self._abandoned:
            watch.link.dead = True  # At once, since a handler may swallow its cancel and return.
            watch.reporter.is_stopped = True
            self.worker.scheduler.end_call(self.ticket)
            self.free_slot()
        return self._abandoned
