"""A cancel, a pause or a retry reaches any job of a shared transaction."""

import threading

import pytest
from sqlalchemy import update

from corral import Next
from corral.runtime import relay
from tests.engine.shared_jobs.conftest import JOBS, without
from tests.shop import Account, Entry, balances, numbers, open_accounts
from tests.support import Gate, on_both, on_postgres, until


@on_postgres
@pytest.mark.parametrize("cancelled", [7, 8, 10, 12])
def test_a_cancel_of_any_job_frees_the_locks_and_only_that_job_is_left_out(kit, start, cancelled):
    gate = Gate()

    def lock_and_hold(ctx, times):
        if times == 1:
            ctx.session.execute(update(Account).values(balance=1))
            gate.hold()

    open_accounts(kit, 1)
    runs = start(lock_and_hold)
    kit.work()
    gate.await_arrival()
    runs[cancelled].cancel()
    assert kit.scalars("SELECT balance FROM account FOR UPDATE NOWAIT") == [0]
    gate.open()
    kit.finish(runs[-1])
    assert (numbers(kit), balances(kit)) == (without(cancelled), [0])


@on_postgres
def test_a_cancel_finds_a_lone_action_that_is_not_the_first_in_its_transaction(app, kit, calls):
    gate, once, held = Gate(), threading.Lock(), []

    @app.action(database_only=True)
    def add(ctx, n: int):
        calls.note(ctx, n)
        ctx.session.execute(update(Account).filter_by(id=n + 1).values(balance=Account.balance + 1))
        if len(calls.last_with(n)) > 1 and once.acquire(blocking=False):
            held.append(n)
            gate.hold()

    open_accounts(kit, many := 5 * relay.BURST)
    runs = add.start_many({"n": n} for n in range(many))
    kit.work()
    gate.await_arrival()
    runs[held[0]].cancel()
    assert kit.scalars(f"SELECT id FROM account WHERE id = {held[0] + 1} FOR UPDATE NOWAIT")
    gate.open()
    kit.settle()
    assert balances(kit) == [int(n != held[0]) for n in range(many)]


@on_both
@pytest.mark.parametrize("cancelled", [9, 12])
def test_a_job_may_cancel_another_of_its_line(kit, start, cancelled):
    runs = start(lambda ctx, times: runs[cancelled].cancel())
    kit.finish(runs[-1])
    assert numbers(kit) == (without() if cancelled == 9 else without(12))


@on_postgres
@pytest.mark.parametrize("paused", ["line", "job"])
def test_no_job_that_begins_after_a_pause_commits(kit, line, start, paused):
    gate = Gate()
    runs = start(lambda ctx, times: gate.hold())
    target = line if paused == "line" else runs[12]
    kit.work()
    gate.await_arrival()
    target.pause()
    gate.open()
    until(lambda: not kit.work().state.activities)
    assert numbers(kit) == list(range(7 if paused == "line" else 12))
    target.resume()
    kit.finish(runs[-1])
    assert numbers(kit) == without()


@on_postgres
def test_a_retried_job_goes_ahead_of_those_that_have_not_begun(kit, line, calls):
    gate = Gate()

    @line.task(database_only=True)
    def post(ctx, n: int):
        if calls.note(ctx, n) == 1:
            assert n > 0
            if n == 10:
                gate.hold()
        ctx.session.add(Entry(number=n))

    runs = post.start_many({"n": n} for n in range(JOBS))
    kit.work()
    gate.await_arrival()
    runs[0].retry()
    gate.open()
    kit.finish(runs[-1])
    assert calls.last_with(10) != [10]
    assert sorted(numbers(kit)) == without()
    assert numbers(kit).index(0) < numbers(kit).index(11)


@on_postgres
def test_no_step_commits_after_a_cancel(app, kit):
    gate = Gate()

    @app.chain(database_only=True, max_iterations=None)
    def count(ctx, n: int) -> Next:
        ctx.session.add(Entry(number=n))
        if n == 10:
            gate.hold()
        return count.next(n + 1)

    run = count.start(0)
    kit.work()
    gate.await_arrival()
    run.cancel()
    gate.open()
    until(lambda: not kit.work().state.activities)
    assert (numbers(kit), run.info().iterations) == (list(range(7)), 7)
