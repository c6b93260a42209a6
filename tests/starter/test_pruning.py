"""`prune` with a filter, which erases a tenant or a key."""

import socket

import pytest
from sqlalchemy import select

from corral import App
from corral.model.contract import task_queue
from corral.ops import pruning
from corral.store import holds, identities
from corral.store.pruning import Pruning
from corral.store.searches import Search
from tests.shop import open_accounts
from tests.starter import clinic as tasks
from tests.starter.clinic import start
from tests.support import on_both, on_postgres, until, with_temporal


def executions(server, app):
    query = f"TaskQueue = '{task_queue(identities.current(app.binding.db))}'"

    async def listed(client):
        return [each async for each in client.list_workflows(query)]

    return with_temporal(server, listed)


def rows_with(app, *texts):
    """By table, how many rows have one of the texts."""
    with app.reading() as (db, connection):
        tables = db.tables.metadata.sorted_tables
        rows = {t.name: list(map(str, connection.execute(select(t)))) for t in tables}
    counts = {name: sum(any(t in row for t in texts) for row in its) for name, its in rows.items()}
    return {name.removeprefix("corral_"): count for name, count in counts.items() if count}


@on_postgres
@pytest.mark.long
def test_a_tenant_is_erased_with_its_histories(clinic, operator, temporal, monkeypatch):
    monkeypatch.setattr("corral.runtime.histories._PAGE", 2)
    app, ids, runs = clinic.app, {"acme": [], "globex": []}, []
    open_accounts(clinic, 3)
    for whom, its in ids.items():
        for task, *args in [tasks.bill], [tasks.chart, 9], [tasks.letter], [tasks.reported]:
            runs.append(start(task, whom, *args))
            its.append(runs[-1].id)

    def closed():
        """A busy worker may leave a job or an action to the overflow, but never a bulk run."""
        found = executions(temporal, app)
        is_whole = sum("/lane-1@" in each.id for each in found) >= 2
        return is_whole and all(each.close_time for each in found) and [e.id for e in found]

    with app.worker():
        for run in runs:
            run.result(90)
        before = until(closed)
    for whom in ids:
        operator("pause", "--queue", "charts", "--key", "8", "--tenant", whom)
        operator("pause", "--queue", "letters", "--tenant", whom)
    start(tasks.whose, "acme").cancel()
    others = rows_with(app, "globex", *ids["globex"])
    expected = {"runs", "old_values", "events", "holds", "outbox", "pages", "lanes"}
    assert rows_with(app, "acme", *ids["acme"]).keys() >= expected
    assert operator("prune", "--tenant", "acme", "--dry-run", "--json")["runs"] == 6
    said = operator("prune", "--tenant", "acme", "--json")
    assert said["runs"] == 6 and said["histories"] >= sum("acme" in each for each in before)
    assert rows_with(app, "acme", *ids["acme"]) == {}
    assert rows_with(app, "globex", *ids["globex"]) == others
    until(lambda: not any("acme" in each.id for each in executions(temporal, app)), 140)
    kept = {each for each in before if "acme" not in each}
    assert kept <= {each.id for each in executions(temporal, app)}


@on_both
def test_what_live_work_needs_is_left_and_counted(clinic, operator):
    start(tasks.chart, "acme", 1, True)
    start(tasks.chart, "acme", 2)
    flow = start(tasks.admit, "acme")
    clinic.settle()
    operator("pause", "--queue", "charts", "--key", "1", "--tenant", "acme")
    erase = "prune", "--tenant", "acme", "--keep-histories"
    said = operator(*erase, "--json", status=1)
    assert said["runs"] == 1 and said["left"] == {
        "not ended": 1,
        "failed, and holding its line": 1,
        "needed by a flow that is live or can be retried": 1,
    }
    assert rows_with(clinic.app, "line charts") == {"holds": 1, "events": 1}
    flow.cancel()
    assert "1 matching run left: needed by a flow" in operator(*erase, "--task", "whose", status=1)
    assert operator(*erase, "--older-than", "1h", "--json")["runs"] == 0
    assert operator(*erase, "--json", status=1)["runs"] == 2


