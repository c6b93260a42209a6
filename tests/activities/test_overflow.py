"""A burst that is too fast for a workflow each keeps every promise of the ordinary path."""

import collections
import threading
from datetime import timedelta

import pytest
from sqlalchemy import select

from corral import Next, Retry
from corral.engine.activity import Activity
from corral.engine.jobs import Blocked
from corral.engine.overflow import Overflow
from corral.engine.worker import WorkerState
from corral.model.contract import ActivityInput
from corral.runtime import relay
from corral.store import outbox
from tests.shop import Entry, numbers, texts
from tests.support import Gate, histories, on_both, on_postgres, until

MANY = 3 * relay.BURST


@pytest.fixture
def jobs(app):
    return app.queue("jobs", key="key")


def workflows(server, app):
    """How many there have been of each type."""
    starts = (each.events[0] for each in histories(server, app, overflow=True))
    return collections.Counter(
        each.workflow_execution_started_event_attributes.workflow_type.name for each in starts
    )


def complete(app):
    return len(app.list_runs(status="complete"))


@on_both
def test_a_burst_of_lines_shares_one_workflow_and_keeps_each_order(app, kit, jobs, corral_temporal):
    @jobs.task
    def note(ctx, key: int, number: int):
        ctx.session.add(Entry(text=str(key), number=number))

    note.start_many({"key": key, "number": n} for n in range(3) for key in range(MANY))
    kit.settle()
    by_key = collections.defaultdict(list)
    for key, number in zip(texts(kit), numbers(kit), strict=True):
        by_key[key].append(number)
    assert list(by_key.values()) == [[0, 1, 2]] * MANY
    assert set(until(lambda: workflows(corral_temporal, app))) == {"Overflow"}


def test_at_an_ordinary_rate_each_line_has_its_own_workflow(app, kit, jobs, corral_temporal):
    nothing = jobs.task(name="nothing")(lambda ctx, key: None)
    nothing.start_many({"key": key} for key in range(5))
    kit.settle()
    until(lambda: workflows(corral_temporal, app) == {"QueueLine": 5})


@on_postgres
def test_slow_jobs_delay_none_that_were_claimed_with_them(app, kit, jobs):
    gate = Gate()

    @jobs.task
    def work(ctx, key: int):
        if key < 6:
            gate.hold()

    runs = work.start_many({"key": key} for key in range(MANY))
    kit.work()
    until(lambda: complete(app) == MANY - 6)
    assert {run.info().status for run in runs[:6]} == {"calculating"}
    gate.open()
    kit.settle()
    assert complete(app) == MANY


@pytest.mark.long
@on_postgres
def test_a_burst_that_fills_every_slot_does_not_starve_another(app, kit, jobs):
    enough = threading.Event()

    @app.action
    def slow(ctx):
        enough.wait(0.5)

    quick = jobs.task(name="quick")(lambda ctx, key: None)
    *_, last = slow.start_many({} for _ in range(2000))
    slots = kit.work().state.scheduler
    until(lambda: slots.free() == 0)
    for run in quick.start_many({"key": key} for key in range(MANY)):
        run.result(120)
    assert complete(app) < 1000
    enough.set()
    kit.finish(last)


def test_while_temporal_is_behind_even_one_line_takes_the_overflow(app, kit, jobs, corral_temporal):
    state = kit.work().state
    state.note_arrival(timedelta(seconds=1))
    assert not state.temporal_is_behind
    state.note_arrival(timedelta(seconds=3))
    run = jobs.task(name="nothing")(lambda ctx, key: None).start(1)
    until(lambda: state.note_arrival(timedelta(seconds=3)) or run.info().status == "complete")
    assert set(until(lambda: workflows(corral_temporal, app))) == {"Overflow"}


@on_both
def test_a_job_that_times_out_fails_alone_and_its_line_goes_on(app, kit, jobs):
    gate = Gate()

    @jobs.task
    def work(ctx, key: int, hangs: bool = False):
        ctx.session.add(Entry(number=key))
        if hangs:
            gate.hold()

    hung = work.using(timeout=3).start(0, hangs=True)  # The others may be as slow as the machine.
    work.start_many({"key": key} for key in range(MANY))
    kit.settle()
    gate.open()
    assert hung.info().error.startswith("TimeoutError")
    assert sorted(numbers(kit)) == list(range(MANY))


@on_both
def test_lines_that_must_wait_go_back_to_workflows_of_their_own(app, kit, corral_temporal):
    jobs = app.queue("jobs", key="key", on_failure="hold")

    @jobs.task
    def work(ctx, key: int, number: int):
        if (key, number, ctx.attempt) == (1, 0, 1):
            raise Retry(after=1.5)
        assert (key, number) != (2, 0)
        ctx.session.add(Entry(text=str(key), number=number))

    def done_by(key):
        return kit.scalars(select(Entry.number).filter_by(text=str(key)).order_by(Entry.id))

    jobs.pause(0)
    runs = work.start_many({"key": key, "number": n} for n in range(2) for key in range(MANY))
    kit.work()
    until(lambda: complete(app) == 2 * MANY - 4)
    assert [done_by(key) for key in range(3)] == [[], [0, 1], []]
    until(lambda: workflows(corral_temporal, app)["QueueLine"] >= 2)
    jobs.resume(0)
    runs[2].cancel()
    kit.settle()
    assert [done_by(key) for key in range(3)] == [[0, 1], [0, 1], [1]]


