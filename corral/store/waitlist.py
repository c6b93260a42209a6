"""One limit's waitlist, or one tenant's at that limit: who may call, who waits, and who is woken.

A rate's times are reserved only a moment ahead, since nobody can go before a reserved time.
"""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select

from corral.db.caching import per_database
from corral.db.database import Database
from corral.model import timing
from corral.model.rates import Limit
from corral.model.turns import Turn
from corral.store import outbox, permit_rows, runs
from corral.store.permit_order import Order
from corral.store.permit_rows import Entry, State

UNSTORED = sys.maxsize
"""The `seq` of a row that is about to join."""

_MOST_AHEAD = 32  # Whoever has this many before them is parked.
_MOST_WOKEN = 16
_SPARE = 8  # So many are woken beyond the concurrency, to be there when a call ends.


class Verdict(NamedTuple):
    state: State
    seconds: float = 0
    """How long the rate keeps it from reserving a time."""
    calls: int = 0
    """How many calls must end before the concurrency has room for it."""


class Waitlist:
    """Unless it is only read, it stays locked until the transaction ends."""

    def __init__(
        self,
        db: Database,
        connection: Connection,
        limit: Limit,
        now: datetime,
        *,
        is_read_only: bool = False,
    ) -> None:
        self._db, self._connection, self._limit, self._now = db, connection, limit, now
        self._is_read_only = is_read_only
        named = {"name": limit.name}
        query = _row(db) if is_read_only else _locked_row(db)
        while (row := connection.execute(query, named).first()) is None and not is_read_only:
            connection.execute(db.insert(db.tables.limits, unless=["name"]), named)
        last_at, turns = row or (None, None)
        self.free_at = max(now, limit.next_after(last_at) or now)
        """When the rate allows the next call."""
        self.order = Order.loads(turns)
        # Where there is one writer, calls are made one at a time anyway.
        self._concurrency = None if db.one_writer else limit.concurrency

    @functools.cached_property
    def present(self) -> list[Entry]:
        return permit_rows.present(self._db, self._connection, self._limit.name)

    @functools.cached_property
    def parked(self) -> list[Entry]:
        """The first few of each level and task. A poll leaves them out, to be cheap."""
        if self._is_read_only:
            return []
        return permit_rows.first_parked(self._db, self._connection, self._limit.name, _MOST_AHEAD)

    def next_round(self, turn: Turn) -> int:
        """The round for a row that joins."""
        shared, last = turn._replace(tenant=""), 0
        if any(each.turn == shared for each in (*self.present, *self.parked)):
            last = permit_rows.last_round(self._db, self._connection, self._limit.name, turn)
        return self.order.next_round(shared, last)

    def judge(self, mine: Entry) -> Verdict:
        """Whether the row may call now. Only those that go before it count."""
        calling = self._calling(mine)
        before = itertools.takewhile(lambda each: each is not mine, self._in_order(mine))
        ahead = list(itertools.islice(before, _MOST_AHEAD))
        punctual = [each for each in ahead if not self._is_late(each)]
        wait = self._wait_behind(len(punctual))
        # One that is here already stays, unless it has been put far back.
        patience = timing.PERMIT_PATIENCE * (1 if mine.state == "parked" else 2)
        if len(ahead) == _MOST_AHEAD or wait > patience:
            return Verdict("parked")
        # A time that is about to pass unused is not kept for one that has no thread yet.
        threads = sum(each.state == "waiting" for each in punctual)
        horizon = min(timing.PERMIT_HORIZON, _MOST_WOKEN * self._limit.spacing)
        seconds = max(0, min(wait - horizon, self._wait_behind(threads) - timing.PERMIT_POLL))
        seconds = round(seconds, 6)  # Times are kept to the microsecond.
        calls = self._calls_to_end(calling, ahead)
        return Verdict("waiting" if seconds or calls else "calling", seconds, calls)

    def serve(self, mine: Entry, first: datetime, calls: int) -> None:
        """Gives the row its turn, and reserves the times of its calls."""
        self.order.serve(mine, self._others(mine))
        self.reserve(first, calls)

    def reserve(self, first: datetime, calls: int) -> None:
        last = first + timedelta(seconds=(calls - 1) * self._limit.spacing)
        columns, which = {"last_at": last, "turns": self.order.dumps()}, {"name": self._limit.name}
        self._connection.execute(*runs.updating(self._db.tables.limits, columns, which))

    def wake_next(self, seconds: float, *, with_spares: bool) -> None:
        """Wakes the parked rows for which there is room, now or within `seconds`."""
        if not self.parked:
            return
        calling = self._calling(None)
        most = _MOST_WOKEN - sum(each.at > self._now for each in calling)
        if self._concurrency:
            most = min(most, self._concurrency + with_spares * _SPARE - len(calling))
        woken, ahead = [], 0
        for entry in itertools.islice(self._in_order(None), max(most, 0)):
            if entry.state == "parked" and self._wait_behind(ahead) <= seconds:
                woken.append(entry)
            ahead += not self._is_late(entry)
        if woken:
            self._wake(woken)

    def with_room(self) -> list[Entry]:
        """The waiting rows for which the concurrency has room."""
        if not self._concurrency:
            return []
        calling, first = self._calling(None), [*itertools.islice(self._in_order(None), _MOST_AHEAD)]
        return [
            each
            for place, each in enumerate(first)
            if each.state == "waiting" and not self._calls_to_end(calling, first[:place])
        ]

    def _calls_to_end(self, calling: list[Entry], ahead: list[Entry]) -> int:
        """Waking takes a while, so those that have no thread yet keep only one place among them."""
        if not self._concurrency:
            return 0
        threads = sum(each.state == "waiting" for each in ahead)
        return max(0, len(calling) + threads + (threads < len(ahead)) + 1 - self._concurrency)

    def _calling(self, mine: Entry | None) -> list[Entry]:
        return [e for e in self.present if e.state == "calling" and not _is_same(e, mine)]

    def _others(self, mine: Entry | None) -> list[Entry]:
        """Those that have yet to call. At a mere rate, a thread that is late is passed over."""
        return [
            each
            for each in (*self.present, *self.parked)
            if each.state != "calling" and not _is_same(each, mine)
            if self._concurrency or not self._is_late(each)
        ]

    def _in_order(self, mine: Entry | None) -> Iterator[Entry]:
        busy = self._calling(mine) if self._concurrency else []
        return self.order.of([*self._others(mine), *filter(None, [mine])], busy)

    def _is_late(self, entry: Entry) -> bool:
        """Its worker may be dead, or it may be waiting for something other than the rate."""
        late = (self._now - entry.at).total_seconds()
        return entry.state == "waiting" and late > timing.PERMIT_HORIZON

    def _wait_behind(self, calls: int) -> float:
        return (self.free_at - self._now).total_seconds() + calls * self._limit.spacing

    def _wake(self, entries: list[Entry]) -> None:
        db, table, its_runs = self._db, self._db.tables.permits, self._db.tables.runs
        waking = table.update().where(table.c.seq.in_([each.seq for each in entries]))
        self._connection.execute(waking.values(state="woken", at=self._now))
        query = select(*its_runs.c["workflow", "kind", "priority"])
        found = self._connection.execute(
            query.where(its_runs.c.id.in_({e.run_id for e in entries}))
        )
        outbox.add(db, self._connection, [outbox.row(*each) for each in found])


def _is_same(entry: Entry, mine: Entry | None) -> bool:
    return mine is not None and entry.holder == mine.holder


@per_database
def _row(db: Database) -> Any:
    limits = db.tables.limits
    return select(limits.c.last_at, limits.c.turns).where(limits.c.name == bindparam("name"))


@per_database
def _locked_row(db: Database) -> Any:
    return _row(db).with_for_update()
