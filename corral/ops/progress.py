"""How far a run is, how fast it goes, and how long it has left."""

import collections
import functools
import threading
import time
from dataclasses import dataclass

from corral.api.base import AppBase
from corral.model.info import RunInfo, Status
from corral.model.rows import RunRow
from corral.model.waits import WaitKind
from corral.ops import details
from corral.ops.words import span, when

_WINDOW_SECONDS = 15
_ENOUGH_ITEMS = 20
_STILL_SECONDS = 3  # A run that has waited so long at a limit, with nothing done, stands still.
_METERS = 200


def counts(info: RunInfo) -> str:
    if not info.traits.has_items:
        return f"{info.done:,} done"
    total = "" if info.total is None else f" of {info.total:,}"
    parts = [f"{info.done:,}{total} done", f"{info.failed:,} failed"]
    return ", ".join(parts + [f"{info.skipped:,} skipped"] * bool(info.skipped))


def reported(info: RunInfo) -> str:
    """What the handler has said with `ctx.progress`, as in "3 of 12 (25%), rendering"."""
    if (report := info.progress) is None:
        return ""
    text = "latest item at " * info.traits.has_items + _amount(report.done)
    if report.total is not None:
        text += f" of {_amount(report.total)}"
    if (part := percent(info)) is not None:
        text += f" ({part}%)"
    return f"{text}, {report.note}" if report.note else text


def percent(info: RunInfo) -> int | None:
    """How much of its own total the handler has reported as done. It is never rounded up to 100."""
    if not (info.progress and info.progress.total):
        return None
    done, total = info.progress.done, info.progress.total
    return 100 if done >= total else min(99, int(round(100 * done / total, 6)))


def _amount(number: float) -> str:
    return f"{number:,}" if isinstance(number, int) else f"{number:,.2f}".rstrip("0").rstrip(".")


def waiting(info: RunInfo) -> str:
    timed = info.wait and info.wait.kind in (WaitKind.TIME, WaitKind.ATTEMPT)
    return f"{info.waiting_for}, {when(info.scheduled_at)}" if timed else info.waiting_for or ""


@dataclass(frozen=True)
class Pace:
    rate: float | None = None
    """Items or steps in a second."""
    left: float | None = None
    """In seconds."""

    @classmethod
    def of(cls, app: AppBase, run: RunRow, info: RunInfo, measured: float | None) -> "Pace":
        """`measured` is a meter's rate. A run that waits has none, unless a limit lets it move."""
        if not _may_move(info):
            return cls()
        if not (rate := measured or (None if info.wait else _usual_rate(app, run, info))):
            return cls()
        return cls(rate, (info.total - info.iterations) / rate if info.total else None)

    @property
    def rate_text(self) -> str:
        rate = self.rate or 0
        return f"{rate:,.0f}/s" if rate >= 10 else f"{rate:.2g}/s"

    def __str__(self) -> str:
        return ", ".join(
            [self.rate_text] * bool(self.rate) + [f"{span(self.left or 0)} left"] * bool(self.left)
        )


def _may_move(info: RunInfo) -> bool:
    is_free = info.wait is None or info.wait.kind is WaitKind.LIMIT
    return info.status is Status.CALCULATING and is_free


def _usual_rate(app: AppBase, run: RunRow, info: RunInfo) -> float | None:
    """The time at work leaves out the waits for a rate limit, so that limit caps it."""
    rate, given = details.usual_rate(app, run, info), details.settings(app, run)
    if rate and given.limit and given.limit.rate:
        return min(rate, given.limit.rate * (given.batch or 1) / given.limit.per)
    return rate


class Meter:
    """Measures a run's rate over the last few seconds in which it was seen at work."""

    def __init__(self) -> None:
        self._seen: collections.deque[tuple[float, int]] = collections.deque()

    def rate(self, info: RunInfo) -> float | None:
        """Items a second, or None until it has enough samples."""
        now, seen = time.monotonic(), self._seen
        if not _may_move(info) or not info.iterations:
            seen.clear()
            return None
        seen.append((now, info.iterations))
        while now - seen[0][0] > _WINDOW_SECONDS:
            seen.popleft()
        since = next(at for at, count in seen if count == info.iterations)
        if info.wait and now - since > _STILL_SECONDS:
            return None
        items, seconds = info.iterations - seen[0][1], now - seen[0][0]
        return items / seconds if items >= _ENOUGH_ITEMS and seconds > 0.4 else None


class Meters:
    """A thread-safe cache of meters for the most recently viewed runs."""

    def __init__(self) -> None:
        self._meter_of = functools.lru_cache(_METERS)(lambda run_id: Meter())
        self._lock = threading.Lock()

    def rate(self, info: RunInfo) -> float | None:
        with self._lock:
            return self._meter_of(info.id).rate(info)
