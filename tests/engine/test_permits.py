import asyncio
import bisect
import contextlib
import socket
import threading
import time
from datetime import timedelta

import pytest
from sqlalchemy import text

from corral import App, AsyncContext, Context, Flow, InvalidInput, Next, Retry
from corral.model.waits import WaitKind
from tests.engine import metered
from tests.shop import Base, Entry, numbers
from tests.support import Gate, on_both, on_postgres, until


def busiest(times, seconds=1.0):
    """The most calls in any stretch of this length."""
    times = sorted(times)
    return max(bisect.bisect_left(times, at + seconds) - n for n, at in enumerate(times))


def waits_for_the_limit(run):
    return (wait := run.info().wait) and wait.kind is WaitKind.LIMIT


@on_both
def test_every_kind_of_call_and_every_retry_counts_against_the_rate(app, kit):
    api, calls = app.limit("api", rate=10), []

    @app.bulk(limit=api, database_only=True)
    def shared(ctx: Context, item: int) -> None:
        calls.append(time.monotonic())

    @app.action(limit=api)
    async def flaky(ctx: AsyncContext) -> None:
        calls.append(time.monotonic())
        await asyncio.sleep(0)
        if ctx.attempt < 5:
            raise Retry(after=0)

    @app.chain(limit=api)
    def step(ctx: Context) -> Next | None:
        calls.append(time.monotonic())
        return step.next() if ctx.iteration < 5 else None

    @app.action(limit=api)
    def one(ctx: Context) -> None:
        calls.append(time.monotonic())

    @app.flow
    async def batch(flow: Flow) -> None:
        for _ in range(14):
            flow.do(one)

    for run in [shared.using(over=range(12)).start(), flaky.start(), step.start(), batch.start()]:
        kit.finish(run)
    assert len(calls) >= 36
    # A busy machine delays a call that was admitted. A kind that went uncounted would add five.
    assert busiest(calls) <= 13


@pytest.mark.long
@on_postgres
def test_no_more_calls_than_the_concurrency_are_under_way_over_all_runs(app, kit):
    few, under_way, seen = app.limit("few", concurrency=3), set(), []

    def call(ctx):
        under_way.add(ctx.idempotency_key)
        seen.append(len(under_way))
        until(lambda: max(seen) >= 3)  # On a busy machine, three short calls may never overlap.
        time.sleep(0.03)
        under_way.remove(ctx.idempotency_key)

    @app.bulk(limit=few)
    def send(ctx: Context, item: int) -> None:
        call(ctx)

    @app.queue("posts", key="line").task(limit=few)
    def post(ctx: Context, line: int) -> None:
        call(ctx)

    runs = [send.using(over=range(20)).start() for _ in range(2)]
    for run in runs + post.start_many({"line": n} for n in range(70)):
        kit.finish(run)
    assert (len(seen), max(seen)) == (110, 3)
    until(lambda: [(each.calling, each.waiting) for each in app.list_limits()] == [(0, 0)])


@on_postgres
def test_waiting_shows_and_holds_no_slot_or_transaction(app, kit):
    one, gate = app.limit("one", concurrency=1), Gate()

    @app.action(limit=one)
    def call(ctx: Context, holds: bool = False) -> None:
        if holds:
            gate.hold()

    @app.action
    def free(ctx: Context) -> None:
        pass

    worker = kit.work().state
    first = call.start(holds=True)
    gate.await_arrival()
    waiting = [call.start() for _ in range(20)]
    until(lambda: all(map(waits_for_the_limit, waiting)))
    assert waiting[0].info().waiting_for == "the limit one"
    assert len(worker.db.handlers.in_use) == 1
    kit.run(free)
    gate.open()
    for run in [first, *waiting]:
        kit.finish(run)


@on_both
def test_a_slow_limit_is_shared_fairly_and_keeps_the_order_of_a_line(app, skipping):
    hourly, calls = app.limit("hourly", rate=1, per=timedelta(hours=1)), []

    @app.bulk(limit=hourly, in_order=True)
    def many(ctx: Context, item: int) -> None:
        calls.append(app.now())

    @app.queue("ledger").task(limit=hourly)
    def post(ctx: Context, number: int) -> None:
        calls.append(app.now())
        ctx.session.add(Entry(number=number))

    big = many.using(over=range(10_000)).start()
    skipping.settle()
    jobs = post.start_many({"number": n} for n in range(3))
    skipping.settle()
    assert jobs[0].info().waiting_for == big.info().waiting_for == "the limit hourly"
    skipping.finish(jobs[-1])
    assert numbers(skipping) == [0, 1, 2]
    assert big.info().done <= 5
    assert busiest([each.timestamp() for each in calls], 3590) == 1


