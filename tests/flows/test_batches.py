import asyncio
import contextlib

import pytest
from sqlalchemy import func, select, update

from corral import ActionFailed, Flow
from corral.model import limits
from tests.shop import Account, Entry, open_accounts, texts
from tests.support import Gate, on_both, on_postgres, until


@on_both
def test_an_error_rolls_back_to_the_last_commit(app, kit, write, broken):
    seen = []

    @app.action
    def read(ctx):
        seen.append(list(ctx.session.scalars(select(Entry.text).order_by(Entry.id))))

    @app.flow
    async def abc(flow: Flow):
        flow.do(write, "A")
        await flow.commit()
        flow.do(write, "B")
        flow.do(read)
        flow.do(write, "C")
        await flow.commit()

    broken.add("C")
    run = abc.start()
    assert "Action write failed" in kit.finish(run, expect="failed").error
    assert (seen, texts(kit)) == ([["A", "B"]], ["A"])
    assert 'raise ValueError(f"{text} is broken")' in run.failures()[0].traceback
    broken.clear()
    run.retry()
    kit.finish(run)
    assert texts(kit) == ["A", "B", "C"]


@on_postgres
@pytest.mark.parametrize(("calls", "expected"), [(False, 1), (True, 100)])
@pytest.mark.long
def test_each_commit_is_one_transaction(app, kit, calls, expected):
    @app.action
    def stamp(ctx):
        ctx.session.add(Entry(number=ctx.iteration, text=ctx.session.scalar(func.txid_current())))

    @app.flow
    async def hundred(flow: Flow):
        for _ in range(100):
            await flow.call(stamp) if calls else flow.do(stamp)
        await flow.commit()

    info = kit.run(hundred)
    assert len(set(texts(kit))) == info.workload.transactions == expected
    assert kit.scalars(select(Entry.number).order_by(Entry.id)) == list(range(1, 101))


@on_both
def test_an_action_sees_the_writes_before_it(app, kit):
    @app.action
    def mark(ctx, id: int):
        ctx.session.info["kept"] = ctx.session.get_one(Account, 3)
        ctx.session.get_one(Account, id).done = True

    @app.action
    def mark_in_sql(ctx, id: int):
        ctx.session.connection().execute(update(Account).filter_by(id=id).values(done=True))

    @app.action
    def marked(ctx) -> set[int]:
        return {
            each.id
            for each in ctx.session.scalars(select(Account).filter_by(done=True))
            if each.done
        }

    @app.flow
    async def find(flow: Flow) -> set[int]:
        flow.do(mark, 2)
        flow.do(mark_in_sql, 3)
        return await flow.call(marked)

    open_accounts(kit, 3)
    run = find.start()
    kit.finish(run)
    assert run.result() == {2, 3}


@on_both
def test_a_flow_may_catch_a_failed_batch_and_go_on(app, kit, write, broken):
    @app.flow
    async def careful(flow: Flow) -> str:
        try:
            flow.do(write, "lost")
            await flow.call(write, "bad")
        except ActionFailed as error:
            return await flow.call(write, f"{error.action}: {error.error}")
        return "no failure"

    broken.add("bad")
    run = careful.start()
    kit.finish(run)
    assert texts(kit) == [run.result().lower().replace("valueerror", "ValueError")]
    assert run.result() == "WRITE: VALUEERROR: BAD IS BROKEN"


@on_both
@pytest.mark.parametrize("before", [1, 100])
def test_an_actions_own_rollback_spares_the_actions_before_it(app, kit, write, before):
    @app.action
    def regret(ctx):
        ctx.session.add(Entry(text="regretted"))
        ctx.session.flush()
        ctx.session.rollback()

    @app.flow
    async def both(flow: Flow):
        for _ in range(before):
            flow.do(write, "kept")
        flow.do(regret)

    kit.run(both)
    assert texts(kit) == ["kept"] * before