@pytest.mark.long
def test_a_key_is_erased_once_its_lines_workflow_has_ended(clinic, operator, temporal):
    app, erase = clinic.app, ("prune", "--queue", "charts", "--key", "9", "--all-tenants", "--json")
    job, other = (start(tasks.chart, "acme", key, after=3600) for key in (9, 8))
    with app.worker():
        until(lambda: len(executions(temporal, app)) == 2)
    job.cancel()
    other.cancel()
    said = operator(*erase, status=1)
    assert said["runs"] == 0 and "still open" in next(iter(said["left"]))
    with app.worker():
        until(lambda: all(each.close_time for each in executions(temporal, app)))
    said = operator(*erase)
    assert said["runs"] == 1 and said["histories"] >= 1
    assert [run.id for run in app.list_runs()] == [other.id]
    assert rows_with(app, "/9~") == {}


@pytest.mark.long
def test_histories_of_pruned_runs_are_found_with_no_app(clinic, operator, temporal, database):
    open_accounts(clinic, 1)
    with clinic.app.worker():
        for whom in ("acme", "globex"):
            start(tasks.bill, whom).result(90)
        until(lambda: len(executions(temporal, clinic.app)) == 4)  # Each run has one lane.
        until(lambda: all(each.close_time for each in executions(temporal, clinic.app)))
    assert operator("prune", "--older-than", "0s", "--json")["runs"] == 2
    erase = Pruning(clinic.app.now(), None, Search(tenant="acme"))
    bare = App(database)
    assert pruning.prune(bare, erase, histories=True, local=False).histories == 2
    bare.binding.db.close()


def test_a_run_stays_while_its_undo_can_be_retried(clinic, operator):
    open_accounts(clinic, 1)
    run = start(tasks.bill, "acme")
    clinic.settle()
    run.undo().cancel()
    erase = "prune", "--tenant", "acme", "--keep-histories", "--json"
    said = operator(*erase, "--task", "bill", status=1)
    assert said["left"] == {"needed by an undo that can be retried": 1}
    assert operator(*erase)["runs"] == 2


def test_erasing_a_tenant_leaves_a_pause_from_before_tenants(clinic, operator):
    start(tasks.chart, "acme", 9).cancel()
    db, old = clinic.app.binding.db, holds.in_queue("charts", "9", None)
    with db.write() as connection:
        holds.add(db, connection, old)
    assert operator("prune", "--tenant", "acme", "--keep-histories", "--json")["runs"] == 1
    assert clinic.app.read(holds.paused_among, [old])


def test_nothing_is_removed_while_temporal_is_away(clinic, operator, monkeypatch):
    start(tasks.whose, "acme").cancel()
    before = rows_with(clinic.app, "acme")
    with socket.socket() as held:  # bound, so that no other test's server takes the port
        held.bind(("127.0.0.1", 0))
        monkeypatch.setenv("TEMPORAL_ADDRESS", f"127.0.0.1:{held.getsockname()[1]}")
        said = operator("prune", "--tenant", "acme", status=2)
        assert "No run was removed" in said and "nothing answers" in said
        assert rows_with(clinic.app, "acme") == before
        assert operator("prune", "--older-than", "0s", "--json")["runs"] == 1


@on_both
def test_runs_from_before_the_app_had_tenants_are_erased_too(clinic, operator):
    for whom in ("acme", "globex"):
        start(tasks.whose, whom).cancel()
    db = clinic.app.binding.db
    with db.write() as connection:
        connection.execute(db.tables.runs.update().values(tenant=None))
    assert "2 runs from before" in operator("prune", "--tenant", "acme", "--dry-run")
    assert operator("prune", "--tenant", "acme", "--keep-histories", "--json")["runs"] == 1
    assert [run.tenant for run in clinic.app.list_runs()] == ["globex"]
