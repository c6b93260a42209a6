import functools
import time
from contextvars import ContextVar
from datetime import timedelta

import pytest
from sqlalchemy import select

from corral import App, InvalidInput, Retry, RunInfo, WrongState
from corral.model import timing
from corral.store import adoption, debouncing, runs
from corral.store.sets import SetSteering
from corral.tasks import tenants
from tests.shop import Base, Entry, texts
from tests.support import Gate, on_both, on_postgres, time_out, until


@pytest.fixture
def calls():
    return []


@pytest.fixture
def search(app):
    return app.queue("search", key="key")


def indexing(queue, calls, broken=(), **options):
    @queue.task(**{"debounce": 60, **options})
    def index(ctx, key, text: str = "") -> str:
        calls.append(text)
        assert text not in broken
        ctx.session.add(Entry(text=text))
        return text.upper()

    return index


def statuses(jobs):
    return [job.info().status for job in jobs]


@on_both
def test_each_start_puts_the_call_off_and_one_call_serves_all(skipping, search, calls):
    index = indexing(search, calls)
    jobs, other = [index.start(1, "a")], index.start(2, "other")
    for text in "bc":
        skipping.advance(40)
        jobs.append(index.start(1, text))
    assert (calls, other.result()) == (["other"], "OTHER")
    skipping.advance(40)
    assert jobs[0].info().waiting_for == "its debounce, until 60 s pass with no new start"
    skipping.advance(21)
    assert calls == texts(skipping) == ["other", "c"]
    assert [job.result(0) for job in jobs] == ["C"] * 3
    assert len({job.info().finished_at for job in jobs}) == 1
    assert [job.info().workload.calls for job in jobs] == [0, 0, 1]


@pytest.mark.parametrize(("options", "longest"), [({}, 600), ({"debounce_at_most": 150}, 150)])
@pytest.mark.parametrize("newest_first", [False, True])
def test_a_steady_stream_is_served_after_the_longest_wait(
    app, skipping, calls, options, longest, newest_first
):
    index = indexing(app.queue("search", key="key", newest_first=newest_first), calls, **options)
    first, number = index.start(1, "0"), 0
    while not calls:
        skipping.advance(45)
        number += 1
        last = index.start(1, str(number))
    info = first.info()
    assert longest <= (info.started_at - info.created_at).total_seconds() < longest + 30
    assert calls == [str(number - 1)]
    assert last.info().status == "pending"


@on_postgres
def test_a_start_during_the_call_waits_for_another(kit, search):
    gate = Gate()

    @search.task(debounce=0.01)
    def index(ctx, key, text: str) -> str:
        gate.hold()
        return text

    early = [index.start(1, text) for text in "ab"]
    kit.work()
    gate.await_arrival()
    assert early[0].info().waiting_for.startswith(f"the run {early[1].id}")
    with pytest.raises(WrongState):
        early[0].reschedule(kit.app.now())
    late = index.start(1, "c")
    gate.open()
    assert [job.result(60) for job in (*early, late)] == ["b", "b", "c"]


@pytest.mark.parametrize("database_only", [False, True])
@on_both
def test_the_call_takes_the_place_of_the_newest_start(kit, search, calls, database_only):
    index = indexing(search, calls, debounce=0.01, database_only=database_only)

    @search.task(database_only=database_only)
    def remove(ctx, key, text: str):
        ctx.session.add(Entry(text=text))

    jobs = remove.start_many({"key": 1, "text": "before"} for _ in range(5))
    jobs += [index.start(1, "a"), remove.start(1, "between"), index.start(1, "b")]
    jobs += [remove.start(1, "after")]
    kit.finish(jobs[-1])
    assert texts(kit) == [*["before"] * 5, "between", "b", "after"]
    assert set(statuses(jobs)) == {"complete"}


def test_a_start_for_later_is_not_served_early(skipping, search, calls):
    index = indexing(search, calls)
    now, later = index.start(1, "now"), index.using(after=3600).start(1, "later")
    skipping.advance(3650)
    assert statuses([now, later]) == ["complete", "pending"]
    skipping.advance(11)
    assert calls == ["now", "later"]


