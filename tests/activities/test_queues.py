import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import NullPool, create_engine
from sqlalchemy.orm import Session

from corral import InvalidInput, Retry, WrongState
from tests.shop import Account, Entry, balances, numbers, open_accounts, texts
from tests.support import Gate, on_both, on_postgres, time_out, until


@pytest.fixture
def jobs(app):
    return app.queue("jobs", key="key")


def noting(queue, broken=(), **options):
    @queue.task(**options)
    def note(ctx, key, text: str = "", number: int = 0):
        assert text not in broken
        ctx.session.add(Entry(text=text, number=number))

    return note


@on_both
def test_a_job_past_the_default_timeout_fails_and_can_never_commit(app, kit, jobs):
    gate, late = Gate(), []

    @jobs.task
    def add(ctx, key: int, amount: int):
        account = ctx.session.get_one(Account, key, with_for_update=True)
        account.balance += amount
        ctx.session.flush()
        if amount == 100:
            gate.hold()
            try:
                ctx.session.rollback()
                ctx.session.add(Entry(text="late"))
                ctx.session.commit()
            finally:
                late.append(True)

    open_accounts(kit, 1)
    first, second = add.start(1, 100), add.start(1, 1)
    kit.work()
    gate.await_arrival()
    app.clock.ahead += 500
    assert (first.info().status, first.info().place) == ("calculating", 1)
    assert (second.info().status, second.info().place) == ("pending", 2)
    app.clock.ahead += 101
    kit.finish(second)
    assert "timeout of 10 minutes" in kit.finish(first, expect="failed").error
    gate.open()
    until(lambda: late)
    assert (balances(kit), texts(kit)) == ([1], [])


@on_both
def test_a_job_stuck_in_sql_times_out(app, kit, jobs):
    @jobs.task(timeout=0.5)
    def stuck(ctx, key: int):
        endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT 1 FROM n"
        ctx.session.connection().exec_driver_sql(f"{endless} WHERE i = 0")

    first, second = stuck.start(1), noting(jobs).start(1)
    kit.finish(second)
    assert first.info().error.startswith("TimeoutError")


@pytest.mark.long
@on_both
@pytest.mark.timeout(1500)
def test_four_producers_send_thousands_of_jobs_to_one_key(app, kit, jobs, database):
    note = noting(jobs)
    # One database is enough to show that they pass the 10,000 signals that Temporal allows.
    each = 500 if kit.engine.name == "sqlite" else 3000
    # SQLite gives its lock to no one fairly, so four eager writers need patience with each other.
    patient = {"timeout": 200} if kit.engine.name == "sqlite" else {}
    engine = create_engine(database, connect_args=patient, poolclass=NullPool)

    def produce(name):
        for first in range(0, each, 50):
            with Session(engine) as session, session.begin():
                for number in range(first, first + 50):
                    note.using(session=session).start("one", name, number)

    kit.work()
    kit.patience = 1200
    with ThreadPoolExecutor(4) as producers:
        list(producers.map(produce, "abcd"))
    kit.run(note, "one", "last")
    done = list(zip(texts(kit), numbers(kit), strict=True))
    for name in "abcd":
        assert [number for text, number in done if text == name] == list(range(each))


@on_both
def test_a_job_stays_the_head_through_its_retries(app, kit, jobs):
    @jobs.task(retries=2)
    def note(ctx, key: int, text: str):
        ctx.session.add(Entry(text=text))
        assert text != "A" or ctx.attempt == 3

    runs = [note.start(1, text) for text in "ABC"]
    kit.finish(runs[-1])
    assert (texts(kit), runs[0].info().workload.calls) == (["A", "B", "C"], 3)


@on_both
def test_a_head_in_backoff_holds_up_only_its_own_line(app, kit, jobs):
    @jobs.task
    def later(ctx, key: int):
        raise Retry("not yet", after=3600)

    note, head = noting(jobs), later.start(1)
    with kit.session() as session:
        behind = [note.using(session=session).start(1, "behind") for _ in range(1000)]
    kit.run(note, 2, "other")
    kit.settle()
    assert (texts(kit), behind[-1].info().place) == (["other"], 1001)
    assert (head.info().waiting_for, head.info().error) == ("its next attempt", "Retry: not yet")


@on_both
def test_a_job_due_later_joins_the_line_when_it_is_due(app, skipping, jobs):
    note = noting(jobs)
    note.using(after=timedelta(days=1)).start(1, "tomorrow")
    skipping.run(note, 1, "now")
    assert texts(skipping) == ["now"]
    jobs.pause(1)
    note.start(1, "before")
    skipping.advance(timedelta(days=2))
    note.start(1, "after")
    jobs.resume(1)
    skipping.settle()
    assert texts(skipping) == ["now", "before", "tomorrow", "after"]


@on_postgres
def test_a_job_that_commits_late_is_not_passed_over(app, kit, jobs):
    note = noting(jobs)
    with kit.session() as slow:
        early = note.using(session=slow).start(1, "started first")
        kit.run(note, 1, "committed first")
    kit.finish(early)
    assert texts(kit) == ["committed first", "started first"]


