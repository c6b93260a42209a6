"""Shares a bulk run's list among its lanes. Every function here needs the run's row locked."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Executable, Row, bindparam, select

from corral.db.database import Database
from corral.model.info import Status
from corral.model.options import Settings
from corral.store import claims, endings, lines, pages
from corral.store.statements import update
from corral.store.steering import Steering, tag

_RESERVE = timedelta(seconds=0.25)  # how far ahead a lane may take an item that has an interval
_RANGE_SECONDS = 0.5
_SHORTEST_SHARED_SECONDS = 0.02
_SINGLE_ITEMS = 100


@dataclass
class Ranges:
    db: Database
    connection: Connection
    run: Row[Any]
    settings: Settings
    now: datetime

    @property
    def width(self) -> int:
        """How many lanes may take new ranges. On SQLite, a second one hides the first's pauses."""
        settings = self.settings
        most = 1 if settings.in_order else 2 if self.db.one_writer else settings.concurrency
        if settings.interval:
            most = min(most, math.ceil(settings.timeout / settings.interval))
        return min(most, settings.concurrency)

    def lanes(self) -> list[Row[Any]]:
        return list(self.connection.execute(_lanes(self.db), {"id": self.run.id}))

    def add_lanes(self) -> list[Row[Any]]:
        numbers = range(len(self.lanes()), min(self.width, self.run.total))
        for lane in numbers:
            self.connection.execute(
                self.db.tables.lanes.insert(), {"run_id": self.run.id, "lane": lane}
            )
        return self.lanes()

    def settle(self, lanes: list[Row[Any]], *, quiet: bool) -> bool:
        """Ends the run if it is through, or past `max_failures` and `quiet`. True if it did."""
        total, most = self.run.total, self.settings.max_failures
        failed = sum(lane.failed for lane in lanes)
        left = total - failed - sum(lane.done + lane.skipped for lane in lanes)
        error = f"{failed:,} of {total:,} items failed" if failed else None
        if left:
            if most is None or failed <= most:
                return False
            Steering(self.db, self.connection, self.now).hold(self.run.id, "failing")
            if not quiet:
                return False
            error = f"{error}, which is past max_failures={most}, and left {left:,} unhandled"
        status = Status.FAILED if failed else Status.COMPLETE
        endings.end(self.db, self.connection, self.run, status, self.now, error=error)
        return True

    def is_held(self) -> bool:
        return bool(lines.holds(self.db, self.connection, self.run))

    def free(self, most: int) -> tuple[int, datetime | None]:
        """How many items no lane has, counted up to `most`, and when the first of them is due."""
        waiting = self._waiting(most)
        fresh = self.run.total - self.run.handed
        if waiting and (self.settings.in_order or not fresh):
            due = waiting[0].due
        else:
            due = self.now if fresh else None
        return min(most, fresh + len(waiting)), due

    def claim(self, lane: Row[Any], owner: claims.Owner) -> tuple[claims.Claim | None, Any]:
        """A claim on a range and when it is due, or else when to ask again, if ever."""
        crashes = claims.take_over(
            self.db, self.connection, lane, tag(lane.run_id, lane.lane), owner
        )
        due = self.next_slot(lane)
        if due > self.now + _RESERVE:
            return None, due
        taken = self._take(lane)
        if taken is None:
            return None, self.free(1)[1] if lane.lane < self.width else None
        if self.settings.interval and not self.settings.in_order:
            self._set_run(next_at=due + timedelta(seconds=self.settings.interval))
        columns = {"owner": owner.name, "epoch": claims.leap(lane.epoch), "crashes": crashes}
        match = {"run_id": lane.run_id, "lane": lane.lane, "epoch": lane.epoch}
        claiming = update(self.db.tables.lanes, columns | taken, match, returning=True)
        row = self.connection.execute(*claiming).first()
        if row is None:
            raise claims.Fenced
        return claims.Claim(self.db, row._asdict(), self.run), due

    def next_slot(self, lane: Row[Any]) -> datetime:
        """An item that is late shifts the schedule, so that no burst makes up for it."""
        interval = timedelta(seconds=self.settings.interval)
        if self.settings.in_order:
            return max(self.now, lane.ended_at + interval) if lane.ended_at else self.now
        slot: datetime | None = self.run.next_at
        return slot if slot and interval and slot >= self.now - interval / 10 else self.now

    def _take(self, lane: Row[Any]) -> dict[str, int] | None:
        in_order, handed = self.settings.in_order, self.run.handed
        has_range = lane.next < lane.end
        if has_range and not in_order:
            return {}
        if lane.lane >= self.width:
            return None
        waiting = self._waiting(1 if in_order or self.settings.interval else self._most)
        if has_range and not (waiting and lane.end == handed):
            return {}
        if waiting and waiting[0].due <= self.now:
            if has_range:  # an earlier item goes first, so the range goes back
                self._set_run(handed=lane.next)
            return self._take_waiting(waiting)
        if (waiting and in_order) or handed == self.run.total:
            return None
        end = min(
            handed + self._size(lane), pages.end(self.db, self.connection, lane.run_id, handed)
        )
        self._set_run(handed=end)
        return {"next": handed, "end": end, "attempt": 0}

    def _waiting(self, most: int) -> list[Row[Any]]:
        query = _waiting(self.db, self.settings.in_order)
        return list(self.connection.execute(query, {"id": self.run.id, "most": most}))

    def _take_waiting(self, waiting: list[Row[Any]]) -> dict[str, int]:
        """Takes the first, and those right behind it that are due for the same attempt."""
        first = waiting[0]
        limit = pages.end(self.db, self.connection, self.run.id, first.position)
        end = first.position
        for each in waiting[: max(1, len(waiting) // self.width)]:
            if (each.position, each.attempt) != (end, first.attempt) or each.due > self.now:
                break
            end = min(end + 1, limit)
        setbacks = self.db.tables.setbacks
        self.connection.execute(
            setbacks.delete().where(
                setbacks.c.run_id == self.run.id,
                setbacks.c.position.between(first.position, end - 1),
            )
        )
        return {"next": first.position, "end": end, "attempt": first.attempt}

    @property
    def _most(self) -> int:
        return min(max(self.settings.commit_every, _SINGLE_ITEMS), pages.ITEMS)

    def _size(self, lane: Row[Any]) -> int:
        """Ranges shrink towards the list's end, so that the lanes finish together."""
        handled = lane.done + lane.failed + lane.skipped
        if self.settings.interval or not handled:
            return 1
        rate = handled / max(lane.seconds, 1e-6)
        size = (self.run.total - self.run.handed) / (2 * self.width)
        if self.settings.commit_every > 1:
            size = max(size, min(rate * _SHORTEST_SHARED_SECONDS, 30 * handled))
        return max(1, int(min(size, rate * _RANGE_SECONDS, self._most)))

    def _set_run(self, **columns: Any) -> None:
        self.connection.execute(*update(self.db.tables.runs, columns, {"seq": self.run.seq}))


@functools.cache
def _lanes(db: Database) -> Executable:
    lanes = db.tables.lanes
    return select(lanes).where(lanes.c.run_id == bindparam("id")).order_by(lanes.c.lane)


@functools.cache
def _waiting(db: Database, in_order: bool) -> Executable:
    setbacks = db.tables.setbacks
    query = select(*setbacks.c["position", "due", "attempt"]).where(
        setbacks.c.run_id == bindparam("id"), setbacks.c.due.is_not(None)
    )
    return query.order_by(*([] if in_order else ["due"]), "position").limit(bindparam("most"))
