"""Jobs, actions and steps that are ready together share a transaction, and each stays its own."""

import itertools
from contextvars import ContextVar
from datetime import timedelta

import pytest
from sqlalchemy import event, select, text
from sqlalchemy.orm import sessionmaker

from corral import App, Next, RunInfo
from corral.engine.sizer import Sizer
from corral.runtime import relay
from tests.bulk.worlds import engine_for
from tests.shop import Account, Base, Entry, balances, numbers, open_accounts, texts
from tests.support import on_both, on_postgres, runs_table

MANY = 10 * relay.BURST


def numbered(count, **more):
    return [{"n": n, **more} for n in range(count)]


@on_both
@pytest.mark.parametrize("is_async", [False, True])
def test_a_lines_transactions_double_and_each_job_has_its_own_record(kit, line, calls, is_async):
    def plain(ctx, n: int) -> str:
        calls.note(ctx, n)
        ctx.session.add(Entry(number=n))
        return f"{n} {ctx.idempotency_key} {ctx.attempt} é'\\"

    async def awaited(ctx, n: int) -> str:
        await ctx.session.execute(select(Entry))
        return plain(ctx, n)

    post = line.task(name="post", database_only=True)(awaited if is_async else plain)
    runs = post.start_many(numbered(20))
    kit.settle()
    assert list(map(len, calls.transactions)) == [1, 2, 4, 8, 5]
    assert numbers(kit) == list(range(20))
    assert [run.result() for run in runs] == [f"{n} {r.id}-1 1 é'\\" for n, r in enumerate(runs)]
    infos = [run.info() for run in runs]
    assert {(each.workload.calls, each.workload.transactions) for each in infos} == {(1, 1)}
    times = [time for each in infos for time in (each.started_at, each.finished_at)]
    assert times == sorted(times)


@on_both
def test_a_burst_of_lone_actions_shares_and_each_gets_its_on_finish(app, kit, calls):
    def report(ctx, info: RunInfo):
        ctx.session.add(Entry(text=info.status, number=info.args["n"]))

    @app.action(database_only=True, on_finish=app.action(database_only=True)(report))
    def add(ctx, n: int):
        calls.note(ctx, n)
        ctx.session.get_one(Account, n + 1).balance += 1

    open_accounts(kit, MANY)
    add.start_many(numbered(MANY))
    kit.settle()
    assert balances(kit) == [1] * MANY
    assert (sorted(numbers(kit)), set(texts(kit))) == (list(range(MANY)), {"complete"})
    assert max(map(len, calls.transactions)) > 2


@on_both
def test_many_lines_share_and_each_keeps_its_order(app, kit, calls):
    @app.queue("lines", key="key").task(database_only=True)
    def post(ctx, key: int, n: int) -> int:
        calls.note(ctx, key)
        account = ctx.session.get_one(Account, key)
        account.balance = 10 * account.balance + n

    open_accounts(kit, 40)
    post.start_many({"key": key + 1, "n": n} for n in range(1, 8) for key in range(40))
    kit.settle()
    assert balances(kit) == [1234567] * 40
    assert any(len(set(each)) > 1 for each in calls.transactions)


@on_postgres
def test_shared_transactions_that_write_one_row_lose_no_update(app, kit):
    @app.action(database_only=True)
    def add(ctx, n: int):
        ctx.session.get_one(Account, 1).balance += 1

    open_accounts(kit, 1)
    add.start_many(numbered(MANY))
    kit.settle()
    assert balances(kit) == [MANY]


@on_postgres
def test_a_job_that_keeps_conflicting_goes_alone_while_others_keep_sharing(
    kit, line, calls, monkeypatch
):
    monkeypatch.setattr(Sizer, "failed", lambda sizer, items: None)  # as if others made it grow

    @line.task(database_only=True)
    def post(ctx, n: int):
        calls.note(ctx, n)
        account = ctx.session.get_one(Account, 1)
        if n == 7 and ctx.session.link.shared:
            with kit.session() as other:
                other.get_one(Account, 1).balance += 100
        account.balance += 1

    open_accounts(kit, 1)
    kit.finish(post.start_many(numbered(20))[-1])
    assert (balances(kit), calls.last_with(7)) == ([220], [7])


@on_both
def test_a_chains_steps_share_until_one_is_due_later_and_stop_at_the_cap(app, kit, calls):
    @app.chain(database_only=True, max_iterations=12)
    def count(ctx, n: int) -> Next:
        calls.note(ctx, n)
        ctx.session.add(Entry(number=ctx.iteration))
        return count.using(after=0.2 if n == 4 else 0).next(n + 1)

    info = kit.finish(count.start(0), expect="capped")
    assert calls.transactions == [[0], [1, 2], [3, 4], [5, 6, 7, 8], [9, 10, 11]]
    assert numbers(kit) == list(range(1, 13))
    assert (info.iterations, info.workload.calls, info.workload.transactions) == (12, 12, 5)


