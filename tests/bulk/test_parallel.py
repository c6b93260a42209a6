"""Items side by side: with each other, with the app, and with other runs."""

import itertools
import threading
import time

import pytest
from sqlalchemy import create_engine, select, text, update

from corral.engine.activity import Activity
from tests.drivers import sql
from tests.shop import Account, Entry, balances, numbers, open_accounts
from tests.support import (
    Gate,
    histories,
    on_both,
    on_postgres,
    time_out,
    until,
    wait_while_it_moves,
)


@on_postgres
def test_a_short_list_spreads_over_child_workflows(app, kit, corral_temporal):
    together = threading.Barrier(8, timeout=60)

    @app.bulk(over=range(40))
    def meet(ctx, number: int):
        if number < 8:
            together.wait()

    kit.run(meet)
    until(lambda: sum("/lane-" in h.workflow_id for h in histories(corral_temporal, app)) >= 8)


@on_postgres
def test_concurrency_bounds_the_transactions_at_a_time(app, kit):
    inside, most, together = set(), [], threading.Barrier(3, timeout=60)

    @app.bulk(over=range(60), concurrency=3)
    def stay(ctx, number: int):
        inside.add(number)
        if number < 3:
            together.wait()
        most.append(len(inside))
        ctx.session.execute(text("SELECT pg_sleep(0.02)"))
        inside.remove(number)

    kit.run(stay)
    assert max(most) == 3


@pytest.mark.long
@on_postgres
@pytest.mark.parametrize("database_only", [False, True])
def test_5000_items_that_add_to_one_row_lose_nothing_and_seldom_repeat(app, kit, database_only):
    calls = itertools.count()

    @app.bulk(over=range(5000), database_only=database_only)
    def add(ctx, _: int):
        next(calls)
        ctx.session.get_one(Account, 1).balance += 1

    open_accounts(kit, 1)
    run = add.start()
    kit.work()
    assert wait_while_it_moves(run).status == "complete"
    assert balances(kit) == [5000]
    assert next(calls) < 5050


@on_postgres
def test_an_item_that_always_loses_to_the_app_fails_and_names_isolation(app, kit):
    ids = itertools.count(1)  # Each call meets the app on a new row, so no lock can help.

    @app.bulk(over=[1])
    def add(ctx, _: int):
        account = ctx.session.get_one(Account, next(ids))
        with kit.session() as other:
            other.get_one(Account, account.id).balance += 100
        account.balance += 1

    open_accounts(kit, 21)
    run = add.start()
    assert kit.finish(run, expect="failed").workload.calls == 20
    assert "isolation=" in run.failures()[0].error
    assert balances(kit) == [100] * 20 + [0]


@on_postgres
def test_a_shared_transaction_shrinks_around_a_row_that_the_app_keeps_writing(app, kit):
    unless_locked = select(Account).filter_by(id=900).with_for_update(skip_locked=True)

    @app.bulk(over=select(Account), database_only=True, concurrency=1)
    def add(ctx, account):
        account.balance += 1
        if account.id == 900:
            with kit.session() as other:
                for row in other.scalars(unless_locked):
                    row.done = not row.done

    open_accounts(kit, 1000)
    info = kit.run(add)
    assert (info.done, sum(balances(kit))) == (1000, 1000)
    assert info.workload.calls < 5000


@on_postgres
def test_a_flush_that_waits_for_the_apps_lock_times_out_for_that_row_alone(app, kit, database):
    seen = set()

    def time_out_each_wait():
        waits = "SELECT query_start FROM pg_stat_activity WHERE datname = current_database()"
        if new := set(sql(database, f"{waits} AND wait_event = 'transactionid'")) - seen:
            seen.update(new)
            time_out(app)
        return run.info().status.final

    @app.bulk(over=select(Account), database_only=True, concurrency=1)
    def add(ctx, account):
        account.balance += 1

    open_accounts(kit, 200)
    with kit.session() as session:
        session.get_one(Account, 150, with_for_update=True)
        run = add.start()
        kit.work()
        until(time_out_each_wait)
        kit.finish(run, expect="failed")
    assert ([each.item for each in run.failures()], sum(balances(kit))) == ([150], 199)


@pytest.mark.long
@pytest.mark.parametrize("database_only", [False, True])
def test_on_sqlite_the_app_can_write_start_and_pause_during_a_run(
    app, kit, database, database_only
):
    @app.bulk(over=range(300_000), database_only=database_only)
    def note(ctx, number: int):
        ctx.session.add(Entry(number=number))
        time.sleep(0.0005)

    @app.action
    def nothing(ctx): ...

    open_accounts(kit, 1)
    run = note.start()
    kit.work()
    until(lambda: run.info().done)
    engine = create_engine(database)  # with its default of 5 s for a lock
    for _ in range(5):
        with engine.begin() as connection:
            connection.execute(update(Account).values(balance=Account.balance + 1))
        nothing.start()
    run.pause()
    assert (balances(kit), run.info().status) == ([5], "paused")
    engine.dispose()