@on_postgres
def test_a_cancel_stops_a_job_in_the_overflow(app, kit, jobs):
    gate = Gate()

    @jobs.task
    def work(ctx, key: int, hangs: bool = False):
        ctx.session.add(Entry(number=key))
        ctx.session.flush()
        if hangs:
            gate.hold()

    hung = work.using(timeout=3).start(0, hangs=True)  # The others may be as slow as the machine.
    work.start_many({"key": key} for key in range(MANY))
    kit.work()
    gate.await_arrival()
    hung.cancel()
    until(lambda: complete(app) == MANY)
    gate.open()
    assert sorted(numbers(kit)) == list(range(MANY))


@pytest.mark.long
@on_both
def test_a_crash_in_a_burst_of_lone_actions_doubles_nothing(app, kit, corral_temporal):
    @app.action
    def note(ctx, number: int):
        ctx.session.add(Entry(number=number))

    kit.interrupt(after=10)
    note.start_many({"number": n} for n in range(MANY))
    kit.settle()
    assert sorted(numbers(kit)) == list(range(MANY))
    assert workflows(corral_temporal, app)["Action"] < MANY / 2


@on_postgres
def test_chains_that_fall_due_together_each_make_their_steps_once(app, kit):
    due = []

    @app.chain
    def step(ctx, chain: int, left: int) -> Next | None:
        ctx.session.add(Entry(text=str(chain), number=left))
        return step.using(at=due[0]).next(chain, left - 1) if left else None

    due.append(app.now() + timedelta(seconds=3))
    step.start_many({"chain": chain, "left": 2} for chain in range(MANY))
    kit.work()
    until(lambda: complete(app) == MANY)
    steps = sorted(zip(map(int, texts(kit)), numbers(kit), strict=True))
    assert steps == [(chain, left) for chain in range(MANY) for left in range(3)]


@pytest.mark.long
@on_postgres
def test_jobs_that_keep_coming_never_overlap_as_lines_change_paths(app, kit, jobs):
    inside, overlaps = collections.defaultdict(threading.Lock), []

    @jobs.task
    def note(ctx, key: int, number: int):
        if not inside[key].acquire(blocking=False):
            overlaps.append(key)
        ctx.session.add(Entry(text=str(key), number=number))
        ctx.session.flush()
        inside[key].release()

    kit.work()
    for number in range(12):  # Small and large bursts come in turn.
        keys = range(MANY if number % 2 else 5)
        last = note.start_many({"key": key, "number": number} for key in keys)[-1]
        until(lambda last=last: last.info().status != "pending")
    kit.settle()
    first = kit.scalars(select(Entry.number).filter_by(text="0").order_by(Entry.id))
    assert (overlaps, first, len(texts(kit))) == ([], list(range(12)), 6 * (MANY + 5))


def test_a_chain_that_stays_busy_moves_to_a_workflow_of_its_own(
    app, kit, corral_temporal, monkeypatch
):
    monkeypatch.setattr("corral.model.timing.OVERFLOW_STAY", 0)
    monkeypatch.setattr("corral.model.timing.ACTIVITY", 0.2)
    enough = threading.Event()

    @app.chain(max_iterations=None)
    def step(ctx, endless: bool) -> Next | None:
        return step.next(endless) if endless and not enough.is_set() else None

    endless, *_ = step.start_many({"endless": n == 0} for n in range(MANY))
    kit.work()
    until(lambda: any(endless.id in each.workflow_id for each in histories(corral_temporal, app)))
    enough.set()
    kit.finish(endless)


@on_both
def test_a_line_that_is_resumed_as_the_overflow_lets_go_of_it_is_not_put_off(app, kit, jobs):
    run, db = jobs.task(name="nothing")(lambda ctx, key: None).start(1), app.binding.db
    activity = Activity(WorkerState(app.registry, db), ActivityInput("jobs/overflow", 0))
    overflow = Overflow(activity)

    def relay_to_overflow():
        wakes = outbox.lease(db, "due", app.now(), 10)
        with db.write() as connection:
            outbox.update(db, connection, wakes, overflow="jobs")

    relay_to_overflow()
    found = activity.note_claim(overflow.take(activity)).run
    jobs.pause(1)
    jobs.resume(1)
    relay_to_overflow()
    overflow.refill()  # Another thread takes the wake, while this one still has the line.
    overflow.give_back(activity, found, Blocked(found))
    assert overflow.take(activity).run.id == run.id
