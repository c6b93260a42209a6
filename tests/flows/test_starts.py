import contextlib
import threading
from contextvars import ContextVar
from datetime import timedelta

import pytest
from sqlalchemy import func, select, update

from corral import App, File, Flow, RunFailed, WrongState
from corral.flows import waits
from corral.store import flow_runs, pruning
from tests.shop import Account, Entry, balances, open_accounts, texts
from tests.support import Gate, histories, on_both, on_postgres, until


def runs_of(app, run):
    with app.reading() as (db, connection):
        return flow_runs.listed(db, connection, run.id, app.now(), 2000)


def statuses(app, run):
    return [each.status for each in runs_of(app, run)]


@pytest.fixture
def held(app):
    """A flow that goes on until it is sent a message."""

    @app.flow
    async def held(flow: Flow) -> int:
        return await flow.wait_for("go", int)

    return held


@on_both
def test_a_flow_starts_every_kind_of_task_and_gets_its_result(app, kit, write, tmp_path):
    @app.bulk
    def each(ctx, text: str):
        ctx.session.add(Entry(text=text))

    @app.chain
    def last(ctx) -> set[int]:
        return {1}

    @app.chain
    def first(ctx):
        return last.next()

    @app.queue("mail", key="user").task
    def post(ctx, user: int) -> int:
        return user + 1

    @app.flow
    async def inner(flow: Flow) -> timedelta:
        return timedelta(days=1)

    @app.flow
    async def outer(flow: Flow) -> str:
        listed = flow.start(each.using(over=["a", "b"], in_order=True))
        filed = flow.start(each.using(over=File(tmp_path / "list.csv", delimiter=";")))
        action = flow.start(write.using(at=flow.now()), "w")
        handles = [action, flow.start(first), flow.start(post, user=7), flow.start(inner), filed]
        info = await flow.wait(listed)
        assert info.id == listed.id
        return repr([info.done, *[await flow.result(handle) for handle in handles]])

    (tmp_path / "list.csv").write_text("c,d\n")
    run = outer.start()
    kit.finish(run)
    assert run.result() == repr([2, "W", {1}, 8, timedelta(days=1), None])
    assert sorted(texts(kit)) == ["a", "b", "c,d", "w"]
    tasks = [each.task for each in runs_of(app, run)]
    assert tasks == ["each", "each", "write", "first", "post", "inner"]


@on_both
def test_a_compensation_can_undo_a_statement_that_the_flow_started(app, kit):
    @app.statement
    def bonus(amount: int):
        return update(Account).values(balance=Account.balance + amount)

    @app.action
    def take_back(ctx, run_id: str):
        app.get_run(run_id).undo()

    @app.flow
    async def outer(flow: Flow):
        paid = flow.start(bonus.using(undoable=[Account]), 5)
        await flow.wait(paid)
        flow.compensate(take_back, paid.id)
        await flow.wait_for("go", bool)

    open_accounts(kit, 3)
    run = outer.start()
    kit.settle()
    assert balances(kit) == [5] * 3
    run.cancel()
    kit.finish(run, expect="cancelled")
    kit.settle()
    assert balances(kit) == [0] * 3


@on_postgres
def test_started_runs_work_side_by_side(app, kit):
    together = threading.Barrier(3, timeout=30)

    @app.action
    def meet(ctx) -> int:
        return together.wait()

    @app.flow
    async def three(flow: Flow) -> set[int]:
        handles = [flow.start(meet) for _ in range(3)]
        return {await flow.result(each) for each in handles}

    run = three.start()
    kit.finish(run)
    assert run.result() == {0, 1, 2}


@pytest.mark.long
@on_postgres
def test_a_flow_waits_for_a_thousand_runs_in_a_short_history(app, kit, corral_temporal):
    @app.action
    def count(ctx, number: int) -> int:
        ctx.session.add(Entry(number=number))
        return number

    @app.flow
    async def thousand(flow: Flow) -> list[int]:
        handles = [flow.start(count, number) for number in range(1000)]
        return [await flow.result(each) for each in handles]

    run = thousand.start()
    kit.patience = 110
    kit.finish(run)
    assert run.result() == list(range(1000))
    assert kit.scalars(select(func.count(Entry.id))) == [1000]
    its = [each for each in histories(corral_temporal, app) if run.id in each.workflow_id]
    assert 0 < max(len(each.events) for each in its) < 4000