@pytest.mark.long
@pytest.mark.parametrize("on_failure", ["continue", "hold"])
@pytest.mark.parametrize("how", ["oldest", "newest", "all"])
@on_both
def test_they_fail_together_and_any_retry_has_the_newest_arguments(
    app, kit, calls, on_failure, how
):
    broken, reports = ["c"], []

    def report(ctx, info: RunInfo):
        reports.append((info.id, info.status))

    queue = app.queue("search", key="key", on_failure=on_failure)
    index = indexing(queue, calls, broken, debounce=0.01, on_finish=report)
    jobs = [index.start(1, text) for text in "abc"]
    assert len({kit.finish(job, expect="failed").error for job in jobs}) == 1
    broken.clear()
    if how == "all":
        with app.writing(None) as (db, connection):
            steering = SetSteering(db, connection, app.now())
            assert len(steering.retry_all([job.id for job in jobs], lambda _: ({}, None), 9)) == 3
    else:
        jobs[0 if how == "oldest" else -1].retry()
    assert [job.result(60) for job in jobs] == ["C"] * 3
    assert calls == ["c", "c"]
    assert sorted(reports) == sorted((j.id, end) for j in jobs for end in ("failed", "complete"))


@on_postgres
def test_a_cancel_ends_one_start_or_else_the_call_with_all_that_it_serves(kit, search):
    gate = Gate()

    @search.task(debounce=0.01)
    def index(ctx, key, text: str):
        seen.append(text)
        gate.hold()

    seen, jobs = [], [index.start(1, text) for text in "abcd"]
    jobs[3].cancel()
    kit.work()
    gate.await_arrival()
    jobs[0].cancel()
    assert statuses(jobs) == ["cancelled", "pending", "calculating", "cancelled"]
    jobs[2].cancel()
    assert set(statuses(jobs)) == {"cancelled"}
    gate.open()
    jobs[1].retry()
    kit.finish(jobs[1])
    assert statuses(jobs) == ["cancelled", "complete", "complete", "cancelled"]
    assert seen == ["c", "c"]


@pytest.mark.parametrize("end", ["cancelled", "expired", "pending"])
@on_both
def test_the_others_are_served_if_the_newest_drops_out_before_its_call(
    app, skipping, search, calls, end
):
    index = indexing(search, calls)

    @search.task
    def between(ctx, key):
        if ctx.attempt == 1:
            raise Retry(after=3600)

    jobs = [index.start(1, "a"), index.using(after=1).start(1, "b")]
    skipping.advance(2)
    between.start(1)
    newest = index.using(expires=60 if end == "expired" else None).start(1, "c")
    skipping.advance(100)
    assert jobs[0].info().waiting_for.startswith(f"the run {newest.id}")
    if end == "cancelled":
        newest.cancel()
    elif end == "pending":
        newest.reschedule(app.now() + timedelta(days=1))
    skipping.advance(3700)
    assert (statuses([*jobs, newest]), calls) == (["complete", "complete", end], ["b"])


def test_a_paused_job_is_not_served(kit, search, calls):
    index = indexing(search, calls, debounce=0.01)
    jobs = [index.start(1, text) for text in "abc"]
    jobs[2].pause()
    kit.finish(jobs[0])
    assert (statuses(jobs), calls) == (["complete", "complete", "paused"], ["b"])


@on_both
def test_where_the_newest_goes_first_no_older_arguments_follow(app, kit, calls):
    index = indexing(app.queue("search", key="key", newest_first=True), calls, debounce=0.01)
    jobs = [index.start(1, text) for text in "ab"]
    with app.writing(None) as (db, connection):  # A start comes between the merge and the claim.
        debouncing.merge(db, connection, runs.get(db, connection, jobs[1].id), app.now())
    jobs.append(index.start(1, "c"))
    kit.finish(jobs[0])
    assert ([job.result(0) for job in jobs], calls) == (["C"] * 3, ["c"])


@on_postgres
def test_a_flows_cancel_takes_back_its_own_starts_and_no_others(app, kit, search):
    gate = Gate()

    @search.task(debounce=0.01)
    def index(ctx, key):
        gate.hold()

    @app.flow
    async def child(flow):
        await flow.result(flow.start(index, 1))

    @app.flow
    async def parent(flow):
        flow.start(index, 1)
        await flow.result(flow.start(child))

    search.pause(1)
    others, run = index.start(1), parent.start()
    kit.work()
    until(lambda: len(app.list_runs(task="index")) == 3)
    search.resume(1)
    gate.await_arrival()
    run.cancel()
    gate.open()
    kit.finish(others)
    assert {each.status for each in app.list_runs() if each.id != others.id} == {"cancelled"}


@on_postgres
def test_a_new_priority_for_a_served_job_repeats_no_call(kit, search, calls):
    gate = Gate()

    @search.task(debounce=0.01)
    def index(ctx, key):
        calls.append(ctx.session.scalar(select(1)))
        gate.hold()

    older, newer = index.start(1), index.start(1)
    kit.work()
    gate.await_arrival()
    older.adjust(priority="high")
    gate.open()
    kit.finish(newer)
    assert calls == [1]


