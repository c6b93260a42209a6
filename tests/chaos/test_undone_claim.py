"""A claim commits without waiting for the disk, so a crash of PostgreSQL can undo it.

The window is too short for random faults to find, so these tests run the activities by hand.
"""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from corral.activities.plan_bulk import plan_bulk
from corral.activities.work_jobs import work_jobs
from corral.activities.work_lane import work_lane
from corral.engine import admission
from corral.engine.activity import Activity
from corral.engine.worker import WorkerState
from corral.model.contract import ActivityInput
from tests.chaos.app import app, scripted
from tests.chaos.rig import Rig
from tests.servers import Postgres
from tests.support import Gate

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not Postgres.available(), reason="install PostgreSQL"),
]


@pytest.fixture
def rig(tmp_path):
    with Rig("postgresql", tmp_path, accounts=1, workers=0) as made:
        administer(made, "ALTER SYSTEM SET wal_writer_delay = '10s'", "SELECT pg_reload_conf()")
        yield made


@pytest.fixture
def stalled(rig, monkeypatch):
    """Starts an activity, and holds it between its claim and its transaction.

    Gives the function that lets it go on to its end.
    """
    enter, gates = admission.enter, []

    def held_once(*args, **kwargs):
        if gates:
            gates.pop().hold()
        return enter(*args, **kwargs)

    def start(*activity):
        gates.append(gate := Gate())
        stack.callback(gate.open)
        future = threads.submit(work, *activity)
        gate.await_arrival()

        def finish():
            gate.open()
            future.result(60)

        return finish

    monkeypatch.setattr(admission, "enter", held_once)
    with ThreadPoolExecutor(3) as threads, contextlib.ExitStack() as stack:
        yield start


def work(activity, run, lane=None):
    given = ActivityInput(f"{run.info().task}/{run.id}", time.time(), lane)
    Activity(WorkerState(app.registry, app.binding.db), given).run(activity.__wrapped__)


def administer(rig, *statements):
    with rig.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def crash(rig):
    rig.postgres.stop("immediate")
    rig.postgres.start()


def test_its_owner_does_not_commit_under_a_later_claim(rig, stalled):
    run = scripted.deposit_each.using(over=range(1, 7)).start()
    work(plan_bulk, run)
    administer(rig, "CHECKPOINT")
    former_owner = stalled(work_lane, run, 0)
    crash(rig)
    neighbour = stalled(work_lane, run, 1)  # which gets the range that the undone claim had
    new_owner = stalled(work_lane, run, 0)
    for finish in (former_owner, neighbour, new_owner):
        finish()
    assert rig.rows("SELECT position FROM effect ORDER BY 1") == [(n,) for n in range(1, 7)]


def test_its_owner_does_not_commit_after_a_cancel(rig, stalled):
    run = scripted.deposit.start()
    administer(rig, "CHECKPOINT")
    former_owner = stalled(work_jobs, run)
    crash(rig)
    run.cancel()
    former_owner()
    assert rig.rows("SELECT position FROM effect") == []
