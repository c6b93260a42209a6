"""Decides which of a process's calls goes next.

A handler's transaction needs a slot. Each activity has a ticket, with which it asks for one.
`_reason` is the one rule for why a ticket must wait, and model/turns.py says which goes first.
"""

from __future__ import annotations

import collections
import enum
import functools
import itertools
import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from corral.model import timing
from corral.model.turns import HIGH, NORMAL, Rota, Turn

WRITER = "writer"
"""The gate of every call that writes, in a database that has one writer at a time."""


class Reason(enum.Enum):
    """Why a call can't begin yet."""

    PERMIT = "Its rate limit has given it a later time."
    STARVING = "Another call of its task keeps conflicting, and goes first."
    GATE = "It needs its gate to itself, and another call has it."
    ALONE = "It must be the only call in the process, and others are still running."
    SLOT = "No slot is free."


@dataclass(frozen=True)
class Request:
    """What a call needs in order to begin. Its times are those of `time.monotonic`."""

    turn: Turn = field(default_factory=Turn)
    level_now: Callable[[], int | None] | None = None
    """Reads its run's priority, which may be adjusted during a long wait."""
    task: str | None = None
    """The task whose starving calls go first, until `gives_way_until`."""
    gives_way_until: float = 0
    gate: str | None = None
    """A name that only one call of the process may have at a time."""
    alone: bool = False
    not_before: float = 0
    patience: Mapping[Reason, float] = field(default_factory=dict)
    """How many seconds it waits for each reason. For any other, it waits as long as it takes."""
    is_for_claim: bool = False
    """The slot is only for claiming work, so the ticket keeps its place for the call itself."""


class Ticket:
    """One activity's place in the scheduler. Only the scheduler writes it, under its mutex."""

    def __init__(self, mutex: threading.Lock) -> None:
        self.request = Request()
        self.turn = Turn()
        self.place = 0
        self.has_slot = False
        self.admitted = threading.Condition(mutex)

    @property
    def is_alone(self) -> bool:
        return self.has_slot and self.request.alone


