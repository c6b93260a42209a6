from datetime import timedelta

import pytest
from sqlalchemy import select, update

from corral import InvalidInput, Next, Retry, RunFailed, RunInfo
from corral.engine import expiry
from corral.engine.metering import Meter
from corral.engine.worker import WorkerState
from tests.shop import Account, balances, open_accounts
from tests.support import Gate, on_both, on_postgres, until


@pytest.fixture
def calls():
    return []


@pytest.fixture
def no_sweep(monkeypatch):
    """Leaves the expiry to whoever is about to begin the run."""
    monkeypatch.setattr(expiry, "sweep", lambda worker: False)


@pytest.fixture
def every_kind(app, calls):
    ended = {}

    @app.action
    def report(ctx, info: RunInfo):
        ended[info.task] = info.status

    options = {"expires": 600, "on_finish": report}

    def note(ctx):
        calls.append(ctx.run_id)

    @app.bulk(over=select(Account), **options)
    def bulk(ctx, account):
        note(ctx)

    @app.statement(**options)
    def statement():
        return update(Account).values(balance=1)

    @app.flow(**options)
    async def flow(flow):
        flow.do(action)

    action = app.action(name="action", **options)(note)
    job = app.queue("jobs").task(name="job", **options)(note)
    shared = app.queue("shared").task(name="shared", database_only=True, **options)(note)
    return [
        action,
        job,
        shared,
        app.chain(name="chain", **options)(note),
        bulk,
        statement,
        flow,
    ], ended


@pytest.mark.parametrize("by", ["the sweep", "the claim"])
@on_both
def test_each_kind_expires_with_no_call_and_can_be_retried(
    app, kit, every_kind, calls, by, request
):
    tasks, ended = every_kind
    open_accounts(kit, 1)
    runs = [task.start() for task in tasks]
    if by == "the sweep":
        for run in runs:
            run.pause()
    else:
        request.getfixturevalue("no_sweep")
    app.clock.ahead += 601
    assert all(kit.finish(run, expect="expired").started_at is None for run in runs)
    assert (calls, balances(kit)) == ([], [0])
    assert ended == {task.name: "expired" for task in tasks}
    with pytest.raises(RunFailed, match="ended expired"):
        runs[0].result()
    for run in runs:
        run.retry()
    for run in runs:
        kit.finish(run)
    assert (len(calls), balances(kit)) == (6, [1])


@pytest.mark.parametrize("database_only", [False, True])
@on_both
def test_the_line_goes_on_past_jobs_that_have_expired(app, kit, calls, no_sweep, database_only):
    @app.queue("mail", on_failure="hold").task(database_only=database_only)
    def send(ctx, number: int):
        calls.append(number)

    jobs = [send.using(expires=60 if n % 5 == 4 else 3600).start(n) for n in range(21)]
    app.clock.ahead += 61
    kit.finish(jobs[-1])
    assert calls == [n for n in range(21) if n % 5 != 4]
    assert {job.info().status for job in jobs[4::5]} == {"expired"}
    app.clock.ahead += 3600
    assert jobs[-1].info().status == "complete"


@on_both
def test_it_counts_from_the_time_at_which_the_run_is_due(app, skipping):
    queue = app.queue("mail", key="key")

    @queue.task(expires=timedelta(minutes=10))
    def send(ctx, key):
        pass

    queue.pause()
    later, moved = send.using(after=3600).start(1), send.start(2)
    moved.reschedule(app.now() + timedelta(hours=2))
    skipping.advance(3600 + 550)
    assert (later.info().status, moved.info().status) == ("paused", "paused")
    skipping.advance(51)
    assert (later.info().status, moved.info().status) == ("expired", "paused")
    skipping.advance(3600)
    assert moved.info().status == "expired"


@on_both
def test_a_run_that_has_begun_is_finished_however_late(app, skipping):
    @app.chain(expires=60)
    def step(ctx, left: int) -> Next | None:
        if ctx.attempt == 1:
            raise Retry(after=600)
        return step.using(after=600).next(left - 1) if left else None

    assert skipping.run(step, 1).iterations == 2
    with pytest.raises(InvalidInput, match="expires belongs to a chain's start"):
        step.using(expires=5).next(0)


@on_both
def test_a_call_whose_worker_died_is_made_again_though_its_time_is_over(app, kit, calls):
    @app.action(expires=300)
    def send(ctx):
        calls.append(ctx.attempt)
        app.clock.ahead += 301

    kit.interrupt(after=1)
    kit.run(send)
    assert calls == [1, 1]


@on_postgres
def test_a_wait_at_a_limit_is_no_beginning(app, kit, calls, no_sweep):
    gate = Gate()

    @app.action(limit=app.limit("partner", concurrency=1))
    def send(ctx, name: str):
        calls.append(name)
        gate.hold()

    first = send.start("first")
    kit.work()
    gate.await_arrival()
    second = send.using(expires=1.5).start("second")  # A call under way has its own clock.
    until(lambda: app.now() > second.info().created_at + timedelta(seconds=1.5))
    gate.open()
    kit.finish(first)
    kit.finish(second, expect="expired")
    assert calls == ["first"]


@on_both
def test_a_run_that_is_sent_back_as_it_begins_can_still_expire(app, kit, calls, monkeypatch):
    before_call, about_to_begin = expiry.before_call, []

    def then_pause(*given):
        before_call(*given)
        run.pause()
        about_to_begin.append(True)

    @app.action(expires=300)
    def send(ctx):
        calls.append(True)

    monkeypatch.setattr(expiry, "before_call", then_pause)
    run = send.start()
    kit.work()
    until(lambda: about_to_begin)
    app.clock.ahead += 301
    kit.finish(run, expect="expired")
    assert not calls


def test_an_on_finish_action_has_its_own_expires(app, kit):
    @app.action(expires=60)
    def report(ctx, info: RunInfo):
        raise AssertionError

    @app.action(on_finish=report)
    def send(ctx):
        pass

    send.start().cancel()
    app.clock.ahead += 61
    kit.finish(app.get_run(app.list_runs(task="report")[0].id), expect="expired")


def test_a_flow_is_told_that_its_run_has_expired(app, skipping):
    queue = app.queue("mail")

    @queue.task(expires=60)
    def send(ctx):
        pass

    @app.flow
    async def notify(flow) -> str:
        return (await flow.wait(flow.start(send))).status

    queue.pause()
    run = notify.start()
    skipping.finish(run)
    assert run.result() == "expired"


@on_both
def test_a_stale_backlog_ends_in_sets(app, kit, monkeypatch):
    monkeypatch.setattr(expiry, "_SET", 50)
    queue = app.queue("mail", key="key")

    @queue.task(expires=60)
    def send(ctx, key):
        raise AssertionError

    queue.pause()
    send.start_many({"key": n % 3} for n in range(170))
    app.clock.ahead += 61
    worker = WorkerState(app.registry, app.binding.db)
    worker.meter = Meter()
    assert [expiry.sweep(worker) for _ in range(4)] == [True, True, True, False]
    assert worker.meter.read()["send"].expired == 170
    assert len(app.list_runs(status="expired", limit=1000)) == 170
