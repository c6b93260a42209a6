"""Who goes next in a process. No server is needed, since the scheduler only orders threads."""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from corral.engine.contention import Contention
from corral.engine.scheduler import Reason, Request, Scheduler
from tests.support import until

AT_ONCE = dict.fromkeys(Reason, 0)


class Process:
    def __init__(self, threads):
        self.slots, self.stopping, self._threads = 2, threading.Event(), threads
        self.scheduler = Scheduler(lambda: self.slots)

    def ask(self, ticket=None, **needs):
        """Gives the reason for which the request can't be met at once, if there is one."""
        request = Request(patience=AT_ONCE, **needs)
        return self.scheduler.wait(ticket or self.scheduler.ticket(), request, self.stopping)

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
    with ThreadPoolExecutor(4) as threads:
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


def test_a_flood_of_jobs_does_not_push_out_what_is_known_of_a_bulk_run():
    contention = Contention()
    contention.of("bulk").conflicted(1, None)
    for job in range(10_000):
        contention.of(str(job), is_lane=False)
    assert contention.of("bulk").credit < 0
