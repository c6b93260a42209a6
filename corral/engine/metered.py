"""A transaction that times its calls, for a worker that serves metrics."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from time import perf_counter
from typing import Any

from corral.engine.transaction import Transaction
from corral.model.faults import Fault
from corral.model.rows import RunRow
from corral.tasks.definition import Definition


@dataclass(slots=True)
class _Calls:
    waits: list[float] = field(default_factory=list)
    durations: list[float] = field(default_factory=list)
    retries: int = 0


class MeteredTransaction(Transaction):
    """A call only appends to a list. The worker's meter gets them all when the transaction ends."""

    is_repeat = False
    """It follows a conflict or a lost connection, so its waits and retries have been counted."""

    def run(self, body: Callable[[Transaction], None]) -> Fault | None:
        self._by_task: dict[str, _Calls] = {}
        try:
            return super().run(body)
        finally:
            if meter := self._activity.worker.meter:
                for task, calls in self._by_task.items():
                    meter.add_calls(task, calls.waits, calls.durations, calls.retries)

    def call(
        self,
        definition: Definition,
        iteration: int,
        due: datetime,
        item: tuple[Any, ...],
        args: Mapping[str, Any],
        places: str = "",
    ) -> Any:
        run = self.scope.run
        if (calls := self._by_task.get(run.task)) is None:
            calls = self._by_task[run.task] = _Calls()
        if (self._row.attempt or not item or iteration == 1) and not self.is_repeat:
            self._note_beginning(calls, run, iteration)
        began = perf_counter()
        try:
            return Transaction.call(self, definition, iteration, due, item, args, places)
        finally:
            calls.durations.append(perf_counter() - began)

    def _note_beginning(self, calls: _Calls, run: RunRow, iteration: int) -> None:
        """Items and a flow's actions have no due times, so such a run has one wait: to begin."""
        is_retry = self._row.attempt > 0
        calls.retries += is_retry
        if run.traits.calls_in_sequence:
            waited = self._activity.clock.now() - run.scheduled_at
            calls.waits.append(max(0.0, waited.total_seconds()))
        elif iteration == 1 and not is_retry:
            waited = (run.started_at or run.scheduled_at) - run.scheduled_at
            if waited > timedelta(0):  # A flow's sleep before its first action moves its due time.
                calls.waits.append(waited.total_seconds())
