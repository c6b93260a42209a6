"""Decides which of a process's calls goes next.

A handler's transaction needs a slot. Each activity has a ticket, with which it asks for one.
`_reason` is the one rule for why a ticket must wait, and `_order` for which goes first.
"""

from __future__ import annotations

import collections
import enum
import itertools
import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from corral.model import timing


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
        self.place = 0
        self.has_slot = False
        self.admitted = threading.Condition(mutex)

    @property
    def is_alone(self) -> bool:
        return self.has_slot and self.request.alone


class Scheduler:
    def __init__(self, slots: Callable[[], int]) -> None:
        """`slots` gives their number, which falls while the server has too few connections."""
        self._slots = slots
        self._mutex = threading.Lock()
        self._places = itertools.count()
        self._waiting: list[Ticket] = []
        self._running: set[Ticket] = set()
        self._alone: Ticket | None = None
        self._gates: dict[Ticket, str] = {}
        self._starving: dict[Ticket, tuple[str, float]] = {}
        """The task of each call that keeps conflicting, and until when it goes first."""

    def ticket(self) -> Ticket:
        return Ticket(self._mutex)

    @property
    def free(self) -> int:
        """How many slots are free."""
        return 0 if self._alone else self._slots() - len(self._running)

    def wait(self, ticket: Ticket, request: Request, stopping: threading.Event) -> Reason | None:
        """Waits until the ticket has a slot, or else gives the reason for which it gave up.

        A slot that it already has goes first to whoever has waited for longer.
        """
        waited: dict[Reason, float] = collections.defaultdict(float)
        with self._mutex:
            if not (ticket.has_slot and ticket.request.is_for_claim):
                ticket.place = next(self._places)
            self._take_slot_back(ticket)
            self._gates.pop(ticket, None)
            ticket.request = request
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
                self._admit()  # Some reasons end with time, and there may be more slots again.
        return None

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
        if self._alone is ticket:
            self._alone = None

    def _admit(self) -> None:
        for ticket in sorted(self._waiting, key=_order) if self.free > 0 else ():
            reason = self._reason(ticket)
            if reason in (Reason.SLOT, Reason.ALONE):  # Nobody passes one who waits for slots.
                return
            if reason is None:
                self._waiting.remove(ticket)
                self._running.add(ticket)
                ticket.has_slot = True
                self._alone = ticket if ticket.request.alone else None
                if ticket.request.gate:
                    self._gates[ticket] = ticket.request.gate
                ticket.admitted.notify()

    def _reason(self, ticket: Ticket) -> Reason | None:
        request, now = ticket.request, time.monotonic()
        if now < request.not_before:
            return Reason.PERMIT
        if self._starving and now < request.gives_way_until and not self.is_starving(ticket):
            starving = {task for task, until in self._starving.values() if until > now}
            if request.task in starving:
                return Reason.STARVING
        if request.gate in self._gates.values():
            return Reason.GATE
        if request.alone and self._running:
            return Reason.ALONE
        return Reason.SLOT if self.free <= 0 else None


def _order(ticket: Ticket) -> tuple[int, ...]:
    """The waiting tickets get slots in this order: first come, first served."""
    return (ticket.place,)