@pytest.mark.long
@on_both
def test_small_work_passes_a_long_run(app, kit):
    @app.bulk(concurrency=40)
    def slow(ctx, number: int):
        time.sleep(0.02)

    @app.queue("jobs").task
    def job(ctx): ...

    long = slow.using(over=range(200_000)).start()
    kit.work()
    until(lambda: long.info().done > 50)
    for run in (slow.using(over=range(5)).start(), job.start()):
        kit.finish(run)
    assert long.info().done < 40_000
    long.cancel()


@on_postgres
def test_cancel_frees_locks_and_lets_no_call_commit(app, kit):
    gate, woke = Gate(), []

    @app.bulk(over=select(Account))
    def add(ctx, account):
        account.balance += 1
        ctx.session.flush()
        gate.hold()
        woke.append(account.id)

    open_accounts(kit, 1)
    run = add.start()
    kit.work()
    gate.await_arrival()
    run.cancel()
    assert kit.scalars(select(Account.balance).with_for_update(nowait=True)) == [0]
    gate.open()
    until(lambda: woke and not kit.work().state.activities)
    assert (balances(kit), run.info().status) == ([0], "cancelled")
    run.retry()
    kit.finish(run)
    assert balances(kit) == [1]


@on_postgres
def test_an_item_keeps_its_slot_when_its_activitys_time_runs_out(app, kit, monkeypatch):
    note_claim, claims = Activity.note_claim, []

    def note_too_late(activity, claim):
        if claim.run is not claim.row and not claims:  # the first of a lane
            claims.append(claim)
            activity._ends = 0
        return note_claim(activity, claim)

    @app.bulk(over=range(2), interval=3600)
    def note(ctx, number: int):
        ctx.session.add(Entry(number=number))

    monkeypatch.setattr(Activity, "note_claim", note_too_late)
    note.start()
    kit.work()
    assert until(lambda: numbers(kit), 30) == [0]


@on_postgres
def test_an_interval_spaces_the_starts_of_parallel_items(app, kit):
    due = {}

    @app.bulk(over=range(7), interval=1)
    def note(ctx, number: int):
        due[number] = ctx.scheduled_at.timestamp(), time.time()
        time.sleep(0.2)

    kit.run(note)
    gaps = [due[n + 1][0] - due[n][0] for n in range(6)]
    assert all(began >= slot - 0.01 for slot, began in due.values())
    assert min(gaps) == pytest.approx(1, abs=0.001), gaps  # a late item shifts the rest


@on_both
def test_an_interval_in_order_counts_from_the_end_of_an_item(app, kit):
    spans = []

    @app.bulk(over=range(3), interval=1, in_order=True)
    def note(ctx, number: int):
        began = time.time()
        time.sleep(0.2)
        spans.append((began, time.time()))

    kit.run(note)
    assert all(after[0] - before[1] >= 0.99 for before, after in itertools.pairwise(spans))


def test_a_pause_shifts_the_schedule_with_no_burst(app, kit):
    due = []

    @app.bulk(over=range(5), interval=0.3)
    def note(ctx, number: int):
        due.append(ctx.scheduled_at.timestamp())
        if number == 1:
            app.get_run(ctx.run_id).pause()

    run = note.start()
    kit.settle()
    app.clock.ahead += 100
    run.resume()
    kit.finish(run)
    assert len(due) == 5
    assert all(after - before >= 0.299 for before, after in itertools.pairwise(sorted(due)))


def test_items_an_hour_apart_hold_no_worker_in_between(app, skipping):
    due = []

    @app.bulk(over=range(3), interval=3600, in_order=True)
    def note(ctx, number: int):
        due.append(ctx.scheduled_at)

    skipping.run(note)
    assert [round((each - due[0]).total_seconds() / 3600) for each in due] == [0, 1, 2]


@pytest.mark.long
@on_both
def test_a_long_list_in_small_steps_has_short_histories(app, kit, corral_temporal):
    @app.bulk(over=range(4000))
    def nothing(ctx, number: int): ...

    info = kit.run(nothing)
    assert (info.done, info.workload.transactions) == (4000, 4000)
    assert max(len(each.events) for each in histories(corral_temporal, app)) < 500


@pytest.mark.long
@on_postgres
def test_a_parent_with_a_long_history_drains_its_lanes_and_continues(
    app, kit, corral_temporal, monkeypatch
):
    monkeypatch.setattr("corral.workflows.base._MOST_EVENTS", 20)
    enough = threading.Event()

    @app.bulk(over=select(Account), concurrency=2)
    def add(ctx, account):
        account.balance += 1
        enough.wait(0.1)

    def parents():
        return [h for h in histories(corral_temporal, app) if "/lane-" not in h.workflow_id]

    open_accounts(kit, 2000)
    run = add.start()
    kit.work()
    until(lambda: len(parents()) > 1)
    enough.set()
    assert kit.finish(run).workload.calls == 2000
    assert balances(kit) == [1] * 2000
