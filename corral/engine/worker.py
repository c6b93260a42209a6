"""What the activities of one worker share."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import logging
import secrets
import threading
import time
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

from corral.db.blocking import background_loop
from corral.db.database import Database
from corral.engine.contention import Contention
from corral.engine.intake import Intake
from corral.engine.metering import Meter
from corral.engine.scheduler import Scheduler
from corral.model import timing
from corral.model.faults import Fault
from corral.model.rows import RunRow
from corral.model.waits import Wait
from corral.store.outbox_turns import Share
from corral.store.tallies import Tally
from corral.tasks.groups import Membership
from corral.tasks.registry import Registry

_CROWD = 32  # So many calls that wait for a slot show that work comes faster than it is done.

log = logging.getLogger("corral")


class WorkerState:
    def __init__(
        self, registry: Registry, db: Database, groups: Collection[str] | None = None
    ) -> None:
        self.registry, self.db = registry, db
        self.groups = Membership(registry, groups)
        self.id = secrets.token_hex(6)
        self.scheduler = Scheduler(lambda: db.handlers.size, lambda: db.handlers.limit)
        self._intakes: dict[Share, Intake] = {}
        self.contention = Contention()
        self.activities: set[Any] = set()
        """The activities that are under way. The event loop owns this and `draining`."""
        self.draining = False
        self.peers = 0
        """How many other workers are alive. The worker's sign of life writes it."""
        self.peers_in_its_groups = 0
        self._behind_until = 0.0
        self.retrying: dict[str, Wait] = {}
        """What is being tried again, by workflow. Each activity writes its own workflow's entry."""
        self.permits: set[str] = set()
        """The names of its calls on the waitlists of limits. Each `Permit` writes its own."""
        self.permit_waits: dict[str, threading.Event] = {}
        """Tells each of those that is asking that there is room. Each `Permit` writes its own."""
        self.last_calls_lock = threading.Lock()
        self.last_calls: dict[str, float] = {}
        """When it last began a call, by the waitlist's name."""
        self.after_call: Callable[[], None] | None = None
        """Lets the test kit interrupt."""
        self.callers_loop: asyncio.AbstractEventLoop | None = None
        self.meter: Meter | None = None
        """Only a process that serves metrics has one."""
        self.rounds: dict[str, int] = {}
        """How many rounds each of the chores has begun that /healthz watches."""
        self._counts: collections.Counter[Tally] = collections.Counter()
        self._counting = threading.Lock()

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        """Where async handlers run. It is never the loop that sends Temporal's heartbeats."""
        return self.callers_loop or background_loop("handlers")

    def note_arrival(self, waited: timedelta) -> None:
        """Notes for how long an activity has waited in Temporal before it came to this worker."""
        if waited > timing.TEMPORAL_LATE:
            self._behind_until = time.monotonic() + timing.TEMPORAL_BEHIND

    @property
    def temporal_is_behind(self) -> bool:
        """Whether a further activity would wait in Temporal, or soon will, where none has turns."""
        return time.monotonic() < self._behind_until or self.scheduler.waiting >= _CROWD

    def note_round(self, chore: str) -> None:
        """A chore that calls this once must do so every few seconds, or it counts as stuck."""
        self.rounds[chore] = self.rounds.get(chore, 0) + 1

    def intake(self, share: Share) -> Intake:
        """A share has one user at a time: the relay, or the process's one activity for it."""
        return self._intakes.get(share) or self._intakes.setdefault(share, Intake(self.db, share))

    def count(self, run: RunRow, done: int = 0, failed: int = 0) -> None:
        if run.traits.has_items and run.option("dry_run"):
            return
        with self._counting:
            self._counts[Tally(run.task, run.tenant or "", "done")] += done
            self._counts[Tally(run.task, run.tenant or "", "failed")] += failed
        if self.meter:
            self.meter.count(run.task, done=done, failed=failed)

    @contextlib.contextmanager
    def storing_counts(self) -> Iterator[Mapping[Tally, int]]:
        """Takes the counts of calls that have ended. They are put back if the block fails."""
        with self._counting:
            counts, self._counts = self._counts, collections.Counter()
        try:
            yield counts
        except BaseException:
            with self._counting:
                self._counts.update(counts)
            raise

    def log(
        self,
        level: int,
        run: RunRow,
        message: str,
        *,
        item: int | None = None,
        fault: Fault | None = None,
    ) -> None:
        if not log.isEnabledFor(level):
            return
        what = f"Run {run.id} of {run.task}" + (f", item {item}" if item else "")
        error = fault.exception if fault else None
        if fault and error and self._shows_a_password(error):
            error, message = None, f"{message}\n{fault.traceback}"
        extra = {"run": run.id, "task": run.task, "item": item}
        log.log(level, "%s: %s", what, message, exc_info=error, extra=extra)

    def _shows_a_password(self, error: BaseException) -> bool:
        text = "".join(traceback.format_exception(error))
        return self.db.scrub(text).count("***") > text.count("***")


current: ContextVar[WorkerState] = ContextVar("corral_worker")
"""A worker sets it before it takes work from Temporal, so its activities inherit it."""
