"""Workflows that are terminated, lost or stuck."""

import functools
import threading
from datetime import timedelta

import pytest

from corral import Flow
from corral.model import contract
from corral.store import identities, rebuilds
from tests.shop import balances, open_accounts
from tests.support import Gate, on_both, on_postgres, until, with_temporal
from tests.workflows.handles import KINDS, Handle, task_of

WHY = "its workflow was terminated in Temporal"


@pytest.fixture
def handle(app, kit, corral_temporal):
    return functools.partial(Handle, corral_temporal, app)


@pytest.mark.long
@on_postgres
@pytest.mark.parametrize("kind", [*KINDS, "lane"])
def test_terminate_pauses_and_resume_rebuilds(app, kit, handle, kind):
    open_accounts(kit, 1)
    run = task_of(app, kind.replace("lane", "bulk"), gate := Gate()).using(after=3600).start()
    kit.work()
    workflow = handle(run, lane=1 if kind == "lane" else None)
    if kind == "lane":
        run.reschedule(app.now())
        gate.await_arrival()
    workflow.await_status("RUNNING").call("terminate")
    until(lambda: WHY in (run.info().waiting_for or ""))
    assert (run.info().status, workflow.status()) == ("paused", "TERMINATED")
    gate.open()
    (app.get_queue("jobs") if kind == "job" else run).resume()
    if kind != "lane":
        workflow.await_status("RUNNING")
        run.reschedule(app.now())
    assert (kit.finish(run).done, balances(kit)) == (1, [1])


@on_both
def test_a_terminate_while_no_worker_runs_holds_against_a_doorbell(
    app, kit, handle, corral_temporal
):
    run = app.action(name="now")(lambda ctx: None).start()
    workflow, queue = handle(run), contract.task_queue(identities.current(app.binding.db))
    given = contract.WorkflowInput(f"now/{run.id}")
    with_temporal(
        corral_temporal,
        lambda client: client.start_workflow("Action", given, id=workflow.id, task_queue=queue),
    )
    workflow.call("terminate")
    query = f"TaskQueue = '{queue}' AND ExecutionStatus = 'Terminated'"
    until(
        lambda: with_temporal(corral_temporal, lambda client: client.count_workflows(query)).count
    )
    kit.work()
    workflow.await_status("RUNNING").await_details("**paused**")
    assert WHY in run.info().waiting_for
    run.resume()
    kit.finish(run)


@on_both
def test_a_lost_workflow_is_rebuilt_until_three_rebuilds_bring_no_progress(app, kit, monkeypatch):
    monkeypatch.setattr("corral.model.timing.REPAIR_PAUSE", 0.1)
    started = []

    async def start_nothing(doorbell, workflow_id, ring):
        started.append(ring.workflow)

    monkeypatch.setattr("corral.runtime.doorbell.Doorbell._signal_with_start", start_nothing)
    run = app.action(name="later", after=3600)(lambda ctx: None).start()
    assert "after 3 rebuilds" in kit.finish(run, expect="failed").error
    assert len(started) >= 4


@on_postgres
def test_a_run_that_temporal_has_never_heard_of_gets_its_workflow(app, kit):
    run, db = app.action(name="now")(lambda ctx: None).start(), app.binding.db
    with db.write() as connection:  # as if Temporal had lost its state after the start
        connection.execute(db.tables.outbox.delete())
    kit.finish(run)


@on_both
def test_the_sweep_passes_over_lines_that_wait_and_reads_only_so_many(app, kit, monkeypatch):
    monkeypatch.setattr("corral.store.rebuilds._RUNS_A_ROUND", 4)
    queue, db = app.queue("jobs", key="key"), app.binding.db
    job = queue.task(name="job")(lambda ctx, key: None)
    fronts = {key: job.start(key) for key in "abcdef"}
    for key in fronts:
        job.start(key)
    queue.pause("a")
    fronts["b"].pause()
    with db.write() as connection:
        held = db.tables.runs.update().where(db.tables.runs.c.id == fronts["c"].id)
        connection.execute(held.values(status="failed", stage="head"))
    rounds, after = [], ""
    while after or not rounds:
        names, after = rebuilds.due_workflows(db, after, 25, app.now() + timedelta(minutes=1), {})
        rounds.append(sorted(name[5] for name in names))
    assert rounds == [[], ["d", "e", "f"], []]


def test_a_workflow_that_sleeps_on_facts_that_sql_has_lost_is_woken(app, kit):
    run = app.action(name="later", after=86400)(lambda ctx: None).start()
    kit.settle()
    until(lambda: not kit.work().state.activities)
    with app.binding.db.write() as connection:  # as the restore of a backup might
        past = app.now() - timedelta(hours=1)
        connection.execute(app.binding.db.tables.runs.update().values(scheduled_at=past))
    kit.finish(run)


@pytest.mark.long
@pytest.mark.blocks_a_workflow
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