def test_ending_the_served_jobs_is_no_part_of_the_timeout(app, kit, search, calls, monkeypatch):
    pass_on = debouncing.pass_on_outcome

    def slowly(*given):
        time_out(app)
        time.sleep(3 * timing.WATCHDOG_TICK)
        return pass_on(*given)

    monkeypatch.setattr(debouncing, "pass_on_outcome", slowly)
    index = indexing(search, calls, debounce=0.01)
    kit.finish(index.start_many([{"key": 1}] * 2)[0])


@pytest.mark.parametrize("order", ["xy-", "x-y"])
def test_tenants_stay_apart_in_a_line_from_before_the_app_had_them(corral, database, order):
    org = ContextVar("org")

    def index(ctx, key) -> str:
        return org.get("-")

    old, new = App(carry=[org]), App(tenant=org)
    task, _ = (each.queue("search", key="key").task(debounce=0.01)(index) for each in (old, new))
    _, kit = (corral(each, Base.metadata, database=database) for each in (old, new))
    jobs = [task.using(context={"org": o} if o != "-" else {}).start(1) for o in order]
    adoption.adopt_some(new.binding.db, functools.partial(tenants.of_earlier, new.registry))
    kit.work()
    assert [job.result(60) for job in jobs] == list(order)


def test_the_call_has_the_highest_priority_of_its_starts(kit, search, calls):
    index = indexing(search, calls, debounce=0.01)
    index.using(priority="high").start(1)
    assert kit.finish(index.using(priority="low").start(1)).priority == "high"


def test_a_flow_that_waits_for_a_served_job_is_woken(app, skipping, search, calls):
    index = indexing(search, calls)

    @app.flow
    async def edit(flow) -> str:
        first = flow.start(index, 1, "a")
        flow.start(index, 1, "b")
        return await flow.result(first)

    run = edit.start()
    skipping.finish(run)
    assert (run.result(), calls) == ("B", ["b"])


@pytest.mark.parametrize(("has_tenants", "served"), [(True, ["b", "c"]), (False, ["a", "b", "c"])])
def test_carried_values_keep_starts_apart_as_they_do_dedupe_keys(
    corral, database, calls, has_tenants, served
):
    org, user = ContextVar("org"), ContextVar("user")
    app = App(tenant=org, carry=[user]) if has_tenants else App(carry=[org, user])
    kit = corral(app, Base.metadata, database=database)
    index = indexing(app.queue("search", key="key"), calls, debounce=0.01)
    starts = [("x", "ann", "-"), ("x", "ann", "a"), ("x", "bob", "b"), ("y", "bob", "c")]
    jobs = [index.using(context={"org": o, "user": u}).start(1, text) for o, u, text in starts]
    for job in jobs:
        kit.finish(job)
    assert sorted(calls) == served


@on_both
def test_a_burst_of_lines_makes_one_call_for_each(kit, search, calls):
    index = indexing(search, calls, debounce=0.2)
    jobs = index.start_many({"key": n % 40, "text": str(n)} for n in range(400))
    for job in jobs[-40:]:
        kit.finish(job)
    assert sorted(map(int, calls)) == list(range(360, 400))
    assert not kit.app.list_runs(status=["pending", "calculating"])


def test_it_expires_only_after_its_longest_wait(skipping, search, calls):
    index = indexing(search, calls, expires=10)
    served, stale = index.start(1, "served"), index.start(2, "stale")
    search.pause(2)
    skipping.advance(timedelta(seconds=590))
    assert statuses([served, stale]) == ["complete", "paused"]
    skipping.advance(21)
    assert stale.info().status == "expired"


def test_it_is_refused_by_name_where_it_makes_no_sense(app, search, calls):
    for decorator in (app.action, app.chain, app.bulk, app.flow, app.statement):
        with pytest.raises(InvalidInput, match="The option debounce does not apply"):
            decorator(debounce=5)
    for options, said in (
        ({"debounce": 0}, "debounce must be above 0"),
        ({"debounce_at_most": 5}, "needs a debounce"),
        ({"debounce": 9, "debounce_at_most": 5}, "needs a debounce"),
    ):
        with pytest.raises(InvalidInput, match=said):
            search.task(**options)
    with pytest.raises(InvalidInput, match="only in the decorator"):
        indexing(search, calls).using(debounce=1)
