"""A claim commits without waiting for the disk, so a crash of PostgreSQL can undo it.

The window is too short for random faults to find, so these tests run the activities by hand.
"""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from corral.activities import plan_bulk as plan
from corral.activities import work_jobs as line
from corral.activities import work_lane as lane
from corral.engine import admission as narrowing
from corral.engine.activity import Shift, Station
from corral.model.contract import Turn
from tests.chaos import app as tasks
from tests.chaos.rig import Rig
from tests.servers import Postgres
from tests.support import Gate

pytestmark = pytest.mark.skipif(not Postgres.available(), reason="install PostgreSQL")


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
    enter, gates = narrowing.enter, []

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

    monkeypatch.setattr(narrowing, "enter", held_once)
    with ThreadPoolExecutor(3) as threads, contextlib.ExitStack() as stack:
        yield start


def work(activity, run, lane=None):
    turn = Turn(f"{run.info().task}/{run.id}", time.time(), lane)
    Shift(Station(tasks.app), turn).run(activity.work)


def administer(rig, *statements):
    with rig.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def crash(rig):
    rig.postgres.stop("immediate")
    rig.postgres.start()


def test_its_owner_does_not_commit_under_a_later_claim(rig, stalled):
    run = tasks.deposit_each.using(over=range(1, 7)).start()
    work(plan, run)
    administer(rig, "CHECKPOINT")
    former_owner = stalled(lane, run, 0)
    crash(rig)
    neighbour = stalled(lane, run, 1)  # which gets the range that the undone claim had
    new_owner = stalled(lane, run, 0)
    for finish in (former_owner, neighbour, new_owner):
        finish()
    assert rig.rows("SELECT position FROM effect ORDER BY 1") == [(n,) for n in range(1, 7)]


def test_its_owner_does_not_commit_after_a_cancel(rig, stalled):
    run = tasks.deposit.start()
    administer(rig, "CHECKPOINT")
    former_owner = stalled(line, run)
    crash(rig)
    run.cancel()
    former_owner()
    assert rig.rows("SELECT position FROM effect") == []
