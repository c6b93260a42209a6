import contextlib
import gc

import pytest

from corral import ActionFailed, Flow, InvalidInput, RunInfo, WrongState
from corral.model import timing
from corral.store import compensations
from tests.shop import Entry, texts
from tests.support import Gate, on_both, on_postgres, time_out, until, with_temporal, workflow_of


@pytest.fixture
def saga(app, write):
    @app.action
    def report(ctx, info: RunInfo):
        ctx.session.add(Entry(text=f"ended {info.status}"))

    @app.flow(on_finish=report)
    async def saga(flow: Flow):
        for name in "abc":
            flow.compensate(write, f"undo {name}")
            await flow.call(write, name)
        await flow.wait_for("go", bool)
        flow.compensate(write, "undo last")
        flow.do(write, "last")

    return saga


def test_a_flow_that_completes_is_not_compensated(kit, saga):
    run = saga.start()
    run.send("go", True)
    kit.finish(run)
    assert texts(kit) == ["a", "b", "c", "last", "ended complete"]


@on_both
@pytest.mark.parametrize(("bad", "done"), [("c", "ab"), ("last", "abc")])
def test_a_failure_runs_the_committed_compensations_newest_first(kit, saga, broken, bad, done):
    broken.add(bad)
    run = saga.start()
    run.send("go", True)
    assert f"{bad} is broken" in kit.finish(run, expect="failed").error
    assert texts(kit) == [*done, *(f"undo {name}" for name in done[::-1]), "ended failed"]
    assert "raise ValueError" in run.failures()[0].traceback
    with pytest.raises(WrongState, match="has been compensated, so it can't go on"):
        run.retry()


def test_a_flow_that_fails_before_any_compensation_exists_can_be_retried(kit, saga, broken):
    broken.add("a")
    run = saga.start()
    kit.finish(run, expect="failed")
    broken.clear()
    run.retry()
    run.send("go", True)
    kit.finish(run)


@on_both
def test_a_failed_compensation_is_shown_holds_the_older_back_and_is_retried(app, kit, saga, broken):
    broken.add("undo b")
    run = saga.start()
    kit.settle()
    run.cancel()
    error = kit.finish(run, expect="failed").error
    assert error.startswith("Its compensation write failed: ValueError: undo b is broken")
    assert error.endswith("the flow was cancelled.")
    with app.reading() as (db, connection):
        listed = compensations.listed(db, connection, run.id, 10)
    states = [(bool(each.done_at), bool(each.error)) for each in listed]
    assert states == [(True, False), (False, True), (False, False)]
    broken.clear()
    run.retry()
    assert kit.finish(run, expect="cancelled").error is None
    assert texts(kit)[3:] == ["undo c", "ended failed", "undo b", "undo a", "ended cancelled"]


def test_a_compensation_has_its_retries_and_an_idempotency_key_of_its_own(app, skipping):
    keys = []

    @app.action(retries=1)
    def pay(ctx, attempts: int):
        keys.append(ctx.idempotency_key)
        assert ctx.attempt == attempts

    @app.flow
    async def order(flow: Flow):
        flow.compensate(pay, 2)
        await flow.call(pay, 1)
        await flow.call(pay, 1)
        raise ValueError("no stock")

    assert skipping.finish(order.start(), expect="failed").error == "ValueError: no stock"
    assert (len(keys), len(set(keys)), keys[2]) == (4, 3, keys[3])


def test_a_paused_flow_is_compensated_when_it_is_cancelled_in_temporal(
    app, kit, saga, corral_temporal
):
    run = saga.start()
    kit.settle()
    run.pause()
    name = workflow_of(app, run)
    with_temporal(corral_temporal, lambda client: client.get_workflow_handle(name).cancel())
    kit.finish(run, expect="cancelled")
    assert texts(kit)[3:] == ["undo c", "undo b", "undo a", "ended cancelled"]


@on_postgres
def test_a_second_cancel_lets_a_compensation_finish(app, kit):
    gate, calls = Gate(), []

    @app.action
    def refund(ctx):
        calls.append(gate.hold())

    @app.flow
    async def order(flow: Flow):
        flow.compensate(refund)
        await flow.wait_for("go", bool)

    run = order.start()
    kit.settle()
    run.cancel()
    gate.await_arrival()
    assert run.info().waiting_for == "its compensations"
    run.cancel()
    with pytest.raises(WrongState, match="cleaning up"):
        run.send("go", True)
    gate.open()
    kit.finish(run, expect="cancelled")
    assert len(calls) == 1


@on_both
@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_started_flows_are_compensated_before_their_parent(app, kit, write, saga, ending):
    @app.flow
    async def middle(flow: Flow):
        await flow.wait(flow.start(saga))

    @app.flow
    async def outer(flow: Flow):
        flow.compensate(write, "undo outer")
        flow.start(middle)
        raise ValueError(await flow.wait_for("fail", str))

    run = outer.start()
    kit.settle()
    run.cancel() if ending == "cancelled" else run.send("fail", "now")
    kit.finish(run, expect=ending)
    kit.settle()
    undone = [each for each in texts(kit) if each.startswith("undo")]
    assert undone == ["undo c", "undo b", "undo a", "undo outer"]
    with pytest.raises(WrongState, match=r"needs the saga .* has been compensated"):
        app.get_run(app.list_runs(task="middle")[0].id).retry()


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_cancel_drops_the_code_quietly_and_its_finally_block_does_nothing(app, kit, write):
    left = []

    @app.flow
    async def order(flow: Flow):
        try:
            await flow.wait_for("go", bool)
        finally:
            with contextlib.suppress(InvalidInput, ActionFailed):
                write.start("started")
            left.append(True)
            await flow.call(write, "finally")

    run = order.start()
    kit.settle()
    run.cancel()
    until(lambda: left)
    gc.collect()
    kit.settle()
    assert texts(kit) == []


@on_postgres
def test_an_action_that_times_out_as_its_flow_is_cancelled_fails_no_compensation(
    app, kit, write, monkeypatch
):
    monkeypatch.setattr(timing, "CLAIM_CHECK", 10_000)  # The timeout is noticed before the cancel.
    gate = Gate()
    hang = app.action(name="hang")(lambda ctx: gate.hold())

    @app.flow
    async def order(flow: Flow):
        flow.compensate(write, "undo a")
        await flow.call(write, "a")
        await flow.call(hang)

    run = order.start()
    kit.work()
    gate.await_arrival()
    run.cancel()
    time_out(app)
    kit.finish(run, expect="cancelled")
    gate.open()
    assert texts(kit) == ["a", "undo a"]
