"""Takes what the calls of one transaction report with `ctx.progress`, and stores the latest.

A report is only noted in memory. The watchdog has it written a few times a second, and the
transaction writes the last one before it ends, so that whoever sees the end sees that too.
"""

from __future__ import annotations

import contextvars
import logging
import math
import threading
import time
from typing import Any

from corral.db.database import Database, impatient
from corral.model import limits, timing
from corral.model.context import BaseContext, CallStopped
from corral.model.errors import Unavailable
from corral.model.info import RunProgress
from corral.model.text import shorten
from corral.store import progress
from corral.store.progress_files import Report

_STOPPED = "The call was cancelled or timed out, or has ended. Nothing more of it can commit."

log = logging.getLogger("corral")


class Reporter:
    """Any thread may report. `_writing` keeps the writes in the order of the reports."""

    def __init__(self, db: Database, *, has_items: bool) -> None:
        self._db, self._has_items = db, has_items
        self.call: tuple[BaseContext[Any] | None, int, int] = (None, 0, 0)
        """The latest call's context, its run's epoch, and its number among the run's calls."""
        self.is_stopped = self.is_used = False
        self.latest: dict[str, Report] = {}
        """What `write` last took for each run."""
        self._noted: dict[str, tuple[int, int, float, float | None, str | None]] = {}
        self._writing = threading.Lock()
        self._written_at = -math.inf
        self._has_warned = False

    def __call__(
        self, context: BaseContext[Any], done: float, total: float | None, note: str | None
    ) -> None:
        if self.is_stopped:
            raise CallStopped(_STOPPED)
        current, epoch, number = self.call
        if context is current:  # An earlier call of the transaction may have left a thread behind.
            self._noted[context.run_id] = epoch, number, done, total, note
            self.is_used = True

    @property
    def is_due(self) -> bool:
        return bool(self._noted) and time.monotonic() - self._written_at > timing.PROGRESS_WRITE

    def close(self) -> None:
        self.is_stopped, self.call = True, (None, 0, 0)
        self.write()

    def write(self) -> None:
        """Stores what has been noted. It never raises, since no call should fail for a report."""
        if self.is_used:
            with self._writing:
                contextvars.Context().run(self._write)  # A dry run's context refuses connections.

    def _write(self) -> None:
        taken = {run_id: self._noted.pop(run_id) for run_id in list(self._noted)}
        if not taken:
            return
        impatient.set(True)
        try:
            for run_id, (epoch, number, done, total, note) in taken.items():
                content = RunProgress(done=done, total=total, note=note and self._stored(note))
                order = 0 if self._has_items else epoch
                self.latest[run_id] = Report(run_id, order, number, content.model_dump_json())
            progress.write(self._db, [self.latest[run_id] for run_id in taken])
        except Exception as error:
            for run_id, noted in taken.items():
                self._noted.setdefault(run_id, noted)
            if not (self._has_warned or isinstance(error, Unavailable)):
                self._has_warned = True
                # A database's error may quote the note, which is the user's data.
                cause = error if isinstance(error, OSError) else type(getattr(error, "orig", error))
                log.warning("The progress of run %s could not be stored: %s", min(taken), cause)
        finally:
            self._written_at = time.monotonic()

    def _stored(self, note: str) -> str:
        # The first cut bounds the cost of scrubbing. A tight cut first could split a password.
        scrubbed = self._db.scrub(shorten(note, limits.TRACEBACK_CHARACTERS))
        return shorten(" ".join(scrubbed.split()), limits.NOTE_CHARACTERS)
