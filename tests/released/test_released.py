import asyncio
import contextlib
import gzip
import json
import sqlite3
from pathlib import Path

import pytest
from sqlalchemy import make_url
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from corral.runtime.worker import WORKFLOWS
from tests.released import tasks
from tests.shop import balances, texts
from tests.support import on_both

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/histories.json.gz"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


@each_release
def test_the_history_of_every_workflow_replays(release):
    recorded = json.loads(gzip.decompress((release / "histories.json.gz").read_bytes()))
    found = [WorkflowHistory.from_json(name, history) for name, history in recorded]

    async def replay():
        replayer = Replayer(workflows=WORKFLOWS, workflow_runner=UnsandboxedWorkflowRunner())
        for history in found:
            await replayer.replay_workflow(history)

    asyncio.run(replay())
    starts = (history.events[0].workflow_execution_started_event_attributes for history in found)
    kinds = {"Action", "BulkRun", "BulkLane", "Chain", "Flow", "QueueLine"}
    assert {start.workflow_type.name for start in starts} == kinds


@each_release
@on_both
def test_a_database_opens_and_its_work_in_flight_ends(release, database, corral):
    kit = corral(tasks.app, database=database)
    dump = (release / f"{kit.engine.name}.sql").read_text()
    if kit.engine.name == "sqlite":
        with contextlib.closing(sqlite3.connect(make_url(database).database)) as file:
            file.executescript(dump)
    else:
        with kit.engine.begin() as connection:
            connection.connection.driver_connection.execute(dump)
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
