"""Whatever befalls one job in a shared transaction costs its neighbours only a repeat."""

import contextlib

import pytest
from sqlalchemy import text, update

from corral import Next, Retry
from corral.db.postgres.ending import EndingLink
from corral.model import timing
from tests.engine.shared_jobs.conftest import without
from tests.shop import Account, Entry, balances, numbers, open_accounts
from tests.support import Gate, on_both, on_postgres, runs_table, time_out, until


def fail(ctx, times):
    raise ValueError("no")


@on_both
def test_a_failure_is_the_jobs_own_and_is_seen_once_by_around(app, kit, start, calls):
    seen = []

    @app.around
    def watch(work):
        try:
            yield
        except Exception as error:
            seen.append(error)
            raise

    runs = start(fail)
    kit.settle()
    assert calls.transactions[3:6] == [[7, 8, 9, 10], [7, 8, 9], [10]]
    assert numbers(kit) == without(10)
    assert [run.info().error for run in runs] == [*[None] * 10, "ValueError: no", *[None] * 9]
    assert [run.info().workload.calls for run in runs[6:12]] == [1, 2, 2, 2, 2, 1]
    assert len(seen) == 1


@on_both
def test_a_failure_holds_the_line_until_it_is_retried(app, kit, start):
    runs = start(
        lambda ctx, times: times < 3 and fail(ctx, times), app.queue("held", on_failure="hold")
    )
    kit.finish(runs[10], expect="failed")
    kit.settle()
    assert numbers(kit) == list(range(10))
    runs[10].retry()
    kit.finish(runs[-1])
    assert numbers(kit) == without()


@on_both
def test_the_repeat_uses_up_no_attempt(kit, start):
    attempts = []

    def flaky(ctx, times):
        attempts.append(ctx.attempt)
        if ctx.attempt < 3:
            raise Retry(after=0)

    kit.finish(start(flaky)[-1])
    assert (attempts, numbers(kit)) == ([1, 1, 2, 3], without())


@on_both
def test_a_handlers_rollback_takes_back_only_its_own_work(kit, start):
    def partly(ctx, times):
        ctx.session.commit()
        ctx.session.add(Entry(number=-1))
        ctx.session.flush()
        ctx.session.rollback()

    kit.finish(start(partly)[-1])
    assert numbers(kit) == without()


@on_both
def test_a_slow_job_lets_the_others_commit_and_then_times_out_alone(app, kit, start, calls):
    gate = Gate()
    runs = start(lambda ctx, times: gate.hold())
    kit.work()
    gate.await_arrival()
    time_out(app)
    until(lambda: calls.count(10) == 2)
    assert (numbers(kit), runs[10].info().status) == (list(range(10)), "calculating")
    time_out(app)
    kit.finish(runs[-1])
    gate.open()
    assert numbers(kit) == without(10)
    assert runs[10].info().error.startswith("TimeoutError")


@on_postgres
def test_it_gives_way_to_the_app_while_a_call_hangs(kit, start, monkeypatch):
    gate = Gate()

    def lock_and_hold(ctx, times):
        if times == 1:
            ctx.session.execute(update(Account).values(done=True))
            gate.hold()

    open_accounts(kit, 1)
    runs = start(lock_and_hold)
    kit.work()
    gate.await_arrival()
    monkeypatch.setattr(timing, "BLOCKING_SHARED_JOB", 0.1)
    with kit.session() as session:
        session.execute(text("SET LOCAL lock_timeout = '60s'"))
        session.execute(update(Account).values(balance=5))
    kit.finish(runs[-1])
    gate.open()
    assert (numbers(kit), balances(kit)) == (without(), [5])


@on_postgres
@pytest.mark.parametrize("commits", [False, True])
def test_a_connection_that_is_lost_at_the_commit_doubles_nothing(
    kit, start, calls, monkeypatch, commits
):
    doomed, send_commit = [], EndingLink._send_commit

    def lose(link):
        if link not in doomed:
            return send_commit(link)
        doomed.clear()
        with contextlib.suppress(Exception):
            if commits:
                send_commit(link)
        link.hang_up()
        return link.send("SELECT 1")

    monkeypatch.setattr(EndingLink, "_send_commit", lose)
    kit.finish(start(lambda ctx, times: times == 1 and doomed.append(ctx.session.link))[-1])
    assert (numbers(kit), calls.count(10)) == (without(), 1 if commits else 2)


@on_both
def test_after_a_worker_dies_in_a_shared_transaction_each_job_is_done_once(kit, start, calls):
    kit.interrupt(after=11)
    kit.finish(start(lambda ctx, times: None)[-1])
    assert (numbers(kit), calls.count(9)) == (without(), 2)


@on_both
def test_a_failing_step_keeps_the_steps_before_it(app, kit):
    @app.chain(database_only=True, max_iterations=None)
    def count(ctx, n: int) -> Next:
        ctx.session.add(Entry(number=n))
        assert n < 10
        return count.next(n + 1)

    assert kit.finish(count.start(0), expect="failed").iterations == 10
    assert numbers(kit) == list(range(10))


@on_both
def test_a_job_that_this_worker_cannot_read_blocks_only_those_behind_it(kit, start):
    runs = start(lambda ctx, times: None)
    with kit.session() as session:
        change = text(f"UPDATE {runs_table(kit)} SET args = :args WHERE id = :id")
        session.execute(change, {"args": '{"n": "ten"}', "id": runs[10].id})
    kit.work()
    until(lambda: "arguments" in (runs[10].info().waiting_for or ""))
    assert numbers(kit) == list(range(10))
    runs[10].cancel()
    kit.finish(runs[-1])
    assert numbers(kit) == without(10)
