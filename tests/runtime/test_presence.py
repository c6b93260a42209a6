"""A worker's sign of life."""

from datetime import UTC, datetime

import pytest
from sqlalchemy.exc import DBAPIError

from corral.engine.worker import WorkerState
from corral.model import timing
from corral.model.waits import Wait, WaitKind
from corral.runtime.presence import Presence
from corral.store import runs
from tests.drivers import sql
from tests.support import on_both


def test_counts_that_could_not_be_stored_go_with_the_next_sign_of_life(app, kit):
    run, db = app.action(name="nothing")(lambda ctx: None).start(), app.binding.db
    worker = WorkerState(app.registry, db)
    with db.read() as connection:
        worker.count(runs.get(db, connection, run.id), done=3, failed=1)
    presence = Presence(worker, None)
    sql(kit.engine.url, "ALTER TABLE corral_tallies RENAME TO away")
    with pytest.raises(DBAPIError):
        presence.sign_in()
    sql(kit.engine.url, "ALTER TABLE away RENAME TO corral_tallies")
    presence.sign_in()
    presence.sign_in()
    assert kit.scalars("SELECT done || ' ' || failed FROM corral_tallies") == ["3 1"]


@on_both
@pytest.mark.parametrize("absent", ["a", "b"], ids=["the leader", "another"])
def test_runs_that_wait_for_a_worker_are_woken_when_one_is_back_from_an_outage(app, kit, absent):
    run, db = app.action(name="nothing")(lambda ctx: None).start(), app.binding.db
    outbox, workers, presences = db.tables.outbox, db.tables.workers, {}
    for name in "ab":
        worker = WorkerState(app.registry, db)
        worker.id = name
        presences[name] = Presence(worker, None)

    def wakes_when_they_sign_in(names):
        for name in names:
            presences[name].sign_in()
        with db.write() as connection:
            return connection.execute(outbox.delete()).rowcount

    with db.write() as connection:
        wait = Wait(kind=WaitKind.TASK, subject="nothing").model_dump_json()
        runs.annotate(db, connection, runs.get(db, connection, run.id), wait=wait)
    wakes_when_they_sign_in("ab" * 4)
    assert not wakes_when_they_sign_in("ab")
    with db.write() as connection:
        long_ago = datetime.now(UTC) - timing.WORKER_DEAD
        connection.execute(workers.update().filter_by(id=absent).values(seen_at=long_ago))
    assert wakes_when_they_sign_in(absent + "ab")
