"""A failing item costs only itself."""

import collections
import contextlib

import pytest
from sqlalchemy import select, text
from sqlalchemy.exc import DBAPIError, IntegrityError

from corral import Retry, RunFailed, RunInfo
from tests.shop import Account, Entry, balances, numbers, open_accounts, texts
from tests.support import Gate, on_both, on_postgres, time_out, until

either_way = pytest.mark.parametrize("database_only", [False, True])


@pytest.mark.long
@on_both
@either_way
def test_four_kinds_of_failure_leave_the_other_items_stored(app, kit, database_only):
    calls = collections.Counter()

    @app.bulk(over=select(Account), database_only=database_only)
    def add(ctx, account):
        calls[account.id] += 1
        account.balance += 1
        if account.id == 100:
            raise ValueError("no \0 way")
        if account.id == 300:
            ctx.session.add(Entry(code="taken"))
        if account.id == 500:
            with contextlib.suppress(DBAPIError):
                ctx.session.execute(text("SELECT * FROM nowhere"))
        if account.id == 700:
            ctx.session.commit()
            raise ValueError("after a commit")

    open_accounts(kit, 1000)
    kit.add(Entry(code="taken"))
    run = add.start()
    info = kit.finish(run, expect="failed")
    bad = [100, 300, 500, 700]
    assert balances(kit) == [int(n not in bad) for n in range(1, 1001)]
    assert (info.done, info.failed, info.error) == (996, 4, "4 of 1,000 items failed")
    failures = run.failures()
    assert [each.item for each in failures] == bad
    for each, word in zip(failures, [r"no \x00 way", "unique", "nowhere", "commit"], strict=True):
        assert word in each.error.lower()
    assert 'raise ValueError("after a commit")' in failures[3].traceback
    assert info.workload.calls == calls.total()
    assert database_only or set(calls.values()) == {1}
    with pytest.raises(RunFailed, match="4 of 1,000"):
        run.result()


@pytest.mark.long
@on_both
@pytest.mark.parametrize("how", ["raises", "at flush", "raises after SQL"])
def test_many_failures_in_shared_transactions_cost_few_repeats(app, kit, how):
    @app.bulk(over=select(Account), database_only=True)
    def add(ctx, account):
        account.balance += 1
        if how == "raises after SQL":
            ctx.session.flush()
        if account.id % 33 == 0:
            ctx.session.add(Entry(code="taken"))
            assert how == "at flush"

    open_accounts(kit, 1000)
    kit.add(Entry(code="taken"))
    info = kit.finish(add.start(), expect="failed")
    assert balances(kit) == [int(n % 33 > 0) for n in range(1, 1001)]
    assert info.workload.calls < 8000


@on_postgres
@either_way
def test_an_item_that_fails_at_commit_costs_only_itself(app, kit, database_only):
    @app.bulk(over=select(Account), database_only=database_only)
    def add(ctx, account):
        account.balance += 1
        ctx.session.add(Entry(number=0 if account.id == 150 else account.id))

    open_accounts(kit, 200)
    with kit.session() as session:
        session.execute(text("ALTER TABLE entry ADD UNIQUE (number) DEFERRABLE INITIALLY DEFERRED"))
        session.add(Entry(number=0))
    run = add.start()
    kit.finish(run, expect="failed")
    assert ([each.item for each in run.failures()], sum(balances(kit))) == ([150], 199)


@on_both
@either_way
def test_a_handlers_own_rollback_spares_the_other_items(app, kit, database_only):
    @app.bulk(over=range(200), database_only=database_only, concurrency=1)
    def note(ctx, number: int):
        ctx.session.add(Entry(number=number, code="taken" if number == 150 else None))
        if number == 100:
            ctx.session.rollback()
        if number == 150:
            try:
                ctx.session.commit()
            except IntegrityError:
                ctx.session.rollback()
                ctx.session.add(Entry(number=1500))

    kit.add(Entry(number=-1, code="taken"))
    kit.run(note)
    assert sorted(numbers(kit)) == [n for n in range(-1, 200) if n not in (100, 150)] + [1500]