def test_an_actions_retries_repeat_its_batch(app, skipping, write):
    @app.action(retries=1)
    def flaky(ctx):
        assert ctx.attempt == 2

    @app.flow
    async def both(flow: Flow):
        flow.do(write, "once")
        flow.do(flaky)

    assert skipping.run(both).workload.calls == 4
    assert texts(skipping) == ["once"]


@on_both
def test_an_action_starts_other_runs_inside_its_transaction(app, kit, write, broken):
    @app.bulk
    def each(ctx, text: str):
        ctx.session.add(Entry(text=text))

    @app.action
    def launch(ctx, text: str):
        each.using(over=[text]).start()

    @app.flow
    async def launcher(flow: Flow):
        with contextlib.suppress(ActionFailed):
            flow.do(launch, "never")
            await flow.call(write, "bad")
        flow.do(launch, "once")

    broken.add("bad")
    kit.run(launcher)
    kit.settle()
    assert texts(kit) == ["once"]


async def _raises(flow, write, kit):
    raise KeyError("own code")


async def _no_action(flow, write, kit):
    flow.do(print)


async def _wrong_arguments(flow, write, kit):
    flow.do(write, txet="x")


async def _forgets_to_await(flow, write, kit):
    flow.commit()


async def _calls_an_action(flow, write, kit):
    await write("x")


async def _gathers(flow, write, kit):
    await asyncio.gather(flow.call(write, "a"), flow.call(write, "b"))


async def _sleeps_in_asyncio(flow, write, kit):
    await asyncio.sleep(1)


async def _uses_the_database(flow, write, kit):
    kit.scalars("SELECT 1")


async def _starts_a_run(flow, write, kit):
    write.start("x")


async def _batches_too_many(flow, write, kit):
    while True:
        flow.do(write, "x")


async def _batches_too_much(flow, write, kit):
    while True:
        flow.do(write, "x" * 100_000)


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (_raises, "KeyError: 'own code'"),
        (_no_action, "@app.action"),
        (_wrong_arguments, "txet"),
        (_forgets_to_await, "flow.commit(...) was not awaited"),
        (_calls_an_action, "flow.do(write, ...)"),
        (_gathers, "start each task with flow.start"),
        (_sleeps_in_asyncio, "Use flow.sleep"),
        (_uses_the_database, "Do that in an @app.action"),
        (_starts_a_run, "Do that in an @app.action"),
        (_batches_too_many, "over the limit of 2,000 actions"),
        (_batches_too_much, "512 KB"),
    ],
)
def test_a_mistake_in_flow_code_is_named_and_earlier_commits_stay(app, kit, write, mistake, said):
    @app.flow
    async def faulty(flow: Flow):
        await flow.call(write, "kept")
        flow.do(write, "discarded")
        await mistake(flow, write, kit)

    assert said in kit.finish(faulty.start(), expect="failed").error
    assert texts(kit) == ["kept"]


def test_a_long_flow_continues_as_new_and_ends_at_the_limit(app, kit, write, monkeypatch):
    monkeypatch.setattr("corral.workflows.base._MOST_EVENTS", 100)
    monkeypatch.setattr("corral.store.journal._PAGE_ENTRIES", 10)
    monkeypatch.setattr(limits, "JOURNAL_ENTRIES", 40)

    @app.flow
    async def endless(flow: Flow):
        for number in range(1000):
            assert await flow.call(write, str(number)) == str(number)

    assert "limit of 40 commits" in kit.finish(endless.start(), expect="failed").error
    assert texts(kit) == [str(number) for number in range(40)]


@on_postgres
def test_a_failure_that_must_wait_to_be_recorded_repeats_no_action(app, kit):
    gate, calls = Gate(), []

    @app.action
    def fail(ctx):
        calls.append(gate.hold())
        raise ValueError("declined")

    @app.flow
    async def order(flow: Flow):
        await flow.call(fail)

    run, state = order.start(), kit.work().state
    gate.await_arrival()
    with kit.engine.begin() as connection:
        connection.exec_driver_sql("SELECT FROM corral_data.runs FOR UPDATE")
        gate.open()
        until(lambda: state.retrying)
    kit.finish(run, expect="failed")
    assert len(calls) == 1
