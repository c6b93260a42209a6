"""When a schedule ticks, and what Corral reports about one."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple

from corral.model.info import Record, RunInfo
from corral.model.times import next_cron

CHAIN_PREFIX = "corral.schedule:"
"""Each schedule is driven by a chain whose steps are its ticks. Its task's name has this prefix."""

Missed = Literal["last", "all", "none"]
SkipReason = Literal["overlap", "outage", "error"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Span(NamedTuple):
    """Consecutive ticks."""

    first: datetime
    last: datetime
    ticks: int


@dataclass(frozen=True)
class Timing:
    cron: str | None
    every: float | None
    tz: str

    def after(self, time: datetime) -> datetime:
        """The next tick. Those of `every` count from 1970, so that no deploy shifts them."""
        if self.cron is not None:
            return next_cron(self.cron, after=time, tz=self.tz).astimezone(UTC)
        return _EPOCH + ((time - _EPOCH) // self._period + 1) * self._period

    def ticks(self, after: datetime) -> Iterator[datetime]:
        while True:
            yield (after := self.after(after))

    def between(
        self, after: datetime, until: datetime, keep: int
    ) -> tuple[Span | None, Sequence[datetime]]:
        """The ticks up to and including `until`: a span of the older ones, and the last `keep`."""
        first = self.after(after)
        dropped, last = 0, after
        if self.every and first <= until:
            dropped = max(0, (until - first) // self._period + 1 - keep)
            last = first + (dropped - 1) * self._period
        kept: collections.deque[datetime] = collections.deque()
        for tick in itertools.takewhile(lambda each: each <= until, self.ticks(last)):
            kept.append(tick)
            if len(kept) > keep:
                dropped, last = dropped + 1, kept.popleft()
        return Span(first, last, dropped) if dropped else None, kept

    @property
    def _period(self) -> timedelta:
        return timedelta(seconds=self.every or 0)


class Declaration(Record):
    """What the code says of a schedule, in the form in which it is stored."""

    name: str
    task: str
    cron: str | None
    every: float | None
    """In seconds."""
    tz: str
    missed: Missed
    overlap: bool
    args: dict[str, Any]
    """In their stored form, which is JSON."""
    version: str
    """A digest of all this, and of the task's options from `using`."""

    @property
    def timing(self) -> Timing:
        return Timing(self.cron, self.every, self.tz)

    @property
    def chain_task(self) -> str:
        """Only workers with this version of the schedule know a task of this name."""
        return f"{CHAIN_PREFIX}{self.name}:{self.version}"


class SkippedTicks(Record):
    """One tick that started no run, or several in a row."""

    first: datetime
    last: datetime
    ticks: int
    reason: SkipReason
    detail: str
    """The id of the run that had not ended, or the error that kept a run from starting."""


class ScheduleInfo(Declaration):
    status: Literal["active", "paused", "removed", "new"]
    """A schedule is new until a worker has started with it."""
    next_ticks: list[datetime]
    last_run: RunInfo | None
    failures_in_a_row: int
    """Runs that failed or could not start since the last that completed. It counts up to 100."""
    waiting_for: str | None
    """Why a tick that is overdue has not started its run."""
    skipped: list[SkippedTicks]
    """The latest 100, newest first."""


def schedule_of(task: str) -> str:
    """The schedule whose ticks the chain `task` makes. For any other task, it is empty."""
    is_ticks = task.startswith(CHAIN_PREFIX)
    return task.removeprefix(CHAIN_PREFIX).rpartition(":")[0] if is_ticks else ""
