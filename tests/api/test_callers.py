"""Starting a run, and waiting for one, cost the app little and work from any caller."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import NullPool, create_engine
from sqlalchemy.orm import Session

from corral import App
from tests.drivers import backends, sql
from tests.servers import Postgres
from tests.support import on_both, on_postgres, until


@on_postgres
def test_transactions_that_start_runs_are_open_side_by_side(app, kit, database):
    post = app.queue("ledger").task(name="post")(lambda ctx: None)
    engine, together = create_engine(database, poolclass=NullPool), threading.Barrier(16)

    def client(_):
        with Session(engine) as session, session.begin():
            post.using(session=session).start()
            together.wait(30)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(client, range(16)))
    assert len(app.list_runs()) == 16


@pytest.mark.skipif(not Postgres.available(), reason="PostgreSQL's programs are not installed")
def test_a_start_joins_a_two_phase_transaction(app, corral):
    with Postgres(fsync=False) as server:
        sql(server.url(), "ALTER SYSTEM SET max_prepared_transactions = 2")
        server.stop()
        server.start()
        kit = corral(app, database=server.url())
        nothing = app.action(name="nothing")(lambda ctx: None)
        kit.run(nothing)
        engine = create_engine(server.url(), poolclass=NullPool)
        with Session(engine, twophase=True) as session, session.begin():
            run = nothing.using(session=session).start()
        kit.finish(run)
        kit.close()


@on_postgres
@pytest.mark.parametrize("way", ["threads", "coroutines"])
def test_many_who_wait_for_results_share_a_few_connections(app, kit, database, way):
    later = app.action(name="later")(lambda ctx: None)
    runs = [later.start() for _ in range(15)]
    before = most = backends(database)

    async def gathered():
        return await asyncio.gather(*(run.wait_async(60) for run in runs * 10))

    with ThreadPoolExecutor(150) as pool:
        if way == "threads":
            waits = [pool.submit(run.wait, 60) for run in runs * 10]
        else:
            waits = [pool.submit(asyncio.run, gathered())]
        for run in runs:
            most = max(most, backends(database))
            run.cancel()
        for wait in waits:
            wait.result()
    assert most - before <= 8


@on_both
def test_a_caller_whose_clock_is_ahead_starts_every_kind_now(app, kit, database):
    def define(app):
        async def flow(flow): ...

        return [
            app.flow(flow),
            app.action(name="action")(lambda ctx: None),
            app.chain(name="chain")(lambda ctx: None),
            app.bulk(name="bulk", over=[1])(lambda ctx, item: None),
            app.queue("jobs").task(name="job")(lambda ctx: None),
        ]

    define(app)
    caller = App(database)
    caller.clock.ahead = 3600
    kit.patience = 20
    for task in define(caller):
        kit.finish(app.get_run(task.start().id))


@on_both
def test_an_old_worker_leaves_a_run_with_a_new_parameter_for_a_new_one(corral, database):
    old, new = corral(App(), database=database), corral(App(), database=database)
    old.app.action(name="greet")(lambda ctx, name: "old")
    greet = new.app.action(name="greet")(lambda ctx, name, polite=False: "new")
    old.work()
    runs = [greet.start("Ann", polite=True) for _ in range(6)]
    assert greet.start("Bo").result(30) == "old"
    until(lambda: all("worker" in (run.info().waiting_for or "") for run in runs), 20)
    new.work()
    assert [run.result(60) for run in runs] == ["new"] * 6
