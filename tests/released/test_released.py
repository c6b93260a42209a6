import asyncio
import contextlib
import gzip
import json
import sqlite3
from pathlib import Path

import pytest
from sqlalchemy import make_url, select
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from corral.model.text import digest
from corral.ops import approvals, exports
from corral.ops.audit import Actor
from corral.runtime.worker import WORKFLOWS
from corral.store import starts
from corral.workflows.overflow import Overflow
from tests.released import tasks, tenanted
from tests.shop import Account, balances, texts
from tests.support import histories, on_both, until, with_temporal
from tests.tenancy import acting_for

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/histories.json.gz"))
KINDS = {"Action", "BulkRun", "BulkLane", "Chain", "Flow", "QueueLine"}
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def recorded_histories(release):
    recorded = json.loads(gzip.decompress((release / "histories.json.gz").read_bytes()))
    return [WorkflowHistory.from_json(name, history) for name, history in recorded]


def start_of(history):
    return history.events[0].workflow_execution_started_event_attributes


def restored(release, database, corral, app=tasks.app):
    kit = corral(app, database=database)
    dump = (release / f"{kit.engine.name}.sql").read_text()
    if kit.engine.name == "sqlite":
        with contextlib.closing(sqlite3.connect(make_url(database).database)) as file:
            file.executescript(dump)
    else:
        with kit.engine.begin() as connection:
            connection.connection.driver_connection.execute(dump)
    return kit


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda path: path.name)
def test_the_history_of_every_workflow_replays(release):
    found = recorded_histories(release)

    async def replay():
        runner = UnsandboxedWorkflowRunner()
        replayer = Replayer(workflows=[*WORKFLOWS, Overflow], workflow_runner=runner)
        for history in found:
            await replayer.replay_workflow(history)

    asyncio.run(replay())
    assert {start_of(history).workflow_type.name for history in found} >= KINDS


@on_both
def test_the_first_releases_open_workflows_are_ended_and_rebuilt(database, corral, corral_temporal):
    kit = restored(RELEASES[0], database, corral)
    db = tasks.app.binding.unprepared
    with db.read() as connection:  # This is how 0.1.0 worked its identity out.
        app_id = connection.scalar(select(db.tables.meta.c.app_id))
        identity = digest(f"{app_id} {db.place(connection)}")[:12]
    types = {start_of(each).workflow_type.name for each in recorded_histories(RELEASES[0])}

    async def leave_open(client):
        for name in types:
            await client.start_workflow(
                name, id=f"{name}@{identity}", task_queue=f"corral-{identity}"
            )

    async def statuses(client):
        found = client.list_workflows(f"TaskQueue = 'corral-{identity}'")
        return [each.status.name async for each in found]

    with_temporal(corral_temporal, leave_open)
    until(lambda: with_temporal(corral_temporal, statuses) == ["RUNNING"] * len(KINDS))
    kit.work()
    until(lambda: with_temporal(corral_temporal, statuses) == ["TERMINATED"] * len(KINDS))
    (flow,) = tasks.app.list_runs(task="approve")
    until(
        lambda: any(flow.id in each.workflow_id for each in histories(corral_temporal, tasks.app))
    )


@each_release
@on_both
def test_a_database_opens_and_its_work_in_flight_ends(release, database, corral):
    kit = restored(release, database, corral)
    before = len(texts(kit))

    def run(task, status):
        return tasks.app.get_run(tasks.app.list_runs(task=task, status=status)[0].id)

    assert tasks.note.using(dedupe_key="once").start("done").result(0) == "DONE"
    chain, flow, bulk = run("step", "pending"), run("approve", "pending"), run("add", "paused")
    assert [each.error for each in bulk.failures()] == ["ValueError: broken"]
    bulk.cancel()
    for each in (bulk, run("spell", "failed"), run("post", "failed")):
        each.retry()
    for each in (chain, run("note", "pending")):
        each.reschedule(tasks.app.now())
    flow.send("first", "late")
    kit.settle()
    assert (chain.result(0), flow.result(0)) == (3, ["ASKED", "late", "early", "True"])
    assert balances(kit) == [5] * 6
    assert sorted(texts(kit)[before:]) == [
        *("add cancelled", "add complete", "answered", "job 2", "job 3"),
        *("later", "step 3", "three", "two"),
    ]


@on_both
def test_a_no_code_run_from_before_authors_were_noted_goes_on(database, corral):
    kit, db = restored(RELEASES[1], database, corral), tasks.app.binding.unprepared
    before, now = balances(kit), tasks.app.now()
    args = json.dumps({"table": "account", "set": ["balance = balance + 7"], "where": None})
    new = starts.NewRun("corral.modify", "bulk", args, now, now, {"undoable": True})
    row = {name: value for name, value in new.row().items() if name not in ("tenant", "priority")}
    wake = {"workflow": row["workflow"], "kind": "bulk", "reason": "start", "at": now, "due": now}
    with db.write() as connection:  # The tables still have the columns of version 2.
        connection.execute(db.tables.runs.insert(), row)
        connection.execute(db.tables.outbox.insert(), wake)
    kit.finish(tasks.app.get_run(new.id))
    assert balances(kit) == [each + 7 for each in before]


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda path: path.name)
@on_both
def test_old_values_results_compensations_and_schedules_open(release, database, corral):
    kit, app = restored(release, database, corral), tasks.app
    signing, closing, booking = (
        app.get_run(app.list_runs(task=name)[0].id) for name in ("sign", "close_all", "book")
    )
    assert list(signing.results()) == [("x", "x for acme"), ("y", "y for acme")]
    assert sorted(each.after["text"] for each in signing.diff()) == ["x", "y"]
    assert [tuple(each) for each in closing.diff(table="account", key=2)] == [
        ("account", 2, "changed", {"done": False}, {"done": True})
    ]
    kit.finish(signing.undo())
    kit.finish(closing.undo())
    booking.cancel()
    kit.finish(booking, expect="cancelled")
    assert ({"x", "y"} & set(texts(kit)), texts(kit)[-1]) == (set(), "unbooked")
    assert kit.scalars(select(Account.done)) == [False] * 6
    assert tasks.yearly.info().status == "paused"


@pytest.mark.parametrize("release", RELEASES[2:], ids=lambda path: path.name)
@on_both
def test_tenants_requests_files_and_debounced_jobs_open(release, database, corral):
    app = tenanted.app
    kit = restored(release / "tenanted", database, corral, app)
    with acting_for("bolt", tenanted.tenant):
        assert [each.task for each in app.list_runs()] == ["reindex"]
    with acting_for("acme", tenanted.tenant):
        later, _ = app.list_runs(task="greet")
        assert later.priority == "high"
        (credited,) = app.list_runs(task="credit")
        assert list(exports.failures(app.visible, credited.id))[1].startswith('"2","many",')
        request, preview = (app.get_run(each.id) for each in app.list_runs(task="close"))
        assert [each.key for each in preview.diff()] == [1, 2, 3]

        approvals.decide(app, Actor("ben", "dashboard"), request.id, "approved")
        app.get_run(later.id).reschedule(app.now())
        tenanted.search.resume("a")
        for run in (request, app.get_run(later.id), app.get_run(credited.id).undo()):
            kit.finish(run)
        for job in app.list_runs(task="reindex"):
            kit.finish(app.get_run(job.id))
    assert (balances(kit), kit.scalars(select(Account.done))) == ([0] * 3, [True] * 3)
    assert sorted(texts(kit)) == [
        "a 2 for acme",
        "a 3 for bolt",
        "hello for acme",
        "later for acme",
    ]
