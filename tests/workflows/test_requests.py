"""Whatever is sent to a workflow has its effect or a refusal, and the workflow tells the truth."""

import functools

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.client import WorkflowUpdateFailedError
from temporalio.common import RawValue

from corral import Flow, Next
from corral.engine import requests
from corral.engine.activity import Activity
from corral.engine.worker import WorkerState
from corral.model.contract import ActivityInput, Request
from tests.shop import balances, open_accounts
from tests.support import Gate, histories, on_both, on_postgres, until
from tests.workflows.handles import KINDS, Handle, task_of


@pytest.fixture
def handle(app, kit, corral_temporal):
    return functools.partial(Handle, corral_temporal, app)


def refusal(workflow, name, *data):
    with pytest.raises(WorkflowUpdateFailedError) as caught:
        workflow.call("execute_update", name, args=data)
    return caught.value.cause.message


@pytest.mark.long
@on_postgres
@pytest.mark.parametrize("by", ["temporal", "corral"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_cancelled_run_has_a_canceled_workflow(app, kit, handle, kind, by):
    open_accounts(kit, 1)
    run = task_of(app, kind, gate := Gate()).start()
    kit.work()
    gate.await_arrival()
    run.cancel() if by == "corral" else handle(run).call("cancel")
    kit.finish(run, expect="cancelled")
    handle(run).await_status("CANCELED")
    if kind == "bulk":
        handle(run, lane=1).await_status("CANCELED")
    gate.open()
    assert balances(kit) == [0]


@on_both
def test_a_flow_takes_messages_that_fit_and_refuses_the_rest(app, kit, handle):
    @app.flow
    async def ask(flow: Flow) -> list[int]:
        return [await flow.wait_for(name, int) for name in ("resume", "vote", "vote")]

    run = ask.start()
    kit.settle()
    workflow = handle(run)
    assert "another type of 'resume'" in refusal(workflow, "resume", "yes")
    broken = RawValue(Payload(metadata={"encoding": b"json/plain"}, data=b"{\xff"))
    assert "one JSON value" in refusal(workflow, "vote", broken)
    assert "one JSON value" in refusal(workflow, "vote", 1, 2)
    assert "over the limit" in refusal(workflow, "vote", "x" * 300_000)
    workflow.call("signal", "resume", "*no*")
    workflow.await_details(
        r"resume was refused. The flow waits for another type of 'resume': '\*no"
    )
    assert "It now waits for 'resume'" in workflow.call("execute_update", "vote", 7)
    workflow.call("signal", "vote", 7)
    workflow.call("signal", "resume", 1)
    assert run.result(60) == [1, 7, 7]


def test_a_request_that_is_attempted_twice_has_its_effect_once(app, kit):
    @app.flow
    async def ask(flow: Flow): ...

    run, db = ask.start(), app.binding.db
    activity = Activity(WorkerState(app.registry, db), ActivityInput(f"ask/{run.id}", 0))
    for request_id in ("first", "first", "second"):
        with db.write() as connection:
            requests.carry_out(activity, connection, Request("send", request_id, "vote", "1"))
    assert kit.scalars("SELECT value FROM corral_messages") == ["1", "1"]


def test_stray_signals_and_data_do_a_chain_no_harm(app, kit, handle):
    @app.chain
    def hourly(ctx) -> Next:
        return hourly.using(after=3600).next()

    run = hourly.start()
    kit.settle()
    workflow = handle(run)
    workflow.call("signal", "doorbell", args=[1, 2])
    workflow.call("signal", "stop")
    workflow.await_details("stop was refused. This run takes pause and resume")
    for name in ("resume", "pause", "resume", "pause"):
        workflow.call("signal", name, {"why": "any"})
    assert refusal(workflow, "pause") == "The run is paused already."
    until(lambda: workflow.call("query", "progress")["status"] == run.info().status == "paused")
    workflow.call("execute_update", "resume")
    assert refusal(workflow, "resume") == "The run is not paused."
    assert kit.scalars("SELECT action FROM corral_events") == ["paused", "resumed"] * 2
    until(lambda: workflow.call("query", "progress")["waiting_for"] == "its time")
    progress = workflow.call("query", "progress")
    assert (progress["done"], progress["due"][:19]) == (1, run.info().scheduled_at.isoformat()[:19])


@on_both
def test_a_line_counts_a_failed_job_only_while_it_is_failed(app, kit, handle):
    broken, queue = {1}, app.queue("jobs")

    @queue.task
    def job(ctx, number: int):
        if number in broken:
            raise ValueError("private")

    queue.pause()
    first, _, _ = job.start(1), job.start(2), job.using(after=3600).start(3)
    kit.work()
    line = handle(first)
    line.await_details("**paused**: 0 done, 3 jobs wait, waiting for resume of its queue")
    assert "corral resume --queue jobs" in refusal(line, "resume")
    queue.resume()
    line.await_details("1 done, 1 failed, 1 job waits, due at")
    assert refusal(line, "drop_failed_job") == "No failed job holds this line."
    broken.clear()
    first.retry()
    line.await_details("2 done, 1 job waits")
    queue.pause()
    line.await_details("**paused**")


def test_a_chain_continues_as_new_but_not_under_an_open_page(
    app, kit, handle, corral_temporal, monkeypatch
):
    monkeypatch.setattr("corral.model.timing.CONTINUE_AS_NEW", 0)

    @app.chain
    def step(ctx) -> Next:
        return step.using(after=1.2).next()

    unseen, seen = step.start(), step.using(after=3600).start()
    kit.work()
    page = handle(seen)
    page.await_details("due at")
    opened = page.execution()
    seen.reschedule(app.now())
    until(lambda: min(seen.info().done, unseen.info().done) >= 4)
    assert page.execution() == opened
    assert sum(unseen.id in each.workflow_id for each in histories(corral_temporal, app)) > 1
    assert handle(unseen).call("query", "progress")["done"] >= 3


def test_a_failed_run_looks_failed_and_histories_hold_no_rows(app, kit, handle, corral_temporal):
    @app.bulk
    def fail(ctx, item: str, argument: str):
        raise ValueError(item)

    run = fail.using(over=["private item"]).start("private argument")
    kit.finish(run, expect="failed")
    details = handle(run).await_status("FAILED").details()
    events = [event for history in histories(corral_temporal, app) for event in history.events]
    stored = b"".join(event.SerializeToString() for event in events) + details.encode()
    assert f"corral show {run.id}" in details
    assert b"private" not in stored
