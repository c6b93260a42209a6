"""A shift: the few seconds of work that one activity does, in a thread of its own."""

from __future__ import annotations

import contextlib
import logging
import operator
import secrets
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from weakref import WeakValueDictionary

from corral.api.app import App
from corral.db.link import Link
from corral.engine.admission import Credits
from corral.engine.baton import Baton
from corral.model import limits
from corral.model.contract import Outlook, Progress, Turn
from corral.model.errors import RunNotFound, Unavailable
from corral.model.faults import Fault
from corral.model.times import Clock
from corral.store import reading
from corral.store.claims import SUSPECT, Claim, Fenced, Owner, Taken

_standing = operator.attrgetter("tag", "row.calls", "row.attempt")

SECONDS = 3
"""Long enough to hide Temporal's cost, and short enough to give other runs their turn."""
_BRIEF_SECONDS = 1
POLL_SECONDS = 3
_SHORT_WAIT = 1  # a shorter timer of Temporal's may take this long

CRASHED = Fault(
    f"The worker's process died {limits.CRASHES} times during this call. Look for an exit, "
    "a crash in native code, or a lack of memory."
)


class Abandoned(BaseException):
    """Ends a thread whose work was given up, by its watchdog or in a test."""


@dataclass
class Station:
    """What the activities of one worker share."""

    app: App
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    shifts: set[Shift] = field(default_factory=set)
    draining: bool = False
    credits: Credits = field(default_factory=Credits)
    quarantine: threading.Lock = field(default_factory=threading.Lock)
    batons: WeakValueDictionary[str, Baton] = field(default_factory=WeakValueDictionary)
    quick: set[str] = field(default_factory=set)
    """The tasks whose last call here was quick."""
    after_call: Callable[[], None] | None = None
    """Lets the test kit interrupt."""


@dataclass
class Spent:
    """Workload that no receipt has recorded yet."""

    calls: int = 0
    transactions: int = 0
    seconds: float = 0

    def added_to(self, row: Any) -> dict[str, Any]:
        return {name: getattr(row, name) + value for name, value in vars(self).items()}


@dataclass(eq=False)
class Watch:
    """User code that is under way, as its watchdog sees it."""

    link: Link
    claim: Claim
    timeout: float
    began: float
    call: Hashable = None


class Shift:
    def __init__(self, station: Station, turn: Turn, former: Shift | None = None) -> None:
        """`former` is the shift of the same activity whose thread was abandoned."""
        self.station, self.turn, self.app = station, turn, station.app
        self.db = station.app.binding.db
        self.clock = Clock(self.app.clock.ahead)
        self.clock.catch_up(turn.now)
        self.name: str = former.name if former else f"{station.id}/{secrets.token_hex(4)}"
        self.known: dict[Hashable, Fault] = dict(former.known) if former else {}
        """Calls that have failed, until a receipt records it."""
        self.spent: Spent = Spent(**vars(former.spent)) if former else Spent()
        self.stopping: threading.Event = former.stopping if former else threading.Event()
        self.watch: Watch | None = None
        self._claim: Claim | None = former._claim if former else None
        self._fresh = True
        self._ends = time.monotonic() + (_BRIEF_SECONDS if turn.brief else SECONDS)
        self._abandoned = self._quarantined = False
        self._mutex = threading.Lock()

    def run(self, work: Callable[[Shift], Outlook]) -> Outlook:
        """`work` begins from what SQL says, so it can begin again after anything."""
        pause = 0.0
        while True:
            try:
                outlook = work(self)
                self._release()
                return outlook
            except Fenced:
                self.forget()
            except Taken:
                return Outlook("wait", self.clock.now().timestamp() + 2, Progress("calculating"))
            except RunNotFound:  # it has ended, and was pruned
                return Outlook("over", progress=Progress("pruned"))
            except Unavailable as error:
                if not pause:
                    self.app.log.warning("%s Work waits for it.", error)
                self._fresh, pause = True, min(2 * pause + 0.05, 2)
                if self.stopping.wait(pause):
                    return Outlook(progress=Progress(waiting_for="the database"))

    @property
    def owner(self) -> Owner:
        return Owner(self.name, self._fresh)

    def holds(self, claim: Claim) -> Claim:
        """Notes a claim that has committed."""
        if self._claim and _standing(self._claim) != _standing(claim):
            self.forget()  # a receipt whose answer was lost may have recorded them
        self._claim, self._fresh = claim, False
        return claim

    def forget(self) -> None:
        """Drops the failures and the workload that belong to a former claim."""
        self.known.clear()
        self.spent = Spent()

    @property
    def over(self) -> bool:
        """Whether to begin no further call."""
        if self.stopping.is_set():
            return True
        suspect = self._claim is not None and self._claim.suspect and self._claim.row.owner
        return time.monotonic() > self._ends and not self.known and not suspect

    def waits(self, due: datetime) -> bool:
        """Sleeps until `due` and is true, if that is too soon for a timer."""
        left = (due - self.clock.now()).total_seconds()
        if left <= _SHORT_WAIT and not self.over:
            self.stopping.wait(left)
        return left <= _SHORT_WAIT

    def outlook(self, run_id: str, then: Any = "again", until: datetime | None = None) -> Outlook:
        with self.db.read() as connection:
            info = reading.info(self.db, connection, run_id, self.clock.now())
        counts = (info.done, info.failed, info.skipped, info.total)
        progress = Progress(info.status.value, *counts, info.waiting_for)
        return Outlook(
            "over" if info.status.final else then, until.timestamp() if until else None, progress
        )

    def log(self, level: int, run: Any, message: str, item: int | None = None) -> None:
        if self.app.log.isEnabledFor(level):
            what = f"Run {run.id} of {run.task}" + (f", item {item}" if item else "")
            extra = {"run": run.id, "task": run.task, "item": item}
            self.app.log.log(level, "%s: %s", what, message, extra=extra)

    def log_end(self, run_id: str) -> None:
        with self.db.read() as connection:
            run = reading.row(self.db, connection, run_id)
        level = logging.ERROR if run.error else logging.INFO
        self.log(level, run, f"{run.status}. {run.error or ''}".strip())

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
        """Gives up on the thread, unless it has left `watch` just now."""
        with self._mutex:
            self._abandoned = self.watch is watch
        if self._abandoned:
            self._leave_quarantine()
        return self._abandoned

    @contextlib.contextmanager
    def quarantine(self, claim: Claim) -> Iterator[None]:
        """Runs one suspect at a time, with its crash counted beforehand."""
        if not claim.suspect:
            yield
            return
        while not self.station.quarantine.acquire(timeout=0.5):
            if self.stopping.is_set():
                raise Fenced
        self._quarantined = True
        try:
            with self.db.note() as connection:
                claim.write(connection, crashes=max(claim.row.crashes, SUSPECT) + 1)
            claim.committed()
            yield
        finally:
            self._leave_quarantine()

    def _leave_quarantine(self) -> None:
        with self._mutex:
            if self._quarantined:
                self._quarantined = False
                self.station.quarantine.release()

    def _release(self) -> None:
        if self._claim and self._claim.row.owner:
            with self.db.note() as connection:
                self._claim.release(connection, self.name)