def test_runs_that_are_cancelled_while_they_wait_delay_nobody(app, skipping):
    slow = app.limit("slow", rate=1, per=60)

    @app.action(limit=slow)
    def call(ctx: Context) -> None:
        pass

    skipping.run(call)
    cancelled = [call.start() for _ in range(5)]
    skipping.settle()
    last = call.start()
    skipping.settle()
    for run in cancelled:
        run.cancel()
    info = skipping.finish(last)
    assert info.finished_at - info.created_at < timedelta(seconds=90)


@contextlib.contextmanager
def meter():
    """A server on loopback. Gives its port, and the times of the calls that it has seen."""
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        times = []

        def listen():
            while (sent := server.recv(32)) != b"stop":  # This thread may be late to read it.
                times.append(float(sent))

        thread = threading.Thread(target=listen)
        thread.start()
        try:
            yield str(server.getsockname()[1]), times
        finally:
            server.sendto(b"stop", server.getsockname())
            thread.join()


@pytest.mark.long
@on_postgres
def test_two_workers_keep_to_a_shared_rate_and_use_it_through_a_kill(database, corral, fleet):
    corral(metered.app, Base.metadata, database=database)
    with meter() as (port, times):
        settings = {"CORRAL_APP": "tests.engine.metered:app", "METER_PORT": port}
        doomed, _ = fleet.worker(**settings), fleet.worker(**settings)
        runs = [metered.send.using(over=range(1000)).start() for _ in range(3)]
        jobs = metered.post.start_many({"line": n % 3} for n in range(300))
        until(lambda: len(times) >= 50)
        fleet.kill(doomed)
        until(lambda: len(times) >= 180)
        seen = times[10:180]
        assert busiest(times) <= 11
    assert (len(seen) - 1) / (seen[-1] - seen[0]) >= 9
    assert all(run.info().done > 1 for run in runs)
    assert jobs[0].info().status == "complete"


@pytest.mark.long
@on_postgres
def test_a_killed_workers_share_comes_back(database, corral, fleet):
    kit = corral(metered.app, Base.metadata, database=database)
    doomed = fleet.worker(CORRAL_APP="tests.engine.metered:app")
    occupier = metered.occupy.start()
    until((fleet.folder / "occupied").exists)
    fleet.kill(doomed)
    occupier.pause()
    follower = metered.follow.start()
    kit.work()
    until(lambda: waits_for_the_limit(follower))
    with kit.session() as session:  # This spares the test the 20 s after which it counts as dead.
        session.execute(text("UPDATE corral_data.workers SET seen_at = seen_at - interval '1 m'"))
    kit.finish(follower)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"rate": 0}, "rate must be a number above 0"),
        ({"rate": float("nan")}, "rate must be a number above 0"),
        ({"rate": "10"}, "rate must be a number above 0"),
        ({"rate": 1, "per": 0}, "per must be above 0"),
        ({"concurrency": 0}, "concurrency must be a whole number"),
        ({"rate": 1, "per_tenant": "yes"}, "per_tenant must be True or False"),
        ({"rate": 1, "per_tenant": True}, r"limit api has per_tenant=True.*App\(tenant="),
        ({}, "a rate, a concurrency, or both"),
    ],
)
def test_a_bad_limit_is_refused_where_it_is_declared(app, options, said):
    with pytest.raises(InvalidInput, match=said):
        app.limit("api", **options)


def test_a_repeated_name_and_a_limit_that_is_not_the_apps_are_refused(app):
    app.limit("api", rate=1)
    with pytest.raises(InvalidInput, match="already has a limit api"):
        app.limit("api", rate=2)
    for wrong in ("api", 10, App().limit("other", rate=1)):
        with pytest.raises(InvalidInput, match=r"app\.limit"):
            app.action(name="call", limit=wrong)(lambda ctx: None)