@on_both
def test_a_waiting_flow_names_the_run_and_only_that_runs_end_wakes_it(app, kit, held, monkeypatch):
    looks, for_run = [], waits.for_run
    monkeypatch.setattr(waits, "for_run", lambda *given: looks.append(1) or for_run(*given))

    @app.flow
    async def outer(flow: Flow) -> int:
        awaited, _ = flow.start(held), flow.start(held)
        return await flow.result(awaited)

    run = outer.start()
    kit.settle()
    awaited, other = (app.get_run(each.id) for each in runs_of(app, run))
    assert run.info().waiting_for == f"the run {awaited.id}: held"
    other.send("go", 1)
    kit.settle()
    awaited.send("go", 2)
    kit.finish(run)
    assert (run.result(), len(looks)) == (2, 2)


@on_postgres
def test_a_run_that_ends_while_the_flow_begins_to_wait_is_not_missed(app, kit, held, monkeypatch):
    gate, begin = Gate(), waits.begin_to_wait
    monkeypatch.setattr(waits, "begin_to_wait", lambda *given: gate.hold() or begin(*given))
    monkeypatch.setattr("corral.store.rebuilds.live_workflows", lambda *given: [])

    @app.flow
    async def outer(flow: Flow) -> int:
        return await flow.result(flow.start(held))

    run = outer.start()
    kit.work()
    gate.await_arrival()
    inner = app.get_run(runs_of(app, run)[0].id)
    inner.send("go", 5)
    kit.finish(inner)
    until(lambda: not kit.scalars("SELECT seq FROM corral_data.outbox"))
    gate.open()
    assert run.result(20) == 5


@on_postgres
@pytest.mark.parametrize("is_under_way", [False, True])
def test_a_dedupe_key_gives_anothers_run_which_is_awaited_and_never_cancelled(
    app, kit, is_under_way
):
    gate, calls = Gate(), []

    @app.action(dedupe_key="once")
    def shared(ctx) -> int:
        calls.append(gate.hold())
        return 7

    @app.flow
    async def outer(flow: Flow) -> int:
        return await flow.result(flow.start(shared))

    first = shared.start()
    if not is_under_way:
        first.pause()
    kit.work()
    if is_under_way:
        gate.await_arrival()
    kept, dropped = outer.start(), outer.start()
    until(lambda: all(first.id in (each.info().waiting_for or "") for each in (kept, dropped)))
    dropped.cancel()
    assert dropped.info().status == "cancelled"
    first.resume()
    gate.open()
    assert (kept.result(30), len(calls)) == (7, 1)


def test_a_started_run_has_the_flows_carried_values(corral):
    tenant = ContextVar("tenant")
    app = App(carry=[tenant])

    @app.action
    def whose(ctx) -> str:
        return tenant.get()

    @app.flow
    async def outer(flow: Flow) -> list[str]:
        handles = flow.start(whose), flow.start(whose.using(context={"tenant": "b"}))
        return [await flow.result(each) for each in handles]

    kit = corral(app)
    run = outer.using(context={"tenant": "a"}).start()
    kit.finish(run)
    assert run.result() == ["a", "b"]


def test_a_wait_times_out_and_the_run_goes_on(app, skipping, write):
    @app.flow
    async def outer(flow: Flow) -> str:
        late = flow.start(write.using(after=timedelta(days=2)), "late")
        with contextlib.suppress(TimeoutError):
            return await flow.result(late, timeout=timedelta(days=1))
        flow.do(write, "timed out")
        return await flow.result(late, timeout=timedelta(days=3))

    run = outer.start()
    skipping.finish(run)
    assert (run.result(), texts(skipping)) == ("LATE", ["timed out", "late"])


