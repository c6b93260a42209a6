"""A worker's sign of life."""

import pytest
from sqlalchemy.exc import DBAPIError

from corral.engine.worker import WorkerState
from corral.runtime.presence import Presence
from corral.store import runs
from tests.drivers import sql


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
