"""Delivers the outbox's rows to Temporal. Any number of relays may run at once.

Work that is due goes first. Temporal starts only some tens of workflows a second, so a larger burst
goes to the overflow of its queue or task, as does all that can while Temporal is behind. Work that
is not due yet gets its workflow at leisure.

Rows are delivered in the order in which they came, until a backlog forms. Then each task and
priority gets an equal part of every round, and within that each tenant does.
"""

from __future__ import annotations

import collections
import itertools
import math
import threading
import time
from collections.abc import Iterable, Sequence

from temporalio.client import Client

from corral.engine.worker import WorkerState
from corral.model import naming, timing
from corral.model.kinds import CALLED_IN_SEQUENCE
from corral.model.turns import Rota, Turn
from corral.runtime.doorbell import Doorbell, Ring
from corral.runtime.overflows import Overflows
from corral.store import lines, outbox, outbox_turns, requests
from corral.store.outbox import Wake, Which

BURST = 16
"""So many workflows are started at once, and after them `_STARTS_A_SECOND`."""
_STARTS_A_SECOND = 8
_ASKED_A_SECOND = 40
"""Temporal is asked about so many waiting workflows whose work goes to an overflow."""
_ROWS = 1000
_TENANTS = 200  # of one task in a round
_MOST_EARLY = 8
_MOST_SIGNALS = 40  # few enough to send before the lease on their rows ends


class Relay:
    def __init__(self, worker: WorkerState, client: Client, identity: str) -> None:
        self._worker, self._db = worker, worker.db
        self._doorbell = Doorbell(worker.db, client, identity)
        self._overflows = Overflows(worker, self._doorbell)
        self._allowance, self._counted = float(BURST), time.monotonic()
        self._asked: collections.deque[float] = collections.deque()
        self._next_chores = 0.0
        self._chores = itertools.count()
        self._backlogs: set[Which] = set()
        self._rota = Rota()

    def run(self, stopping: threading.Event) -> None:
        """It blocks, so it needs a thread of its own."""
        while not stopping.is_set():
            self._worker.note_round("The relay")
            self._deliver(due := self._lease("due"))
            if time.monotonic() > self._next_chores:
                self._do_chores(is_idle=not due)
            if "due" not in self._backlogs:
                stopping.wait(timing.RELAY_POLL / (4 if due else 1))

    def _lease(self, which: Which) -> list[Wake]:
        now = self._worker.registry.clock.now()
        if which not in self._backlogs:
            wakes = outbox.lease(self._db, which, now, _ROWS)
            self._backlogs.update([which] * (len(wakes) == _ROWS))
            return wakes
        shares, wakes = outbox_turns.shares(self._db, which, now), []
        for share in shares:
            intake, most = self._worker.intake(share), math.ceil(_ROWS / len(shares))
            if tenants := intake.tenants(now, min(most, _TENANTS)):
                wakes += intake.lease(now, tenants, most // len(tenants), most)
        if not wakes:
            self._backlogs.remove(which)
        return wakes

    def _do_chores(self, *, is_idle: bool) -> None:
        now = self._worker.registry.clock.now()
        self._deliver(timers := self._lease("timers"))
        for _ in range(_MOST_EARLY if is_idle and not timers else 0):
            # It ends at the first row that reaches a workflow, which uses some of the allowance.
            if self._may_start() < BURST or not (early := outbox.lease(self._db, "early", now, 1)):
                break
            self._deliver(early)
        if next(self._chores) % 4 == 0:  # Its workflow or its worker may have been lost.
            self._overflows.ring(outbox.unattended_overflows(self._db))
        pause = 0 if "timers" in self._backlogs else timing.RELAY_CHORES
        self._next_chores = time.monotonic() + pause

    def _may_start(self) -> float:
        counted, self._counted = self._counted, time.monotonic()
        self._allowance = min(BURST, self._allowance + (self._counted - counted) * _STARTS_A_SECOND)
        if self._worker.temporal_is_behind:
            self._allowance = 0
        return self._allowance

    def _deliver(self, wakes: Sequence[Wake]) -> None:
        if not wakes:
            return
        db, registry, allowance = self._db, self._worker.registry, self._may_start()
        # A burst of lone runs is not looked up here, since the overflow will look anyway.
        burst = {each for each in wakes if each.reason == "start" and _is_lone(each)}
        burst = burst if len(burst) > allowance else set()
        others = [each for each in wakes if each not in burst]
        needed = [*burst, *outbox.needed(db, others, registry.clock.now(), registry.queues)]
        # One row is kept for each workflow, or two of the overflow's activities could take the same
        # line. That of a change goes first, since the line's own workflow must hear of it later.
        changes = {each.workflow: each for each in needed if each.reason == "change"}
        kept = {each.workflow: each for each in needed} | changes
        overflowing, direct = [], []
        for each in kept.values():
            if len(kept) > allowance and each.kind in CALLED_IN_SEQUENCE:
                overflowing.append(each)
            else:
                direct.append(each)
        rung = self._in_turns(direct, _MOST_SIGNALS)
        put_off = set(direct).difference(rung)
        self._allowance = max(0, allowance - self._ring(rung))
        self._pause_terminated(overflowing)
        overflows = self._overflows.divide(overflowing)
        with db.write(durable=False) as connection:
            for name, its in overflows.items():
                outbox.update(db, connection, its, overflow=name)
            outbox.update(db, connection, put_off)
            staying = {each.seq for each in (*put_off, *overflowing)}
            outbox.remove(db, connection, [each for each in wakes if each.seq not in staying])
        self._overflows.ring(overflows)

    def _pause_terminated(self, overflowing: Sequence[Wake]) -> None:
        """An overflow would do the work of a waiting workflow that has just been terminated.

        New work has no such workflow. When too many wake at once, terminations.py finds the rest.
        """
        now = time.monotonic()
        while self._asked and self._asked[0] < now - 1:
            self._asked.popleft()
        if not overflowing or not (most := _ASKED_A_SECOND - len(self._asked)):
            return
        waiting = [each.workflow for each in overflowing if each.reason != "start"]
        if joined := [e.workflow for e in overflowing if e.reason == "start" and not _is_lone(e)]:
            waiting += requests.with_a_later_job(self._db, joined)
        self._asked += [now] * len(waiting[:most])
        self._doorbell.pause_terminated(waiting[:most])

    def _in_turns(self, wakes: Iterable[Wake], most: int) -> list[Wake]:
        waiting: dict[Turn, collections.deque[Wake]] = {}
        for each in wakes:
            waiting.setdefault(each.turn, collections.deque()).append(each)
        chosen: list[Wake] = []
        while waiting and len(chosen) < most:
            turn = min(waiting, key=self._rota.order())
            chosen.append(waiting[turn].popleft())
            if not waiting[turn]:
                del waiting[turn]
            self._rota.serve(turn, {each.level for each in waiting})
        return chosen

    def _ring(self, wakes: Sequence[Wake]) -> int:
        """A workflow with no live run must hear of that, but none is started for it."""
        idle = {each.workflow for each in wakes if each.reason == "change"}
        if idle:
            registry = self._worker.registry
            with self._db.read() as connection:
                now = registry.clock.now()
                idle -= lines.fronts(self._db, connection, idle, now, registry.queues).keys()
        rings = [Ring(e.workflow, e.kind, e.turn, e.workflow not in idle) for e in wakes]
        return self._doorbell.ring(rings)


def _is_lone(wake: Wake) -> bool:
    return wake.kind in CALLED_IN_SEQUENCE and not naming.is_line(wake.workflow)