@on_both
@pytest.mark.parametrize("count", [0, 1, 100])
def test_on_finish_comes_once_after_the_last_item(app, kit, count):
    def report(ctx, info: RunInfo):
        ctx.session.add(Entry(text=f"{info.status} {info.done}"))

    @app.bulk(over=range(count), retries=1, on_finish=report)
    def note(ctx, number: int):
        if (number, ctx.attempt) == (0, 1):
            raise Retry(after=0.2)
        ctx.session.add(Entry(text="item"))

    kit.run(note)
    kit.settle()
    assert texts(kit) == ["item"] * count + [f"complete {count}"]


@pytest.mark.long
@on_both
def test_pause_resume_and_retry_call_no_item_again(app, kit):
    calls, broken = collections.Counter(), {501}

    @app.bulk(over=select(Account).order_by(Account.id), in_order=True)
    def add(ctx, account):
        calls[account.id] += 1
        assert account.id not in broken
        account.balance += 1
        if account.id == 500:
            app.get_run(ctx.run_id).pause()

    open_accounts(kit, 600)
    run = add.start()
    kit.settle()
    assert (run.info().status, run.info().done) == ("paused", 500)
    run.resume()
    assert kit.finish(run, expect="failed").done == 500
    broken.clear()
    run.retry()
    info = kit.finish(run)
    assert (info.done, info.failed, run.failures()) == (600, 0, [])
    assert balances(kit) == [1] * 600
    assert {n: count for n, count in calls.items() if count > 1} == {501: 2}


@on_both
@either_way
def test_retry_does_only_the_failed_items(app, kit, database_only):
    seen, broken = [], {*range(20, 60), 90}

    @app.bulk(over=select(Account), database_only=database_only)
    def add(ctx, account):
        seen.append((account.id, ctx.idempotency_key))
        assert account.id not in broken
        account.balance += 1

    open_accounts(kit, 100)
    run = add.start()
    kit.finish(run, expect="failed")
    first_try, expected = dict(seen), sorted(broken)
    seen.clear()
    broken.clear()
    run.retry()
    kit.finish(run)
    assert sorted(seen) == [(n, first_try[n]) for n in expected]
    assert len(set(first_try.values())) == 100
    assert balances(kit) == [1] * 100


@on_both
@either_way
def test_max_failures_stops_the_run(app, kit, database_only):
    @app.bulk(over=range(5000), max_failures=3, database_only=database_only)
    def fail(ctx, number: int):
        raise ValueError

    info = kit.finish(fail.start(), expect="failed")
    assert 3 < info.failed <= 3 + 8
    assert "past max_failures=3" in info.error


def test_retries_are_counted_for_each_item(app, kit):
    @app.bulk(over=[1, 2, 3], retries=1)
    def note(ctx, succeeds_at: int):
        assert ctx.attempt == succeeds_at
        ctx.session.add(Entry(number=succeeds_at))

    run = note.start()
    info = kit.finish(run, expect="failed")
    assert (numbers(kit), info.workload.calls) == ([1, 2], 5)
    assert [each.item for each in run.failures()] == [3]


@on_both
@either_way
def test_an_item_that_hangs_times_out_alone(app, kit, database_only):
    gate, woke = Gate(), []

    @app.bulk(over=select(Account), database_only=database_only, concurrency=1)
    def add(ctx, account):
        account.balance += 1
        if account.id == 20:
            gate.hold()
            woke.append(True)

    open_accounts(kit, 50)
    run = add.start()
    kit.work()
    gate.await_arrival()
    time_out(app)
    kit.finish(run, expect="failed")
    gate.open()
    until(lambda: woke)
    assert balances(kit) == [int(n != 20) for n in range(1, 51)]
    assert [(each.item, each.error[:12]) for each in run.failures()] == [(20, "TimeoutError")]
