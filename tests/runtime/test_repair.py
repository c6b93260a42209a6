"""Steering from Temporal's side, and workflows that are terminated there."""

import threading
from datetime import timedelta

import pytest
from sqlalchemy import select
from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError
from temporalio.exceptions import CancelledError

from corral import Flow, Next
from tests.shop import Account, balances, open_accounts
from tests.support import Gate, histories, on_both, on_postgres, until, with_temporal, workflow_of

KINDS = ["action", "bulk", "chain", "flow", "job"]


@pytest.fixture
def temporal(app, corral_temporal):
    """Calls a method of the handle of a run's workflow, or of one of its lanes."""

    def call(run, method, *args, lane=""):
        name = workflow_of(app, run).replace("@", f"{lane}@")
        return with_temporal(
            corral_temporal, lambda client: getattr(client.get_workflow_handle(name), method)(*args)
        )

    return call


def task_of(app, kind, gate):
    """A task of any kind that adds 1 to account 1, and holds at `gate` on the way."""

    def add(ctx, account=None):
        ctx.session.get_one(Account, 1).balance += 1
        gate.hold()

    action = app.action(add)

    async def flow(flow: Flow):
        await flow.call(action)

    if kind in ("action", "flow"):
        return action if kind == "action" else app.flow(flow)
    decorators = {"bulk": app.bulk(over=select(Account), name=kind), "chain": app.chain(name=kind)}
    return decorators.get(kind, app.queue("jobs").task(name=kind))(add)


@on_postgres
@pytest.mark.parametrize("kind", KINDS)
def test_a_terminated_workflow_is_rebuilt_and_its_call_goes_on(app, kit, temporal, kind):
    open_accounts(kit, 1)
    run = task_of(app, kind, gate := Gate()).start()
    kit.work()
    gate.await_arrival()
    first = temporal(run, "describe").run_id
    temporal(run, "terminate")
    until(lambda: temporal(run, "describe").run_id != first)
    gate.open()
    assert (kit.finish(run).workload.calls, balances(kit)) == (1, [1])


@on_postgres
@pytest.mark.parametrize("kind", KINDS)
def test_cancel_in_temporal_is_cancel(app, kit, temporal, kind):
    open_accounts(kit, 1)
    run = task_of(app, kind, gate := Gate()).start()
    kit.work()
    gate.await_arrival()
    temporal(run, "cancel")
    kit.finish(run, expect="cancelled")
    with pytest.raises(WorkflowFailureError) as caught:
        temporal(run, "result")
    gate.open()
    assert (isinstance(caught.value.cause, CancelledError), balances(kit)) == (True, [0])


@on_postgres
def test_a_terminated_lane_is_started_again(app, kit, temporal):
    open_accounts(kit, 1)
    run = task_of(app, "bulk", gate := Gate()).start()
    kit.work()
    gate.await_arrival()
    first = temporal(run, "describe", lane="/lane-1").run_id
    temporal(run, "terminate", lane="/lane-1")
    until(lambda: temporal(run, "describe", lane="/lane-1").run_id != first)
    gate.open()
    kit.finish(run)
    assert balances(kit) == [1]


@on_both
def test_three_rebuilds_without_progress_fail_the_run(app, kit, temporal, monkeypatch):
    monkeypatch.setattr("corral.runtime.repair._PAUSE_SECONDS", 0.1)
    run = app.action(name="later", after=3600)(lambda ctx: None).start()
    kit.settle()
    for _ in range(4):
        until(lambda: temporal(run, "describe").status == WorkflowExecutionStatus.RUNNING)
        assert run.info().status == "pending"
        temporal(run, "terminate")
    assert "after 3 rebuilds" in kit.finish(run, expect="failed").error


def test_a_workflow_that_sleeps_on_facts_that_sql_has_lost_is_woken(app, kit):
    run = app.action(name="later", after=86400)(lambda ctx: None).start()
    kit.settle()
    until(lambda: not kit.work().state.activities)
    with app.binding.db.write() as connection:  # as the restore of a backup might
        past = app.now() - timedelta(hours=1)
        connection.execute(app.binding.db.tables.runs.update().values(scheduled_at=past))
    kit.finish(run)


def test_flow_code_that_blocks_says_so_and_goes_on_once_it_is_mended(app, kit):
    mended = threading.Event()

    @app.flow
    async def slow(flow: Flow):
        mended.wait(3)

    run = slow.start()
    kit.work()
    until(lambda: "blocks for over 2 seconds" in (run.info().waiting_for or ""))
    mended.set()
    kit.finish(run)


def test_signals_pause_and_resume_and_a_query_gives_progress(app, kit, temporal):
    @app.chain
    def hourly(ctx) -> Next:
        return hourly.using(after=3600).next()

    run = hourly.start()
    kit.settle()
    temporal(run, "signal", "pause")
    until(lambda: temporal(run, "query", "progress")["status"] == run.info().status == "paused")
    temporal(run, "signal", "resume")
    until(lambda: temporal(run, "query", "progress")["waiting_for"] == "its time")
    assert temporal(run, "query", "progress")["done"] == 1


def test_a_failed_run_looks_failed_and_histories_hold_no_rows(app, kit, temporal, corral_temporal):
    @app.bulk
    def fail(ctx, item: str, argument: str):
        raise ValueError(item)

    run = fail.using(over=["private item"]).start("private argument")
    kit.finish(run, expect="failed")
    with pytest.raises(WorkflowFailureError):
        temporal(run, "result")
    events = [event for history in histories(corral_temporal, app) for event in history.events]
    stored = b"".join(event.SerializeToString() for event in events)
    assert run.id.encode() in stored
    assert b"private" not in stored
