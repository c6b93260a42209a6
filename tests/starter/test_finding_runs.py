"""The commands find runs by when they ended, and list the paused lines."""

import shlex

from tests.support import on_both
from tests.web import store
from tests.web.test_findings import ended

APP = "tests.web.store:app"


@on_both
def test_list_retry_and_prune_take_the_time_of_the_end(database, corral, command_on):
    app = corral(store.app, store.Base.metadata, database=database).app
    _, nightly, new = runs = [store.sync_stock.start(name) for name in "abc"]
    for run, days in zip(runs, (3, 0.5, 0), strict=True):
        ended(app, [run], "failed", days)
    night = "--finished-after=-1d", "--finished-before=-1h"
    assert [run["id"] for run in command_on(APP, "list", *night, "--json")] == [nightly.id]
    assert "FINISHED" in command_on(APP, "list", *night)
    assert "--finished-after must be" in command_on(APP, "list", "--finished-after=x", status=2)
    command_on(APP, "retry", *night, "--yes")
    assert [run.info().status for run in runs] == ["failed", "pending", "failed"]
    command_on(APP, "prune", "--finished-before=-2d", "--keep-histories")
    assert {run.id for run in app.list_runs()} == {nightly.id, new.id}


def test_a_paused_line_is_listed_with_the_command_that_resumes_it(database, corral, command_on):
    corral(store.app, store.Base.metadata, database=database)
    job = store.charge.start("-ann's ", 1)
    store.ledger.pause("-ann's "), store.ledger.pause("bob")
    found = command_on(APP, "list", "--paused-lines", "--json")
    assert [each["key"] for each in found] == ["-ann's ", "bob"]
    listed = command_on(APP, "list", "--paused-lines", "--key=-ann's ")
    command_on(APP, *shlex.split(listed.partition(f"corral --app {APP}")[2]))
    assert job.info().status == "pending"
    assert "narrowed only by" in command_on(APP, "list", "--paused-lines", "--task=x", status=2)
