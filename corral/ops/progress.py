"""How far a run is, how fast it goes, and how long it has left."""

import collections
import time
from datetime import datetime

from corral.model.info import RunInfo, Status
from corral.model.waits import WaitKind
from corral.ops.words import span, when

_WINDOW_SECONDS = 15


def counts(info: RunInfo) -> str:
    if info.kind != "bulk":
        return f"{info.done:,} done"
    total = "" if info.total is None else f" of {info.total:,}"
    parts = [f"{info.done:,}{total} done", f"{info.failed:,} failed"]
    return ", ".join(parts + [f"{info.skipped:,} skipped"] * bool(info.skipped))


def waiting(info: RunInfo) -> str:
    timed = info.wait is not None and info.wait.kind in (WaitKind.TIME, WaitKind.ATTEMPT)
    return f"{info.waiting_for}, {when(info.scheduled_at)}" if timed else info.waiting_for or ""


def time_left(info: RunInfo, now: datetime) -> float | None:
    left = (info.total or 0) - info.iterations if info.status is Status.CALCULATING else 0
    took = (now - (info.started_at or now)).total_seconds()
    return left * took / info.iterations if left > 0 < info.iterations else None


class Meter:
    def __init__(self) -> None:
        self._seen: collections.deque[tuple[float, int]] = collections.deque()

    def describe(self, info: RunInfo, why: str) -> str:
        now, seen = time.monotonic(), self._seen
        if seen and seen[0][1] == info.iterations == 0:
            seen.clear()
        seen.append((now, info.iterations))
        while now - seen[0][0] > _WINDOW_SECONDS:
            seen.popleft()
        parts = [f"{info.status}: {counts(info)}"]
        if info.iterations > seen[0][1] and not why:
            rate = (info.iterations - seen[0][1]) / (now - seen[0][0])
            parts.append(f"{rate:,.0f}/s" if rate >= 10 else f"{rate:.2g}/s")
            if info.total:
                parts.append(f"{span((info.total - info.iterations) / rate)} left")
        return ", ".join(parts + [f"waiting for {why}"] * bool(why))