class Scheduler:
    def __init__(self, slots: Callable[[], int], most: Callable[[], int]) -> None:
        """`most` adds the slots for high calls, and falls while connections are scarce."""
        self._slots, self._most = slots, most
        self._rota = Rota()
        self._mutex = threading.Lock()
        self._places = itertools.count()
        self._waiting: list[Ticket] = []
        self._running: set[Ticket] = set()
        self._high: set[Ticket] = set()
        self._alone: Ticket | None = None
        self._gates: dict[Ticket, str] = {}
        self._starving: dict[Ticket, tuple[str, float]] = {}
        """The task of each call that keeps conflicting, and until when it goes first."""

    def ticket(self) -> Ticket:
        return Ticket(self._mutex)

    def free(self, level: int = NORMAL) -> int:
        """How many further calls of this priority could begin now."""
        free = self._free_slots(level)
        gates = list(self._gates.values())
        return min(free, 0) if WRITER in gates else free

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def wait(self, ticket: Ticket, request: Request, stopping: threading.Event) -> Reason | None:
        """Waits until the ticket has a slot, or else gives the reason for which it gave up.

        A slot that it already has goes first to anybody whose turn is earlier.
        """
        waited: dict[Reason, float] = collections.defaultdict(float)
        level_read = time.monotonic()
        with self._mutex:
            if not (ticket.has_slot and ticket.request.is_for_claim):
                ticket.place = next(self._places)
            self._take_slot_back(ticket)
            self._gates.pop(ticket, None)
            ticket.request, ticket.turn = request, request.turn
            self._waiting.append(ticket)
            self._admit()
            while not ticket.has_slot:
                reason, began = self._reason(ticket) or Reason.SLOT, time.monotonic()
                if stopping.is_set() or waited[reason] >= request.patience.get(reason, math.inf):
                    self._waiting.remove(ticket)
                    self._admit()
                    return reason
                early = request.not_before - began if reason is Reason.PERMIT else math.inf
                ticket.admitted.wait(min(early, timing.SCHEDULER_TICK))
                waited[reason] += time.monotonic() - began
                if not ticket.has_slot and began - level_read > timing.PRIORITY_CHECK:
                    self._read_level(ticket)
                    level_read = time.monotonic()
                # Some reasons end with time, and there may be more slots again.
                if not ticket.has_slot and self._reason(ticket) is None:
                    self._admit()
        return None

    def _read_level(self, ticket: Ticket) -> None:
        self._mutex.release()
        try:
            level = ticket.request.level_now and ticket.request.level_now()
        except Exception:  # The ticket is in line, and the call itself will meet the same trouble.
            level = None
        finally:
            self._mutex.acquire()
        if level is not None and not ticket.has_slot:
            ticket.turn = ticket.turn._replace(level=level)

    def starve(self, ticket: Ticket, task: str, until: float) -> None:
        """Has the task's other calls wait for this one, which keeps conflicting."""
        with self._mutex:
            self._starving[ticket] = task, until

    def is_starving(self, ticket: Ticket) -> bool:
        return self._starving.get(ticket, ("", 0))[1] > time.monotonic()

    def leave_gate(self, ticket: Ticket) -> None:
        with self._mutex:
            self._gates.pop(ticket, None)
            self._admit()

    def end_call(self, ticket: Ticket) -> None:
        """The ticket no longer starves or has a gate. It keeps its slot."""
        with self._mutex:
            self._starving.pop(ticket, None)
            self._gates.pop(ticket, None)
            self._admit()

    def free_slot(self, ticket: Ticket) -> None:
        with self._mutex:
            self._take_slot_back(ticket)
            self._admit()

    def _take_slot_back(self, ticket: Ticket) -> None:
        ticket.has_slot = False
        self._running.discard(ticket)
        self._high.discard(ticket)
        if self._alone is ticket:
            self._alone = None

    def _free_slots(self, level: int) -> int:
        free = 0 if self._alone else self._most() - len(self._running)
        others = len(self._running) - len(self._high)
        return free if level == HIGH else min(free, self._slots() - others)

    def _admit(self) -> None:
        while self._waiting and (ticket := self._next()):
            self._waiting.remove(ticket)
            if not ticket.request.is_for_claim:
                self._rota.serve(ticket.turn, self._levels_passed_over())
            self._running.add(ticket)
            if ticket.turn.level == HIGH:
                self._high.add(ticket)
            ticket.has_slot = True
            self._alone = ticket if ticket.request.alone else None
            if ticket.request.gate:
                self._gates[ticket] = ticket.request.gate
            ticket.admitted.notify()

    def _next(self) -> Ticket | None:
        """Nobody passes a call that waits for the others to end, so that it can run alone."""
        has_room = self._free_slots(NORMAL) > 0
        some = [each for each in self._waiting if has_room or each.turn.level == HIGH]
        reasons = {each: self._reason(each) for each in some}
        if Reason.ALONE in reasons.values():
            return None
        ready = [each for each in some if reasons[each] is None]
        if len(ready) < 2:
            return next(iter(ready), None)
        order = functools.cache(self._rota.order(each.turn for each in self._running))
        return min(ready, key=lambda each: (not each.request.alone, order(each.turn), each.place))

    def _levels_passed_over(self) -> set[int] | None:
        if self._free_slots(NORMAL) <= 0:  # The slot is one that only high calls may use.
            return None
        now, claiming = time.monotonic(), (e for e in self._running if e.request.is_for_claim)
        return {e.turn.level for e in (*self._waiting, *claiming) if e.request.not_before <= now}

    def _reason(self, ticket: Ticket) -> Reason | None:
        request, now = ticket.request, time.monotonic()
        if now < request.not_before:
            return Reason.PERMIT
        if self._starving and now < request.gives_way_until and not self.is_starving(ticket):
            starving = {  # One that waits for a slot must not keep a higher call from another.
                task
                for other, (task, until) in self._starving.items()
                if until > now and (other.has_slot or other.turn.level >= ticket.turn.level)
            }
            if request.task in starving:
                return Reason.STARVING
        if request.gate in self._gates.values():
            return Reason.GATE
        if request.alone and self._running:
            return Reason.ALONE
        return Reason.SLOT if self._free_slots(ticket.turn.level) <= 0 else None