@on_both
def test_a_retry_finds_the_same_runs_and_retries_the_one_that_ended_it(
    app, kit, write, broken, held
):
    @app.flow
    async def middle(flow: Flow) -> str:
        return await flow.result(flow.start(write, "fatal"), timeout=60)

    @app.flow
    async def outer(flow: Flow) -> str:
        good, borne = flow.start(write, "good"), flow.start(write, "borne")
        fatal, _ = flow.start(middle), flow.start(held)
        with contextlib.suppress(RunFailed):
            await flow.result(borne)
        return await flow.result(good) + await flow.result(fatal)

    broken.update(["borne", "fatal"])
    run = outer.start()
    assert "fatal is broken" in kit.finish(run, expect="failed").error
    kit.settle()
    ids = [each.id for each in runs_of(app, run)]
    assert statuses(app, run) == ["complete", "failed", "failed", "pending"]
    broken.clear()
    run.retry()
    kit.finish(run)
    assert (run.result(), texts(kit)) == ("GOODFATAL", ["good", "fatal"])
    assert [each.id for each in runs_of(app, run)] == ids
    assert statuses(app, run) == ["complete", "failed", "complete", "pending"]


def test_a_retry_asks_for_the_cap_of_a_started_chain_to_be_raised_first(app, kit):
    @app.chain(max_iterations=1)
    def twice(ctx):
        return twice.next() if ctx.iteration < 2 else "done"

    @app.flow
    async def outer(flow: Flow) -> str:
        return await flow.result(flow.start(twice))

    run = outer.start()
    kit.finish(run, expect="failed")
    with pytest.raises(WrongState, match=r"needs the twice that it started.*max_iterations"):
        run.retry()
    app.get_run(runs_of(app, run)[0].id).retry(max_iterations=2)
    run.retry()
    kit.finish(run)
    assert run.result() == "done"


@on_both
def test_a_cancel_reaches_the_started_runs_and_theirs_and_a_retry_revives_them(app, kit, held):
    @app.flow
    async def leaves(flow: Flow):
        flow.start(held)

    @app.flow
    async def stays(flow: Flow) -> int:
        return await flow.result(flow.start(held))

    @app.flow
    async def outer(flow: Flow) -> int:
        flow.start(leaves)
        return await flow.result(flow.start(stays))

    def tasks(status):
        return sorted(each.task for each in app.list_runs(status=status))

    run = outer.start()
    kit.settle()
    with kit.session() as session:
        run.cancel(session=session)
        session.rollback()
    assert tasks("cancelled") == []
    run.cancel()
    assert tasks("cancelled") == ["held", "held", "outer", "stays"]
    kit.settle()
    run.retry()
    for each in app.list_runs(task="held"):
        app.get_run(each.id).send("go", 3)
    kit.settle()
    assert (run.result(0), len(tasks("complete"))) == (3, 5)


@on_both
def test_the_handler_of_a_started_run_may_cancel_its_flow(app, kit, held):
    @app.action
    def veto(ctx):
        ctx.session.add(Entry(text="veto"))
        app.get_run(app.list_runs(task="outer")[0].id).cancel()

    @app.flow
    async def outer(flow: Flow):
        flow.start(veto)
        await flow.wait(flow.start(held))

    run = outer.start()
    kit.finish(run, expect="cancelled")
    assert (statuses(app, run), texts(kit)) == (["complete", "cancelled"], ["veto"])


@on_both
def test_prune_keeps_what_a_live_flow_may_ask_for(app, kit, write):
    @app.flow
    async def outer(flow: Flow) -> str:
        early = flow.start(write, "early")
        await flow.wait_for("go", int)
        return await flow.result(early)

    def prune():
        later = app.now() + timedelta(seconds=1)
        return pruning.prune(app.binding.db, pruning.Pruning(later, later))

    run = outer.start()
    kit.settle()
    assert (statuses(app, run), prune()) == (["complete"], 0)
    run.send("go", 1)
    kit.finish(run)
    assert (run.result(), prune()) == ("EARLY", 2)
    assert kit.scalars(select(app.binding.db.tables.started)) == []


def test_a_retry_leaves_a_run_whose_failure_the_flow_had_caught(app, kit, write, broken):
    @app.flow
    async def carry_on(flow: Flow):
        with contextlib.suppress(RunFailed):
            await flow.result(flow.start(write, "optional"))
        assert "a bug" not in broken

    broken.update({"optional", "a bug"})
    run = carry_on.start()
    kit.finish(run, expect="failed")
    broken.clear()
    run.retry()
    kit.finish(run)
    assert texts(kit) == []
