"""Corral's own metrics, in Prometheus's text format. docs/monitoring.md explains each."""

from __future__ import annotations

import collections
import contextlib
import logging
import threading
from collections.abc import Iterable, Iterator, Mapping

from corral.engine.metering import BOUNDS, Figures, Histogram, Meter
from corral.engine.worker import WorkerState
from corral.model import timing
from corral.model.errors import Unavailable
from corral.store import pending, workers

log = logging.getLogger("corral")

Sample = tuple[str, Mapping[str, str], float]
"""What follows the metric's name, the labels, and the value."""

_COUNTERS = {
    "done": ("corral_items_done", "Items, steps and jobs committed"),
    "failed": ("corral_items_failed", "Items, steps and jobs that failed for good"),
    "expired": ("corral_runs_expired_total", "Runs that expired before they began"),
    "retries": ("corral_retries_total", "Calls that followed a failed attempt"),
    "conflicts": ("corral_conflicts_total", "Transactions that met another writer's"),
}
_HISTOGRAMS = {
    "waits": ("corral_call_wait_seconds", "From when a call was due until it began"),
    "durations": ("corral_call_duration_seconds", "How long a handler's call took"),
}
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


class Metrics:
    def __init__(self, worker: WorkerState) -> None:
        self._worker = worker
        self._meter = worker.meter = Meter()
        self._tasks = {each.name for each in worker.registry.by_name.values()}
        """It keeps the tasks that only SQL has named, so that their gauges go back to zero."""
        self._gauges = ""
        self._reading: threading.Thread | None = None
        self._lock = threading.Lock()

    def text(self) -> str:
        return self._of_calls() + self._of_backlog()

    def _of_calls(self) -> str:
        """Each task's figures start at zero, or Prometheus would miss their first rise."""
        named = {each.name: Figures() for each in self._worker.registry.by_name.values()}
        tasks, text = sorted((named | self._meter.read()).items()), ""
        for field, (name, about) in _COUNTERS.items():
            values = {task: getattr(figures, field) for task, figures in tasks}
            text += family(name, "counter", about, _by_task(values))
        for field, (name, about) in _HISTOGRAMS.items():
            samples = (each for task, its in tasks for each in _buckets(task, getattr(its, field)))
            text += family(name, "histogram", about, samples)
        return text

    def _of_backlog(self) -> str:
        """Only a scrape has SQL read. If that is slow, it gets the figures from the one before."""
        with self._lock:
            if not (self._reading and self._reading.is_alive()):
                self._reading = threading.Thread(target=self._read, daemon=True)
                self._reading.start()
            reading = self._reading
        reading.join(timing.SCRAPE_PATIENCE)
        return self._gauges

    def _read(self) -> None:
        """Figures that can't be read are left out, since old ones or zeros would mislead."""
        worker, gauges = self._worker, ""
        db, registry = worker.db, worker.registry
        try:
            with contextlib.suppress(Unavailable):  # The worker's chores report an outage.
                now, readers = registry.clock.now(), worker.peers + 1
                counts = pending.recent_counts(db, now, registry.queues, readers)
                with db.read() as connection:
                    gauges = "".join(self._families(counts, workers.live(db, connection)))
        except Exception as error:
            log.warning("The backlog can't be counted: %s", db.scrub(str(error)))
        self._gauges = gauges

    def _families(self, counts: list[pending.Count], live: workers.LiveWorkers) -> Iterator[str]:
        self._tasks |= {each.task for each in counts}
        tasks, due = sorted(self._tasks), [each for each in counts if each.state == "due"]
        runs = collections.Counter({(each.task, each.state): each.runs for each in counts})
        states = [(task, state) for task in tasks for state in pending.STATES]
        samples = (("", {"task": t, "state": state}, runs[t, state]) for t, state in states)
        yield family("corral_backlog_runs", "gauge", "Pending runs, by what they wait for", samples)

        def gauge(name: str, about: str, values: Mapping[str, float]) -> str:
            return family(name, "gauge", about, _by_task({t: values.get(t, 0) for t in tasks}))

        ages = {each.task: each.seconds for each in due}
        yield gauge("corral_backlog_age_seconds", "How long the oldest due run has waited", ages)
        overdue = {each.task: each.overdue for each in due}
        yield gauge("corral_overdue_runs", "Due runs that doctor calls overdue", overdue)
        knowing = {task: len(live.knowing(task)) for task in tasks}
        yield gauge("corral_task_workers", "Live worker processes that run the task", knowing)
        about, oldest = "The greatest age of any task's backlog", max(ages.values(), default=0)
        yield family("corral_oldest_due_seconds", "gauge", about, [("", {}, oldest)])


def family(name: str, kind: str, about: str, samples: Iterable[Sample]) -> str:
    lines = [f"# HELP {name} {about}.\n# TYPE {name} {kind}\n"]
    for suffix, labels, value in samples:
        pairs = ",".join(f'{label}="{text.translate(_ESCAPES)}"' for label, text in labels.items())
        lines.append(f"{name}{suffix}{pairs and '{' + pairs + '}'} {value}\n")
    return "".join(lines)


def _by_task(values: Mapping[str, float]) -> list[Sample]:
    return [("", {"task": task}, value) for task, value in values.items()]


def _buckets(task: str, histogram: Histogram) -> Iterator[Sample]:
    for bound, count in zip(BOUNDS, histogram.within, strict=True):
        yield "_bucket", {"task": task, "le": str(float(bound))}, count
    yield "_bucket", {"task": task, "le": "+Inf"}, histogram.count
    yield "_sum", {"task": task}, histogram.total
    yield "_count", {"task": task}, histogram.count