@on_both
def test_a_line_at_full_speed_heeds_timed_paused_and_retried_jobs(app, kit, jobs):
    @jobs.task
    def note(ctx, key: int, text: str):
        ctx.session.add(Entry(text=text))
        assert ctx.scheduled_at.utcoffset() == timedelta(0)

    timed = note.using(after=600).start(1, "timed")
    runs = {text: note.start(1, text) for text in ("a", "b", "c", "d", "paused", "e")}
    runs["c"].cancel()
    runs["paused"].pause()
    kit.work()
    kit.finish(runs["d"])
    kit.finish(note.start(2, "other line"))
    assert texts(kit) == ["a", "b", "d", "other line"]
    assert runs["paused"].info().started_at is None
    time_out(app)
    last = note.start(1, "last")
    runs["c"].retry()
    runs["paused"].resume()
    kit.finish(last)
    assert texts(kit)[4:] == ["c", "paused", "e", "timed", "last"]
    assert timed.info().started_at >= runs["e"].info().finished_at


@pytest.mark.long
@on_both
def test_no_job_is_stranded_as_its_line_goes_idle(app, kit, jobs):
    ended = [threading.Semaphore(0) for _ in range(4)]

    @jobs.task
    def signal(ctx, key: int):
        ended[key].release()

    def produce(key):
        chance = random.Random(key)
        for _ in range(75):
            signal.start(key)
            assert ended[key].acquire(timeout=60)
            time.sleep(chance.uniform(0, 0.06))  # around the moment that the workflow ends

    kit.work()
    with pytest.MonkeyPatch.context() as patch:  # or the repairs would hide a lost wake
        patch.setattr("corral.store.rebuilds.live_workflows", lambda *_: [])
        with ThreadPoolExecutor(4) as producers:
            list(producers.map(produce, range(4)))
        kit.settle()
    assert len(app.list_runs(status="complete")) == 300


@on_postgres
def test_starts_on_two_keys_in_opposite_order_do_not_deadlock(app, kit, jobs):
    note = noting(jobs)
    with Session(kit.engine) as one, Session(kit.engine) as other:
        for session in (one, other):
            session.connection().exec_driver_sql("SET LOCAL lock_timeout = '2s'")
        for session, key in ((one, "a"), (other, "b"), (one, "b"), (other, "a")):
            note.using(session=session).start(key)
        one.commit()
        other.commit()
    kit.settle()
    assert len(texts(kit)) == 4


@on_postgres
def test_lines_move_side_by_side_and_cancel_frees_a_hung_one(app, kit, jobs):
    gate = Gate()

    @jobs.task
    def hang(ctx, key: int):
        gate.hold()

    note, hung = noting(jobs), hang.start(1)
    behind = note.start(1, "behind")
    kit.run(note, 2, "beside")
    gate.await_arrival()
    hung.cancel()
    kit.finish(behind)
    gate.open()
    assert texts(kit) == ["beside", "behind"]


@on_both
@pytest.mark.parametrize(("mend", "expected"), [("retry", "ABC"), ("cancel", "AC")])
def test_on_failure_hold_keeps_the_line_waiting(app, kit, mend, expected):
    broken = {"B"}
    note = noting(app.queue("jobs", key="key", on_failure="hold"), broken)
    _, failed, last = [note.start(1, text) for text in "ABC"]
    kit.settle()
    assert (texts(kit), failed.id in last.info().waiting_for) == (["A"], True)
    broken.clear()
    getattr(failed, mend)()
    kit.finish(last)
    assert texts(kit) == list(expected)


def test_by_default_the_line_goes_on_past_a_failed_or_cancelled_job(app, kit, jobs):
    note = noting(jobs, broken={"B"})
    runs = [note.start(1, text) for text in "ABCD"]
    runs[2].cancel()
    kit.settle()
    assert [run.info().status for run in runs] == ["complete", "failed", "cancelled", "complete"]
    assert texts(kit) == ["A", "D"]


@on_both
def test_newest_first(app, kit):
    note = noting(app.queue("jobs", newest_first=True))
    runs = [note.start(key, text) for key, text in enumerate("ABC")]
    assert [run.info().place for run in runs] == [3, 2, 1]
    kit.settle()
    assert texts(kit) == ["C", "B", "A"]


@on_both
def test_a_line_or_a_whole_queue_can_be_paused(app, kit, jobs):
    note = noting(jobs)
    jobs.pause(1)
    held = note.start("1", "one")
    kit.run(note, 2, "two")
    with pytest.raises(WrongState, match="paused line"):
        held.resume()
    jobs.pause()
    note.start(3, "three")
    jobs.resume(1)
    kit.settle()
    assert (texts(kit), len(app.list_runs(status="paused"))) == (["two"], 2)
    jobs.resume()
    kit.settle()
    assert sorted(texts(kit)) == ["one", "three", "two"]


@on_both
def test_any_key_works_and_stays_distinct(app, kit, jobs):
    long = "k" * 50_000
    keys = ["a", "A", "a/b", "a_b", "a'; --\"", "ключ", "鍵", "", " ", "a\0", long, f"{long}!", "~"]
    note = noting(jobs)
    for key in keys[::2]:
        jobs.pause(key)
    for key, number in zip(keys, itertools.count()):
        note.start(key, number=number)
    kit.settle()
    assert sorted(numbers(kit)) == list(range(1, len(keys), 2))
    assert [len(app.list_runs(key=key)) for key in keys] == [1] * len(keys)


def test_a_missing_key_is_refused(app, kit, jobs):
    with pytest.raises(InvalidInput, match="no argument key"):
        jobs.task(name="keyless")(lambda ctx, other: None)
    with pytest.raises(InvalidInput, match="key is None"):
        noting(jobs).start(None)
    assert app.list_runs() == []
