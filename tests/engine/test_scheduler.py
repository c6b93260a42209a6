"""Who goes next in a process. No server is needed, since the scheduler only orders threads."""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from corral.engine.contention import Contention
from corral.engine.scheduler import Reason, Request, Scheduler
from corral.model import timing
from corral.model.turns import HIGH, LOW, NORMAL, Turn
from tests.support import until

AT_ONCE = dict.fromkeys(Reason, 0)


class Process:
    def __init__(self, threads):
        self.slots, self.stopping, self._threads = 2, threading.Event(), threads
        self.spare = 2
        self.scheduler = Scheduler(lambda: self.slots, lambda: self.slots + self.spare)

    def ask(self, ticket=None, **needs):
        """Gives the reason for which the request can't be met at once, if there is one."""
        request = Request(patience=AT_ONCE, **needs)
        return self.scheduler.wait(ticket or self.scheduler.ticket(), request, self.stopping)

    def in_turns(self, turns, calls):
        """Which of `turns` makes each call, if they share one slot and always have more work."""
        self.slots = self.spare = 0
        tickets, order = [self.waiting(turn=each) for each in turns], []
        self.slots = 1
        for _ in range(calls):
            ticket = until(lambda: next((each for each in tickets if each.has_slot), None))
            order.append(ticket.turn)
            tickets[tickets.index(ticket)] = self.waiting(turn=ticket.turn)
            self.scheduler.free_slot(ticket)
        return order

    def running(self, **needs):
        ticket = self.scheduler.ticket()
        assert self.ask(ticket, **needs) is None
        return ticket

    def waiting(self, **needs):
        ticket = self.scheduler.ticket()
        self._threads.submit(self.scheduler.wait, ticket, Request(**needs), self.stopping)
        until(lambda: ticket in self.scheduler._waiting)
        return ticket


@pytest.fixture
def process():
    with ThreadPoolExecutor(8) as threads:
        yield (made := Process(threads))
        made.stopping.set()


def test_slots_go_to_those_who_have_waited_longest(process):
    one, other = process.running(), process.running()
    first, second = process.waiting(), process.waiting()
    assert process.ask(one) is Reason.SLOT
    assert (first.has_slot, second.has_slot) == (True, False)
    process.scheduler.free_slot(other)
    assert second.has_slot


def test_a_slot_that_was_taken_for_a_claim_is_kept_for_its_call(process):
    process.running()
    claiming, later = process.running(is_for_claim=True), process.waiting()
    assert (process.ask(claiming), later.has_slot) == (None, False)


def test_nobody_passes_or_joins_a_call_that_must_run_alone(process):
    other, suspect = process.running(), process.waiting(alone=True)
    assert process.ask() is Reason.SLOT
    process.scheduler.free_slot(other)
    assert (suspect.is_alone, process.ask()) == (True, Reason.SLOT)
    process.scheduler.free_slot(suspect)
    assert process.ask() is None


def test_a_call_that_waits_for_its_gate_or_its_permit_holds_up_no_other(process):
    holder, behind = process.running(gate="run"), process.waiting(gate="run")
    early = process.waiting(not_before=time.monotonic() + 3600)
    process.scheduler.free_slot(process.running(gate="another run"))
    process.scheduler.leave_gate(holder)
    assert (behind.has_slot, early.has_slot) == (True, False)


def test_only_its_own_tasks_calls_give_way_to_a_starving_one_and_not_for_ever(process):
    process.slots, starving = 9, process.running()
    process.scheduler.starve(starving, "count", math.inf)
    assert process.ask(task="count", gives_way_until=math.inf) is Reason.STARVING
    assert process.ask(task="count", gives_way_until=time.monotonic()) is None
    assert process.ask(task="mail", gives_way_until=math.inf) is None
    assert process.ask(starving, task="count", gives_way_until=math.inf) is None
    process.scheduler.end_call(starving)
    assert process.ask(task="count", gives_way_until=math.inf) is None


def test_a_slot_is_given_up_while_the_server_has_too_few_connections(process):
    one, _ = process.running(), process.running()
    process.slots = 1
    assert process.ask(one) is Reason.SLOT


def test_tasks_take_turns_and_within_a_task_its_tenants_do(process):
    first, second, mail = Turn(0, "export", "a"), Turn(0, "export", "b"), Turn(0, "mail", "a")
    order = process.in_turns([first, first, first, second, mail], 8)
    assert order == [first, mail, second, mail] * 2


def test_high_calls_go_first_and_each_lower_level_gets_one_turn_in_ten(process):
    order = process.in_turns([Turn(LOW), Turn(NORMAL), Turn(HIGH)], 41)
    assert order[:9] == [Turn(HIGH)] * 9
    assert (order.count(Turn(NORMAL)), order.count(Turn(LOW))) == (4, 4)


def test_a_task_with_quick_calls_keeps_its_share_of_the_slots(process):
    export, mail = Turn(group="export"), Turn(group="mail")
    process.running(turn=export)
    quick, slow = process.running(turn=mail), process.waiting(turn=export)
    assert (process.ask(quick, turn=mail), slow.has_slot) == (None, False)


def test_only_high_calls_get_the_two_further_slots(process):
    process.running(turn=Turn(HIGH))
    process.running(), process.running()
    assert process.ask() is Reason.SLOT
    process.running(turn=Turn(HIGH))
    assert process.ask(turn=Turn(HIGH)) is Reason.SLOT


def test_a_call_that_waits_notices_that_its_priority_has_been_raised(process, monkeypatch):
    monkeypatch.setattr(timing, "PRIORITY_CHECK", 0)
    process.running(), process.running()
    levels = [NORMAL]
    ticket = process.waiting(level_now=lambda: levels[-1])
    levels.append(HIGH)
    until(lambda: ticket.has_slot)


def test_turns_in_the_further_slots_count_against_no_lower_level(process):
    process.slots, holder = 1, process.running()
    low, normal = process.waiting(turn=Turn(LOW)), process.waiting()
    for _ in range(20):
        process.scheduler.free_slot(process.running(turn=Turn(HIGH)))
    process.running(turn=Turn(HIGH)), process.running(turn=Turn(HIGH))
    high = process.waiting(turn=Turn(HIGH))
    process.scheduler.free_slot(holder)
    assert (high.has_slot, normal.has_slot, low.has_slot) == (True, False, False)


def test_a_high_call_does_not_wait_for_a_starving_one_that_has_no_slot(process):
    process.running(), process.running()
    process.scheduler.starve(process.waiting(task="count"), "count", math.inf)
    assert process.ask(task="count", gives_way_until=math.inf, turn=Turn(HIGH)) is None


def test_a_call_goes_on_waiting_if_its_priority_cannot_be_read(process, monkeypatch):
    monkeypatch.setattr(timing, "PRIORITY_CHECK", 0)
    holder, _, reads = process.running(), process.running(), []
    ticket = process.waiting(level_now=lambda: reads.append(None) or 1 // 0)
    until(lambda: len(reads) > 1)
    process.scheduler.free_slot(holder)
    assert ticket.has_slot


def test_a_flood_of_jobs_does_not_push_out_what_is_known_of_a_bulk_run():
    contention = Contention()
    contention.of("bulk").conflicted(1, None)
    for job in range(10_000):
        contention.of(str(job), is_lane=False)
    assert contention.of("bulk").credit < 0
