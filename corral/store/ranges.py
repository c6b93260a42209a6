"""Shares a bulk run's list among its lanes. Every function here needs the run's row locked."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Executable, Row, bindparam, select

from corral.db.caching import per_database
from corral.db.database import Database
from corral.model import timing
from corral.model.errors import InvalidInput
from corral.model.options import Settings
from corral.model.rows import LaneRow, RunRow
from corral.model.text import counted
from corral.model.transitions import Transition
from corral.store import authors, changes, claims, endings, holds, outcomes, pages, runs, undo
from corral.store.claims import Claim
from corral.store.steering import Steering

_SINGLE_ITEMS = 100
_LISTED_ITEMS = 5000


@dataclass
class Ranges:
    db: Database
    connection: Connection
    run: RunRow
    settings: Settings
    now: datetime
    most_shared: int = 1
    """The most items that the run's executor puts into one transaction."""

    @property
    def total(self) -> int:
        return self.run.total or 0

    @property
    def _per_call(self) -> int:
        """Ranges end at multiples of this, so that each list is the same whoever claims it."""
        return int(self.settings.batch or 1)

    @property
    def width(self) -> int:
        """How many lanes may take new ranges. On SQLite, two write in turn without a gap."""
        settings = self.settings
        if settings.in_order or self._is_one_range:
            return 1
        return min(2 if self.db.one_writer else 2**31, int(settings.concurrency))

    @property
    def _is_one_range(self) -> bool:
        """A dry run's list that fits one transaction goes to one lane, whatever its pages are."""
        return bool(self.settings.dry_run) and not changes.why_split(self.settings, self.total)

    def wanted(self, lanes: list[LaneRow]) -> int:
        """How many lanes should run. At a set pace, only as many as its calls overlap."""
        limit, interval = self.settings.limit, self.settings.interval
        most = min(self.width, (limit and limit.concurrency) or self.width)
        if not self._spacing:
            return most
        seconds = sum(lane.seconds for lane in lanes) / max(1, sum(lane.calls for lane in lanes))
        # Until a call has ended, only the lanes that are still at work tell how long one takes.
        is_known = not interval and any(lane.calls for lane in lanes)
        busy = 0 if is_known else sum(lane.next < lane.end for lane in lanes)
        return min(most, max(2 + int(2 * seconds / self._spacing), 2 * busy))

    @property
    def _spacing(self) -> float:
        limit = self.settings.limit
        return float(max(self.settings.interval, limit.spacing if limit else 0))

    @property
    def per_claim(self) -> int | None:
        """With an interval, how many calls a claim is good for. They share a transaction."""
        if not self.settings.interval:
            return None
        if self.settings.batch:
            return 1
        return max(1, min(self.most_shared, int(timing.PACED_BATCH / self.settings.interval)))

    @staticmethod
    def first_busy(lanes: list[LaneRow]) -> LaneRow:
        """The one lane that asks a throttle again while it holds the run."""
        return next((lane for lane in lanes if lane.next < lane.end), lanes[0])

    def lanes(self) -> list[LaneRow]:
        found = self.connection.execute(_lanes(self.db), {"id": self.run.id})
        return [LaneRow(**each._asdict()) for each in found]

    def add_lanes(self) -> list[LaneRow]:
        numbers = range(len(self.lanes()), min(self.width, self.total))
        for lane in numbers:
            self.connection.execute(
                self.db.tables.lanes.insert(), {"run_id": self.run.id, "lane": lane}
            )
        return self.lanes()

    def settle(self, lanes: list[LaneRow], *, quiet: bool) -> bool:
        """Ends the run if it is done, or past `max_failures` with no lane at work (`quiet`)."""
        total, most = self.total, self.settings.max_failures
        failed = sum(lane.failed for lane in lanes)
        left = total - failed - sum(lane.done + lane.skipped for lane in lanes)
        error = f"{failed:,} of {counted(total, 'item')} failed" if failed else None
        if left:
            if most is None or failed <= most:
                return False
            holds.add(self.db, self.connection, self.run.id, holds.FAILING)
            if not quiet:
                return False
            error = f"{error}, which is past max_failures={most}, and left {left:,} unhandled"
        ending = Transition.FAIL if failed else Transition.COMPLETE
        if not failed and self.run.task in authors.NO_CODE:
            authors.advance(self.db, self.connection, self.run.id, "complete")
        endings.end(self.db, self.connection, self.run, ending, self.now, error=error)
        return True

    def is_held(self) -> bool:
        return bool(holds.of(self.db, self.connection, self.run))

    def free(self, most: int) -> tuple[int, datetime | None]:
        """How many calls no lane has, counted up to `most`, and when the first of them is due."""
        waiting = self._waiting(most)
        fresh = math.ceil((self.total - self.run.handed) / self._per_call)
        if waiting and (self.settings.in_order or not fresh):
            due = waiting[0].due
        else:
            due = self.now if fresh else None
        return min(most, fresh + len(waiting)), due

    def claim(
        self, lane: LaneRow, owner: claims.Owner
    ) -> tuple[Claim[LaneRow] | None, datetime | None]:
        """A claim on a range and when it is due, or else when to ask again, if ever."""
        crashes = claims.take_over(
            self.db, self.connection, lane, claims.tag(lane.run_id, lane.lane), owner
        )
        due = self.next_slot(lane)
        if due > self.now + timing.PACED_AHEAD:
            return None, due
        taken = self._take(lane)
        if taken is None:
            return None, self.free(1)[1] if lane.lane < self.width else None
        if self.per_claim:  # No item begins early, so those that share wait for the last.
            items = min(self.per_claim, taken.get("end", lane.end) - taken.get("next", lane.next))
            interval = timedelta(seconds=self.settings.interval)
            due += (items - 1) * interval
            self._set_run(next_at=due + interval)
        columns = {
            "owner": owner.name,
            "epoch": lane.epoch + claims.epoch_step(),
            "crashes": crashes,
        }
        match = {"run_id": lane.run_id, "lane": lane.lane, "epoch": lane.epoch}
        claiming = runs.updating(self.db.tables.lanes, columns | taken, match, returning=True)
        row = self.connection.execute(*claiming).first()
        if row is None:
            raise runs.Fenced
        return Claim(self.db, LaneRow(**row._asdict()), self.run), due

    def next_slot(self, lane: LaneRow) -> datetime:
        """An item that is late shifts the schedule, so that no burst makes up for it."""
        interval = timedelta(seconds=self.settings.interval)
        others = (self.per_claim or 1) - 1
        if self.settings.in_order and not others:
            return max(self.now, lane.ended_at + interval) if lane.ended_at else self.now
        slot: datetime | None = self.run.next_at
        if slot and interval and others:
            return max(slot, self.now - others * interval)
        return slot if slot and interval and slot >= self.now - interval / 10 else self.now

    def _take(self, lane: LaneRow) -> dict[str, Any] | None:
        in_order, handed = self.settings.in_order, self.run.handed
        has_range = lane.next < lane.end
        if has_range and not in_order:
            return {}
        if lane.lane >= self.width:
            return None
        waiting = self._waiting(1 if in_order else self.per_claim or self._most)
        if has_range and not (waiting and waiting[0].position < lane.next):
            return {}
        if waiting and waiting[0].due <= self.now:
            if has_range:  # An earlier item goes first, so the range is given back.
                self._give_back(lane)
            take = self._take_list if self.settings.batch else self._take_waiting
            return {"gaps": None} | take(waiting)
        if (waiting and in_order) or handed == self.total:
            return None
        end = self.total if self._is_one_range else self._end(handed, self._size(lane))
        self._set_run(handed=end)
        return {"next": handed, "end": end, "attempt": 0, "gaps": None}

    def _end(self, first: int, calls: int) -> int:
        """Where a range of up to so many calls ends. Only lists go on into another page."""
        if self.settings.batch:
            return min((first // self._per_call + calls) * self._per_call, self.total)
        return min(first + calls, pages.end(self.db, self.connection, self.run.id, first))

    def _give_back(self, lane: LaneRow) -> None:
        """What remains of a list that was called again goes back to the items that wait."""
        if lane.end == self.run.handed and not (lane.gaps or lane.attempt):
            return self._set_run(handed=lane.next)
        row = {"run_id": lane.run_id, "due": self.now, "attempt": lane.attempt}
        row |= {"item": "null", "error": "", "traceback": ""}  # Only a final failure shows these.
        positions = set(range(lane.next, lane.end)) - lane.left_out
        rows = [row | {"position": each} for each in positions]
        return outcomes.add_failures(self.db, self.connection, rows)

    def _waiting(self, most: int) -> list[Row[Any]]:
        query = _waiting(self.db, self.settings.in_order)
        return list(self.connection.execute(query, {"id": self.run.id, "most": most}))

    def _take_waiting(self, waiting: list[Row[Any]]) -> dict[str, Any]:
        """Takes the first, and those right behind it that are due for the same attempt."""
        first = waiting[0]
        limit = pages.end(self.db, self.connection, self.run.id, first.position)
        end = first.position
        for each in waiting[: max(1, len(waiting) // self.width)]:
            if (each.position, each.attempt) != (end, first.attempt) or each.due > self.now:
                break
            end = min(end + 1, limit)
        failures = self.db.tables.failures
        self.connection.execute(
            failures.delete().where(
                failures.c.run_id == self.run.id,
                failures.c.position.between(first.position, end - 1),
            )
        )
        return {"next": first.position, "end": end, "attempt": first.attempt}

    def _take_list(self, waiting: list[Row[Any]]) -> dict[str, Any]:
        """Takes the first, and the others of its call, which all have its time and its error."""
        first, failures = waiting[0], self.db.tables.failures
        its = failures.delete().filter_by(run_id=self.run.id, due=first.due, attempt=first.attempt)
        error = select(failures.c.error).filter_by(run_id=self.run.id, position=first.position)
        its = its.where(
            failures.c.position.between(first.position, self._end(first.position, 1) - 1),
            failures.c.error == self.connection.scalar(error),
        )
        positions = self.connection.scalars(its.returning(failures.c.position)).all()
        return {"attempt": first.attempt} | range_of(positions)

    @property
    def _most(self) -> int:
        """The most calls in a range."""
        if self.settings.batch:
            return max(1, min(_SINGLE_ITEMS, _LISTED_ITEMS // self._per_call))
        return max(self.most_shared, _SINGLE_ITEMS)

    def _size(self, lane: LaneRow) -> int:
        """In calls. Ranges shrink towards the list's end, so that the lanes finish together."""
        if undo.original_of(self.run) and not self.per_claim:
            return self.total  # An undo's dry run is most exact in one transaction.
        handled = (lane.done + lane.failed + lane.skipped) / self._per_call
        if self.per_claim or not handled:
            return (self.per_claim or 1) if handled else 1
        rate = handled / max(lane.seconds, handled * self._spacing, 1e-6)
        size = (self.total - self.run.handed) / (2 * self.width * self._per_call)
        if self.most_shared > 1 and not self.settings.batch:
            size = max(size, min(rate * timing.SHORTEST_RANGE, 30 * handled))
        return max(1, int(min(size, rate * timing.RANGE, self._most)))

    def _set_run(self, **columns: Any) -> None:
        runs.annotate(self.db, self.connection, self.run, **columns)


def range_of(positions: Collection[int]) -> dict[str, Any]:
    """The columns of a lane whose range has just these items."""
    first, end = min(positions), max(positions) + 1
    gaps = sorted(set(range(first, end)).difference(positions))
    return {"next": first, "end": end, "gaps": json.dumps(gaps) if gaps else None}


def adjust(steering: Steering, run: RunRow, interval: float, given: Mapping[str, Any]) -> None:
    """Stores new options, which lanes read at each claim. `interval` is the one until now."""
    if given.get("concurrency", 1) > 1 and undo.original_of(run):
        raise InvalidInput("An undo takes changes back in order, so its concurrency stays 1.")
    longer = timedelta(seconds=given.get("interval", interval) - interval)
    runs.annotate(
        steering.db,
        steering.connection,
        run,
        options=json.dumps(json.loads(run.options) | dict(given)),
        next_at=run.next_at + longer if run.next_at and interval else None,
    )
    steering.wake(run)


@per_database
def _lanes(db: Database) -> Executable:
    lanes = db.tables.lanes
    return select(lanes).where(lanes.c.run_id == bindparam("id")).order_by(lanes.c.lane)


@per_database
def _waiting(db: Database, in_order: bool) -> Executable:
    failures = db.tables.failures
    query = select(*failures.c["position", "due", "attempt"]).where(
        failures.c.run_id == bindparam("id"), failures.c.due.is_not(None)
    )
    return query.order_by(*([] if in_order else ["due"]), "position").limit(bindparam("most"))
