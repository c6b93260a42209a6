"""A backlog holds up neither other tenants nor urgent work, wherever it waits."""

import threading
from contextvars import ContextVar

import pytest

from corral import App
from corral.engine.scheduler import Scheduler
from corral.model import limits
from corral.runtime import relay
from tests.support import on_both, on_postgres, until

tenant: ContextVar[str] = ContextVar("tenant")
MANY = 4 * relay.BURST


@pytest.fixture
def app():
    return App(tenant=tenant)


class Calls(list):
    """The labels of the calls so far. Once it is closed, each call waits until it is let go."""

    def __init__(self):
        self.is_closed, self._changed, self._leaving = False, threading.Condition(), []

    def handler(self, ctx, key: int, label: str):
        with self._changed:
            self.append(label)
            self._changed.wait_for(lambda: not self.is_closed or label in (*self._leaving, "quick"))
            if label in self._leaving:
                self._leaving.remove(label)

    def let_go(self, label):
        """Ends one call, and returns once another has begun."""
        with self._changed:
            begun = len(self)
            self._leaving.append(label)
            self._changed.notify_all()
        until(lambda: len(self) > begun)

    def open(self):
        with self._changed:
            self.is_closed = False
            self._changed.notify_all()


@pytest.fixture
def calls(kit):
    yield (made := Calls())
    made.open()


@pytest.fixture(params=["actions", "jobs"])
def export(request, app, calls):
    define = app.action if request.param == "actions" else app.queue("files", key="key").task
    return define(name="export")(calls.handler)


def start(task, whose, count, label=None, lines=None, **using):
    many = ({"key": n % (lines or count), "label": label or whose} for n in range(count))
    return task.using(context={"tenant": whose}, **using).start_many(many)


def fill_the_slots(kit, calls, export):
    """Gives the backlog's runs, once those that have no slot are no longer claimed."""
    calls.is_closed, backlog = True, start(export, "acme", MANY)
    kit.work()
    until(lambda: len(calls) == limits.SLOTS == len(kit.app.list_runs(status="calculating")))
    return backlog


def test_the_relay_reaches_a_tenant_before_the_end_of_anothers_backlog(
    kit, calls, export, monkeypatch
):
    monkeypatch.setattr(relay, "_ROWS", 20)
    rounds, deliver = [], relay.Relay._deliver

    def note(self, wakes):
        rounds.extend([{each.tenant for each in wakes}] * bool(wakes))
        deliver(self, wakes)

    monkeypatch.setattr(relay.Relay, "_deliver", note)
    start(export, "acme", 100)
    (late,) = start(export, "zeta", 1)
    kit.finish(late)
    assert rounds[:2] == [{"acme"}, {"acme", "zeta"}]


@on_both
@pytest.mark.parametrize("lines", [None, 40], ids=["a line each", "lasting lines"])
def test_tenants_take_turns_in_an_overflow(app, kit, calls, lines, monkeypatch):
    monkeypatch.setattr(Scheduler, "_free_slots", lambda self, level: 1 - len(self._running))
    export = app.queue("files", key="key").task(name="export")(calls.handler)
    start(export, "acme", 240, lines=lines)
    start(export, "zeta", 10)
    kit.work()
    until(lambda: calls.count("zeta") == 10)
    assert calls[:80].count("zeta") == 10


@on_postgres
def test_a_backlog_of_long_calls_delays_another_tenant_by_about_one(app, kit, calls, export):
    fill_the_slots(kit, calls, export)
    (late,) = start(export, "zeta", 1)
    scheduler, outbox = kit.work().state.scheduler, app.binding.db.tables.outbox

    def has_arrived():
        with app.reading() as (_, connection):
            rows = connection.execute(outbox.select().filter_by(tenant="zeta")).all()
        waiting = [each.turn.tenant for each in scheduler._waiting]
        return "zeta" in waiting or any(row.overflow for row in rows)

    until(has_arrived)
    calls.let_go("acme")
    calls.let_go("acme")
    assert "zeta" in calls, late.info()


@on_postgres
@pytest.mark.parametrize("count", [1, MANY], ids=["its own workflow", "an overflow"])
def test_high_work_begins_while_every_slot_is_taken(kit, calls, export, count):
    fill_the_slots(kit, calls, export)
    (normal,) = start(export, "zeta", 1, "quick")
    for urgent in start(export, "globex", count, "quick", priority="high"):
        kit.finish(urgent)
    assert normal.info().status == "pending"
    normal.adjust(priority="high")
    kit.finish(normal)


@on_postgres
def test_a_run_in_a_backlog_goes_first_once_it_is_raised(app, kit, calls, export):
    backlog = fill_the_slots(kit, calls, export)
    backlog[-1].adjust(priority="high")
    until(lambda: backlog[-1].info().status == "calculating" and len(calls) > limits.SLOTS)


@on_postgres
def test_a_high_job_neither_passes_its_line_nor_lends_it_a_slot(app, kit, calls):
    export = app.queue("files", key="key").task(name="export")(calls.handler)
    fill_the_slots(kit, calls, export)
    (first,) = start(export, "zeta", 1, "first", priority="low")
    (second,) = start(export, "zeta", 1, "second", priority="high")
    kit.finish(*start(export, "globex", 1, "quick", priority="high"))
    assert "first" not in calls
    calls.open()
    kit.finish(second)
    assert calls.index("first") < calls.index("second") and first.info().status == "complete"


@on_postgres
@pytest.mark.parametrize("how", ["first", "after a cancel", "after a call"])
def test_a_high_job_at_the_front_of_its_line_passes_the_backlog(app, kit, calls, how):
    export = app.queue("files", key="key").task(name="export")(calls.handler)
    own = export.using(context={"tenant": "acme"})
    if how == "after a call":
        own.start(0, "slow")
    elif how == "after a cancel":
        fill_the_slots(kit, calls, export)
        before = own.start(-1, "slow")
    key = 0 if how == "after a call" else -1
    urgent = own.using(priority="high").start(key, "quick")
    own.start(key, "slow")
    if how != "after a cancel":
        calls.is_closed = True
        start(export, "acme", MANY)
        kit.work()
    else:
        before.cancel()
    if how == "after a call":
        until(lambda: len(calls) == limits.SLOTS == len(app.list_runs(status="calculating")))
        calls.let_go("slow")
    kit.finish(urgent)


@on_postgres
def test_lines_with_low_fronts_do_not_fill_the_high_overflow(app, kit, calls):
    export = app.queue("files", key="key").task(name="export")(calls.handler)
    start(export, "acme", 2 * MANY, "quick", priority="high")
    start(export, "acme", 2 * MANY, priority="low")
    start(export, "acme", 2 * MANY, "quick", priority="high")
    calls.is_closed = True
    kit.work()
    until(lambda: calls.count("acme") == limits.SLOTS and calls.count("quick") == 2 * MANY)
    for urgent in start(export, "zeta", MANY, "quick", priority="high"):
        kit.finish(urgent)
