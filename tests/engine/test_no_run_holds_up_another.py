"""A run that hangs, conflicts, waits or crashes costs the others nothing."""

import itertools
import signal
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import text

from corral import App
from tests.drivers import backends, sql
from tests.shop import Account, balances, open_accounts
from tests.support import Gate, histories, on_postgres, until, with_temporal


@on_postgres
def test_jobs_that_are_usually_quick_hang_and_another_queue_goes_on(app, kit):
    gate, held = Gate(), set()

    @app.queue("sync", key="key").task
    def sync(ctx, key: int, hangs: bool):
        if hangs:
            held.add(key)
            gate.hold()

    other = app.queue("mail").task(name="other")(lambda ctx: None)
    for key in range(6):
        kit.run(sync, key, hangs=False)
    kit.run(other)
    hung = [sync.start(key, hangs=True) for key in range(6)]
    try:
        until(lambda: len(held) >= 4)
        assert other.start().wait(8).status == "complete"
    finally:
        gate.open()
    for run in hung:
        kit.finish(run)


@on_postgres
def test_a_slow_handler_gets_past_a_row_that_the_app_writes_all_the_time(app, kit, database):
    mails, wrote, writes = [], threading.Event(), itertools.count()

    @app.action
    def remind(ctx):
        account = ctx.session.get_one(Account, 1)
        mails.append(account.id)
        for _ in range(2):  # Long enough for a write of the app's, unless the row is locked.
            wrote.clear()
            wrote.wait(0.5)
        account.balance += 1_000_000

    def write():
        sql(database, "UPDATE account SET balance = balance + 1")
        next(writes)
        wrote.set()
        return run.info().status.final

    open_accounts(kit, 1)
    run = remind.start()
    kit.work()
    until(write)
    kit.finish(run)
    assert len(mails) <= 3
    assert balances(kit) == [1_000_000 + next(writes)]


@pytest.mark.long
@on_postgres
def test_jobs_of_many_keys_all_get_past_a_row_that_they_upsert(app, kit):
    upsert = text("""INSERT INTO account VALUES (1, 1, true)
                     ON CONFLICT (id) DO UPDATE SET balance = account.balance + 1""")

    @app.queue("visits", key="key").task
    def visit(ctx, key: int):
        ctx.session.execute(upsert)
        time.sleep(0.05)

    runs = visit.start_many({"key": key} for key in range(100))
    calls = [kit.finish(run).workload.calls for run in runs]
    assert (balances(kit), max(calls) < 10) == ([100], True)


@on_postgres
def test_a_cancel_that_has_not_committed_holds_up_no_other_run(app, kit):
    gate, held = Gate(), set()

    @app.bulk(over=range(100))
    def hang(ctx, item: int):
        held.add(item)
        gate.hold()

    quick, run = app.action(name="quick")(lambda ctx: None), hang.start()
    kit.work()
    until(lambda: len(held) == 8)
    with kit.session() as session:
        run.cancel(session=session)
        gate.open()
        until(lambda: backends(kit.engine.url, "wait_event_type = 'Lock'"))
        for _ in range(3):
            assert quick.start().wait(30).status == "complete"
    kit.finish(run, expect="cancelled")


@pytest.mark.long
@on_postgres
def test_paced_runs_hold_no_slot_between_their_items(app, kit):
    calls, times = [], []

    @app.bulk(over=range(600), interval=1)
    def paced(ctx, item: int):
        times.append(time.monotonic())
        calls.append(ctx.run_id)

    @app.action
    def quick(ctx) -> int:
        return len(calls)

    def calls_before_an_action():
        before = len(calls)
        return quick.start().result(60) - before

    kit.work().state.db.handlers.size = 1
    runs = [paced.start() for _ in range(20)]
    until(lambda: len(set(calls)) == len(runs))
    # If a run kept the one slot for its interval, any three calls would span a second or more.
    until(lambda: any(c - a < 0.9 for a, c in zip(times[20:], times[22:], strict=False)))
    # A busy Temporal can delay one action, but held slots would delay each of them.
    assert any(calls_before_an_action() < 3 * len(runs) for _ in range(5))
    for run in runs:
        run.cancel()


def test_work_that_is_due_goes_before_starts_for_next_month(app, kit, corral_temporal):
    @app.action
    def remind(ctx) -> datetime:
        return datetime.now(UTC)

    with kit.session() as session:
        for _ in range(400):
            remind.using(session=session, after=timedelta(days=30)).start()
    began, urgent = datetime.now(UTC), remind.start()
    kit.finish(urgent)
    query = f"StartTime > '{began.isoformat()}' AND StartTime < '{urgent.result().isoformat()}'"
    assert with_temporal(corral_temporal, lambda client: client.count_workflows(query)).count < 200


def test_a_run_that_waits_for_a_worker_does_not_poll_temporal(app, kit, database, corral_temporal):
    def events():
        return sum(len(history.events) for history in histories(corral_temporal, app))

    run = App(database).action(name="unknown")(lambda ctx: None).start()
    kit.work()
    until(lambda: "knows the task" in (app.get_run(run.id).info().waiting_for or ""))

    def is_quiet():
        before = events()
        time.sleep(4)  # Only time can show that nothing happens.
        return events() == before

    until(is_quiet, 60)  # The worker's own arrival wakes the run at first.


WORK = """
import multiprocessing, os, pathlib, signal, time
from corral import App

app = App()


@app.action
def squares(ctx) -> list[int]:
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return [os.getpid(), *pool.map(abs, [-1, -2])]


@app.action
def end_newborns(ctx) -> list[int]:
    statuses = []
    for _ in range(20):
        if not (child := os.fork()):
            time.sleep(1)
            os._exit(0)
        os.kill(child, signal.SIGTERM)
        statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    return [os.getpid(), *statuses]


@app.action
def slow(ctx):
    with open("calls", "a") as calls:
        calls.write("x")
    time.sleep(3)


@app.action
def crash(ctx):
    if not (mark := pathlib.Path(ctx.run_id)).exists():
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)
"""


def stand_in(app, name):
    """A task with which the test starts the workers' task of that name."""
    return app.action(name=name)(lambda ctx: None)


def test_a_handlers_child_processes_do_not_stop_the_worker(app, kit, fleet):
    (fleet.folder / "work.py").write_text(WORK)
    squares = stand_in(app, "squares")
    fleet.worker(CORRAL_APP="work.py")
    first, second = (squares.start().result(30) for _ in range(2))
    assert (first, first[1:]) == (second, [1, 2])


def test_a_child_that_is_terminated_as_it_is_forked_ends_and_the_worker_goes_on(app, kit, fleet):
    (fleet.folder / "work.py").write_text(WORK)
    end_newborns = stand_in(app, "end_newborns")
    fleet.worker(CORRAL_APP="work.py")
    first, second = (end_newborns.start().result(60) for _ in range(2))
    assert (first, first[1:]) == (second, [-signal.SIGTERM] * 20)


@pytest.mark.long
@on_postgres
def test_a_crash_is_not_charged_to_the_call_beside_it(app, kit, fleet):
    (fleet.folder / "work.py").write_text(WORK)
    (calls := fleet.folder / "calls").touch()
    run, crash, crashes = stand_in(app, "slow").start(), stand_in(app, "crash"), []
    fleet.worker(CORRAL_APP="work.py")

    def crash_beside_each_call():
        if len(crashes) < len(calls.read_text()):
            crashes.append(crash.start())
        return run.info().status.final

    until(crash_beside_each_call, 120)
    assert (run.info().status, len(crashes) > 1) == ("complete", True)
