"""Works through a lane's range in a run with `batch`, with one list in each transaction.

Lists end at the multiples of `batch`, so a repeat has the same items whichever lane makes it. Only
a `database_only` list is ever cut: in halves after a failure, and shorter while the app waits.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Iterator

from corral.bulk.batches import Batches
from corral.bulk.executor import Applied
from corral.bulk.list_calls import ListExecutor
from corral.db.link import Link
from corral.engine.sizer import Rule
from corral.engine.transaction import Redo, Transaction
from corral.model import timing
from corral.model.faults import CallId, Fault


class Lists(Batches):
    """The fault of a list stays among the faults until the lane is past it, and guides the cuts."""

    def _end_of(self, calls: int | None) -> int:
        size: int = self._settings.batch
        return (self._lane.next // size + calls) * size if calls else self._lane.end

    def _note_timeout(self, call: CallId) -> None:
        """A list that has timed out is treated as one that has raised."""

    def _has_failed(self) -> bool:
        return self._failed_list() is not None

    def _shrink(self, batch: range) -> None:
        self._faults.add(Fault("It is to be split.", call=CallId(batch.start, batch.stop)))

    def _next_batch(self) -> range:
        first, settings = self._lane.next, self._settings
        if fault := self._failed_list():
            return range(first, fault.call.stop)
        stops = [self._end, self._end_of(1)]
        if settings.database_only:
            size = self._sizer.next_size(Rule.FULL, self._most, None)
            stops += [first + (1 if self._has_crashed or first in self._alone else size)]
            stops += [each for each in self._alone if each > first]
            for call in (
                each for each in self._faults if not each.is_one_call and first < each.stop
            ):
                middle = (call.start + call.stop) // 2
                stops.append(middle if first < middle else call.stop)
        batch = range(first, min(stops))
        return self._until_it_stops(batch) if settings.in_order else batch

    def _until_it_stops(self, batch: range) -> range:
        """No item may pass one that is to be tried again, or whose failure ends the run."""
        most, faults = self._settings.max_failures, sorted(self._faults.of_items(batch).items())
        for failed, (position, fault) in enumerate(faults, self._lane.failed + 1):
            if fault.raised or (most is not None and failed > most):
                return range(batch.start, position + 1)
        return batch

    def _failed_list(self) -> Fault | None:
        """The fault of the lane's next list, if that is not to be split. `Retry` blames no item."""
        for call, fault in self._faults.items():
            is_next = not call.is_one_call and call.stop > self._lane.next
            if is_next and (fault.retry or not self._settings.database_only):
                return fault
        return None

    def _attempt(self, batch: range) -> None:
        if (fault := self._failed_list()) is None:
            return super()._attempt(batch)
        before, gone = (self._lane.done, self._lane.failed), set(fault.call.gone)
        failed = {position: fault for position in self._todo(batch) if position not in gone}
        self._commit_failures(*self._receipt(batch, Applied(skipped=len(gone), failed=failed)))
        self._faults.update({CallId.at(position): fault for position in failed})
        return self._passed(batch, *before)

    def _blame(self, batch: range, fault: Fault) -> None:
        if fault.call.is_one_call or fault.retry or not self._settings.database_only:
            self._faults.add(fault)
        else:
            self._shrink(batch)

    def _mark(self, link: Link, batch: range) -> None:
        """The savepoint is one handler's, so it is not shared."""
        link.holds_many |= bool(self._settings.database_only) and len(batch) > 1

    def _body(self, batch: range, tries: Iterator[int], transaction: Transaction) -> None:
        link, executor = transaction.link, self._executor
        if not self._settings.database_only:
            assert isinstance(executor, ListExecutor)
            executor.locks_first = next(tries) > 0
            return self._apply(batch, transaction)
        if len(batch) > 1 and not self._activity.db.one_writer:
            link.before_sql.append(functools.partial(_give_way, link, []))
        return super()._body(batch, tries, transaction)


def _give_way(link: Link, noticed: list[float], sql: str) -> None:
    """Stops a list whose statements are too short for a cancel to hit, as that cancel would."""
    if not link.give_way or link.committing or link.trouble:
        return
    noticed.append(now := time.monotonic())
    if now - noticed[0] > timing.GIVE_WAY_GRACE:
        link.cancelled_at, link.trouble = now, "conflict"
        raise Redo
