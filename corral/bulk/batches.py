"""Works through a lane's range, in transactions of one item or of many.

A failure rolls a transaction back, and it is made again without that item, so no savepoints are
needed. An item that fails beside others is first tried alone, since sharing may be the cause.
"""

from __future__ import annotations

import functools
import itertools
import json
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from corral.bulk.executor import Applied, Batch, Executor
from corral.db.link import Link
from corral.engine.activity import Activity
from corral.engine.attempts import receipt_alone, transact
from corral.engine.permits import Permit
from corral.engine.sizer import Rule
from corral.engine.transaction import Redo, Transaction
from corral.model import timing
from corral.model.faults import CallId, Fault
from corral.model.pages import Page, page_of
from corral.model.roles import Refused
from corral.model.rows import LaneRow
from corral.store import outcomes
from corral.store.claims import Claim

_SHARED_TRIES = 2
_LOGGED_FAILURES = 20

Failed = dict[str, Any]
"""A row of the table of failures."""


class Batches:
    WITH_AROUNDS = True

    def __init__(
        self,
        activity: Activity,
        claim: Claim[LaneRow],
        executor: Executor,
        pages: list[Page],
        due: datetime,
    ) -> None:
        """`pages` hold the lane's whole range."""
        self._activity, self._claim, self._executor = activity, claim, executor
        self._pages, self._page = pages, pages[0]
        self._lane, self._faults = claim.row, activity.faults
        self._settings = settings = executor.definition.settings(claim.run)
        self._due = due if settings.interval else claim.run.scheduled_at
        self._stops_at_failure = settings.in_order or settings.max_failures is not None
        self._alone = executor.alone
        self._applied = Applied()
        self._sizer, self._most = executor.sizer, executor.most_shared(settings)
        self._end, self._gaps = claim.row.end, claim.row.left_out
        self._logged: Fault | None = None
        self._has_crashed = claim.is_suspect
        """Whether workers have died on this range. Its items then share no transaction."""

    def work(self, most: int | None = None) -> None:
        """Returns when the range or the activity ends, or a failure needs a look at the run.

        `most` is the number of calls that are due, in a run with an interval.
        """
        lane, faults = self._lane, self._faults
        self._end, self._gaps = min(lane.end, self._end_of(most)), lane.left_out
        ends = time.monotonic() + timing.LANE_CLAIM
        for call in list(faults):
            if not (call.start < lane.end and lane.next < call.stop):
                del faults[call]
            elif not call.is_one_call:
                self._note_timeout(call)
        for page in self._pages:
            for index, error in page.errors.items():
                position = page.first + int(index)
                if lane.next <= position < lane.end and position not in self._gaps:
                    faults.add(Fault(error, call=CallId.at(position)))
        while lane.next < self._end and (self._has_failed() or self._has_time()):
            unfinished = lane.next - lane.done - lane.skipped
            self._attempt(self._next_batch())
            if self._stops_at_failure and lane.next - lane.done - lane.skipped > unfinished:
                return
            if not (most or faults or self._has_crashed) and time.monotonic() > ends:
                return

    def page_of(self, position: int) -> Page:
        return page_of(self._pages, position)

    def _end_of(self, calls: int | None) -> int:
        """How far the lane may go with so many calls, or with any number."""
        return min(self._page.end, self._lane.next + calls) if calls else self._page.end

    def _note_timeout(self, call: CallId) -> None:
        """The flush of these items timed out, and one of them is the cause."""
        self._alone.update(range(call.start, call.stop))

    def _has_failed(self) -> bool:
        """Whether a failure is next. It is recorded even if the worker is stopping."""
        return CallId.at(self._lane.next) in self._faults

    def _has_time(self) -> bool:
        """An item with an interval goes on regardless, or it would lose its reserved time."""
        activity = self._activity
        return not (activity.stopping.is_set() if self._settings.interval else activity.over)

    def _size_rule(self) -> Rule:
        return self._executor.size_rule(self._lane)

    def _shrink(self, batch: range) -> None:
        self._sizer.failed(len(batch))

    def _next_batch(self) -> range:
        first = self._lane.next
        size = self._sizer.next_size(self._size_rule(), self._most, self._settings.limit)
        if self._has_crashed or first in self._alone:
            size = 1
        stops = [each for each in self._alone if each > first]
        if self._stops_at_failure:
            stops += [each.stop for each in self._faults if each.is_one_call]
        return range(first, min([first + size, self._end, *stops]))

    def _attempt(self, batch: range) -> None:
        before = self._lane.done, self._lane.failed
        if not self._todo(batch):
            self._commit_failures(*self._receipt(batch, Applied()))
            return self._passed(batch, *before)
        try:
            body = functools.partial(self._body, batch, itertools.count())
            fault = self._transact(batch, body)
        except Redo:
            return None
        if fault is None:
            for position, failure in self._applied.failed.items():
                self._faults[CallId.at(position)] = failure
            self._sizer.committed(len(batch), self._most)
            self._passed(range(batch.start, self._lane.next), *before)
        elif isinstance(fault.exception, Refused):
            raise fault.exception
        else:
            self._blame(batch, fault)
        return None

    def _todo(self, batch: range) -> Sequence[int]:
        """The positions that are not known to fail."""
        others = self._gaps.union(self._faults.of_items(batch))
        return [each for each in batch if each not in others] if others else batch

    def _blame(self, batch: range, fault: Fault) -> None:
        if len(batch) == 1:
            self._faults[CallId.at(batch.start)] = fault
        elif fault.call.is_one_call and fault.raised:
            self._alone.add(fault.call.start)
        else:  # The flush or the commit failed, and no one item is known to be the cause.
            self._shrink(batch)

    def _transact(self, batch: range, body: Callable[[Transaction], None]) -> Fault | None:
        activity, claim, settings = self._activity, self._claim, self._settings
        calls = math.ceil(len(self._todo(batch)) / (settings.batch or 1))
        permit = Permit.of(activity, claim, settings.limit, calls)
        is_lazy = len(batch) <= (settings.batch or 1) and not self._executor.reads_first(self._page)
        return transact(
            activity,
            [claim],
            settings,
            body,
            call=CallId(batch.start, batch.stop),
            is_lazy=is_lazy,
            permit=permit,
            arounds=self.WITH_AROUNDS,
        )

    def _body(self, batch: range, tries: Iterator[int], transaction: Transaction) -> None:
        if next(tries) >= _SHARED_TRIES and len(batch) > 1:  # The app keeps writing its rows.
            self._shrink(batch)
            raise Redo
        link = transaction.link
        self._mark(link, batch)
        try:
            self._apply(batch, transaction)
        except Exception:
            if link.can_give_way and link.was_cancelled and link.open and link.trouble != "lost":
                link.trouble = None  # As a conflict, it would slow the whole run down.
                self._sizer.app_waited(len(batch) // 4)
                raise Redo from None
            raise
        finally:
            if link.can_give_way and link.give_way:
                begun = transaction.calls * (self._settings.batch or 1) or len(batch)
                self._sizer.app_waited(min(len(batch), begun) // 2)
        if not link.give_way:
            self._sizer.app_did_not_wait(len(batch))

    def _mark(self, link: Link, batch: range) -> None:
        link.shared = len(batch) > 1

    def _apply(self, batch: range, transaction: Transaction) -> None:
        # The time that the app's hooks have taken does not count towards the items' timeout.
        transaction.begin_call(transaction.watch.call)
        transaction.act_as_previewed()
        todo, failing = list(self._todo(batch)), sorted(self._faults.of_items(batch))
        work = Batch(self._page, todo, self._due, self._stops_at_failure, failing, self._pages)
        self._applied = applied = self._executor.apply(transaction, work)
        receipt, failed = self._receipt(range(batch.start, applied.end or batch.stop), applied)
        self._commit(transaction, receipt, failed, applied)

    def _commit(
        self,
        transaction: Transaction,
        receipt: dict[str, Any],
        failed: list[Failed],
        applied: Applied,
    ) -> None:
        def also(connection: Connection) -> None:
            self._add_failures(connection, failed)
            outcomes.add_results(self._activity.db, connection, self._lane.run_id, applied.results)

        transaction.commit(also if failed or applied.results else None, **receipt)

    def _commit_failures(self, receipt: dict[str, Any], failed: list[Failed]) -> None:
        with receipt_alone(self._activity, self._claim, **receipt) as connection:
            self._add_failures(connection, failed)

    def _add_failures(self, connection: Connection, failed: list[Failed]) -> None:
        if failed:
            outcomes.add_failures(self._activity.db, connection, failed)
            positions = [each["position"] for each in failed]
            self._executor.note_failures(connection, self._page, positions)

    def _receipt(self, batch: range, applied: Applied) -> tuple[dict[str, Any], list[Failed]]:
        lane, now = self._lane, self._activity.clock.now()
        failed = [
            self._failure(position, fault, now)
            for position, fault in (self._faults.of_items(batch) | applied.failed).items()
            if position in batch
        ]
        gaps = len(self._gaps.intersection(batch)) if self._gaps else 0
        done = lane.done + len(batch) - gaps - applied.skipped - len(failed)
        receipt = {"next": batch.stop, "done": done, **applied.columns}
        if applied.skipped or failed:
            receipt["skipped"] = lane.skipped + applied.skipped
            receipt["failed"] = lane.failed + sum(each["due"] is None for each in failed)
        if self._settings.interval:
            receipt["ended_at"] = now
        return receipt, failed

    def _failure(self, position: int, fault: Fault, now: datetime) -> Failed:
        page = self.page_of(position)
        index, attempt = position - page.first, self._lane.attempt + 1
        wait = fault.wait(attempt, self._settings)
        return {
            "run_id": self._lane.run_id,
            "position": position,
            "due": None if wait is None else now + timedelta(seconds=wait),
            "attempt": attempt,
            "line": page.lines[index] if page.lines else None,
            "item": json.dumps(page.items[index]),
            "error": self._activity.db.scrub(fault.error),
            "traceback": fault.traceback,
        }

    def _passed(self, batch: range, done_before: int, failed_before: int) -> None:
        lane, run, worker = self._lane, self._claim.run, self._activity.worker
        worker.count(run, lane.done - done_before, lane.failed - failed_before)
        self._alone.difference_update([each for each in self._alone if each in batch])
        for position, fault in self._faults.of_items(batch).items():
            self._log(position, fault)
        for call in [each for each in self._faults if each.stop <= batch.stop]:
            del self._faults[call]

    def _log(self, position: int, fault: Fault) -> None:
        if fault is self._logged:  # The items of a list have failed with one error.
            return
        self._logged = fault
        lane, run, worker = self._lane, self._claim.run, self._activity.worker
        is_final = fault.wait(lane.attempt + 1, self._settings) is None
        level = logging.ERROR if is_final else logging.WARNING
        most = _LOGGED_FAILURES * (1 if fault.call.is_one_call else self._settings.batch or 1)
        level = level if lane.failed <= most else logging.DEBUG
        said = self._activity.db.scrub(fault.error)
        worker.log(level, run, said, item=position + 1, fault=None if fault.retry else fault)