@on_both
def test_a_job_that_is_not_database_only_or_has_a_limit_is_alone(app, kit, line, calls):
    def post(ctx, n: int):
        calls.note(ctx, n)
        ctx.session.add(Entry(number=n))

    shared = line.task(name="shared", database_only=True)(post)
    others = {
        9: line.task(name="ordinary")(post),
        12: line.task(name="limited", database_only=True, limit=app.limit("l", rate=999))(post),
        15: line.task(name="strict", database_only=True, isolation="serializable")(post),
    }
    for n in range(20):
        others.get(n, shared).start(n)
    kit.settle()
    assert calls.transactions[3:] == [[7, 8], [9], [10, 11], [12], [13, 14], [15], [16, 17, 18, 19]]
    assert numbers(kit) == list(range(20))


@on_both
def test_a_job_that_was_due_later_has_its_place(app, kit, line, calls):
    post = line.task(name="post", database_only=True)(lambda ctx, n: calls.note(ctx, n))
    post.start_many(numbered(9))
    post.using(after=timedelta(seconds=50)).start(9)
    app.clock.ahead += 100
    post.start(10)
    post.using(after=timedelta(days=1)).start(99)
    post.start(11)
    kit.settle()
    assert calls.transactions[3:] == [[7, 8, 9, 10, 11]]


@on_both
@pytest.mark.parametrize("newest_first", [False, True])
def test_a_job_started_by_a_job_has_its_parent_and_its_place(app, kit, calls, newest_first):
    @app.queue("line", newest_first=newest_first).task(database_only=True)
    def post(ctx, n: int):
        calls.note(ctx, n)
        ctx.session.add(Entry(number=n))
        if n in (9, 10):
            post.start(100 + n)

    runs = post.start_many(numbered(20))
    kit.settle()
    newest = [*range(19, 9, -1), 110, 9, 109, *range(8, -1, -1)]
    assert numbers(kit) == (newest if newest_first else [*range(20), 109, 110])
    assert calls.last_with(9) == ([9] if newest_first else list(range(7, 15)))
    query = f"SELECT parent FROM {runs_table(kit)} WHERE parent IS NOT NULL ORDER BY args"
    assert kit.scalars(query) == [runs[9].id, runs[10].id]


def test_jobs_with_other_carried_values_never_share(database, corral, calls):
    tenant = ContextVar("tenant")
    app = App(carry=[tenant])
    kit = corral(app, Base.metadata, database=database)
    post = app.queue("line").task(name="post", database_only=True)(
        lambda ctx, n: calls.note(ctx, (tenant.get(), n))
    )
    started = [("ab"[n // 5 % 2], n) for n in range(20)]
    for its, n in started:
        post.using(context={"tenant": its}).start(n)
    kit.settle()
    assert list(itertools.chain(*calls.transactions)) == started
    assert [len(each) for each in calls.transactions] == [1, 2, 2, 4, 1, 5, 5]


@on_both
@pytest.mark.parametrize(
    ("reads", "sizes"),
    [
        (lambda work: work.task, [1, 2, 4, 8, 5]),
        (lambda work: dict(work.args), [1] * 20),
        (lambda work: work.run_id, [1] * 20),
    ],
    ids=["task", "arguments", "run"],
)
def test_jobs_share_where_around_functions_see_no_difference(app, kit, line, calls, reads, sizes):
    @app.around
    def tag(work):
        work.session.info["tag"] = str(reads(work))
        yield

    @line.task(database_only=True)
    def post(ctx, n: int, org: int) -> bool:
        calls.note(ctx, n)
        own = type("Work", (), {"task": "post", "run_id": ctx.run_id, "args": {"n": n, "org": org}})
        return ctx.session.info["tag"] == str(reads(own))

    runs = post.start_many({"n": n, "org": n // 5} for n in range(20))
    kit.settle()
    assert all(run.result() for run in runs)
    assert list(map(len, calls.transactions)) == sizes


@on_both
def test_with_a_commit_listener_each_job_has_a_transaction_and_one_call(database, corral, calls):
    sessions = sessionmaker(engine := engine_for(database))
    event.listen(sessions, "before_commit", lambda session: session.add(Entry(number=-1)))
    kit = corral(app := App(), Base.metadata, database=sessions)

    @app.queue("line").task(database_only=True)
    def post(ctx, n: int):
        calls.note(ctx, n)
        ctx.session.add(Entry(number=n))

    post.start_many(numbered(10))
    kit.settle()
    assert calls.transactions == [[n] for n in range(10)]
    assert numbers(kit) == [each for n in range(10) for each in (n, -1)]
    engine.dispose()


@on_both
@pytest.mark.parametrize("way", ["api", "sql"])
def test_a_job_that_looks_at_the_one_before_sees_it_complete(kit, line, way):
    @line.task(database_only=True)
    def look(ctx, n: int) -> str | None:
        if n == 10 and way == "api":
            return runs[9].info().status
        query = text(f"SELECT status FROM {runs_table(kit)} WHERE id = :id")
        return ctx.session.scalar(query, {"id": runs[9].id}) if n == 10 else None

    runs = look.start_many(numbered(15))
    kit.settle()
    assert runs[10].result() == "complete"


def test_the_kit_calls_such_a_task_directly(kit, line):
    assert kit.call(line.task(name="twice", database_only=True)(lambda ctx, n: 2 * n), 4) == 8
