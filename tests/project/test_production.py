"""What docs/production.md says of PgBouncer, backups and metrics."""

import contextlib
import re
import sys
import urllib.request
from pathlib import Path

import pytest
from sqlalchemy import make_url, text

from corral.store import identities
from tests import bank
from tests.fleet import Fleet
from tests.pooler import pooler
from tests.programs import postgres_tool
from tests.servers import HOST, free_port
from tests.shop import Base, balances, numbers, open_accounts, texts
from tests.support import histories, on_postgres, until, workflow_of

pytestmark = pytest.mark.long


@pytest.fixture
def app():
    return bank.app


@pytest.fixture
def pooled(database):
    """The URL of `database` through PgBouncer in transaction mode."""
    with pooler(database) as url:
        yield url


@pytest.fixture
def bounced(pooled, corral, fleet):
    """A kit and a worker that know the database only through PgBouncer."""
    kit = corral(bank.app, Base.metadata, database=pooled)
    fleet.worker(CORRAL_DATABASE_URL=pooled)
    return kit


@on_postgres
def test_every_kind_of_run_works_through_pgbouncer(bounced):
    open_accounts(bounced, 100)
    for start in (bank.add.start, bank.add_fast.start, lambda: bank.count.start(20)):
        assert start().wait(90).status == "complete"
    assert balances(bounced) == [22] + [2] * 99

    jobs = [bank.post.start(2, amount) for amount in range(1, 11)]
    assert [job.result(90) for job in jobs] == [2 + n * (n + 1) // 2 for n in range(1, 11)]

    flow = bank.approve.start()
    flow.send("approved", True)
    assert flow.result(90) == "yes"
    assert texts(bounced)[10:] == ["a", "b", "yes"]


@on_postgres
def test_a_hot_row_gets_the_right_sum_through_pgbouncer(bounced):
    open_accounts(bounced, 1)
    payments = [bank.Payment(account_id=1, amount=1)] * 300
    info = bank.pay.using(over=payments, commit_every=1).start().wait(120)
    assert (info.status, balances(bounced)) == ("complete", [300])
    assert info.workload.calls < 330


@on_postgres
def test_cancel_ends_a_hung_handler_through_pgbouncer(bounced, tmp_path):
    open_accounts(bounced, 1)
    hung = bank.post.start(1, 100, held=True)
    until((tmp_path / "post-old.here").exists)
    [backend] = bounced.scalars(
        "SELECT DISTINCT pid FROM pg_locks WHERE relation = 'account'::regclass "
        "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    )

    hung.cancel()
    assert not bounced.scalars(f"SELECT 1 FROM pg_locks WHERE pid = {backend}")
    assert bank.post.start(1, 1).result(90) == 1

    (tmp_path / "post-old.go").touch()
    assert bank.post.start(1, 1).result(90) == 2
    assert (hung.info().status, numbers(bounced)) == ("cancelled", [1, 2])


@pytest.fixture
def second_database(cluster, database):
    name = f"{make_url(database).database}_copy"
    with cluster.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    yield make_url(database).set(database=name).render_as_string(hide_password=False)
    with cluster.connect() as connection:
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


@on_postgres
def test_a_restored_copy_finishes_its_runs_and_leaves_the_original_alone(
    kit, database, second_database, fleet, corral, corral_temporal, tmp_path
):
    open_accounts(kit, 200)
    fleet.worker()
    bulk, flow = bank.add.start(hold_at=100), bank.approve.start()
    until(lambda: (tmp_path / "add.here").exists() and flow.info().done == 2)
    until(lambda: balances(kit)[0])
    jobs = [bank.post.start(1, 10, held=True), bank.post.start(1, 100)]
    until((tmp_path / "post-old.here").exists)
    ids = [run.id for run in (bulk, flow, *jobs)]

    def finish(kit, folder, approved):
        (folder / "add.go").touch()
        (folder / "post-old.go").touch()
        bank.app.get_run(flow.id).send("approved", approved)
        assert {bank.app.get_run(each).wait(120).status for each in ids} == {"complete"}
        assert balances(kit) == [111] + [1] * 199
        assert [number for number in numbers(kit) if number] == [11, 111]
        return [each for each in texts(kit) if not each.startswith("old")]

    postgres_tool("pg_dump", database, "--format=custom", f"--file={tmp_path}/backup")
    postgres_tool("pg_restore", second_database, "--exit-on-error", tmp_path / "backup")
    original = identities.current(bank.app.binding.db)
    (folder := tmp_path / "copy").mkdir()
    with (
        contextlib.closing(corral(bank.app, database=second_database)) as copy,
        contextlib.closing(Fleet(folder, fleet.environment)) as copiers,
    ):
        assert identities.current(bank.app.binding.db) != original
        copiers.worker(CORRAL_DATABASE_URL=second_database)
        assert finish(copy, folder, approved=False) == ["a", "b", "no"]
        strangers = actors(histories(corral_temporal, bank.app))

    untouched = histories(corral_temporal, bank.app)
    assert workflow_of(bank.app, bulk) in {history.workflow_id for history in untouched}
    assert strangers and strangers.isdisjoint(actors(untouched))
    assert not any(bank.app.get_run(each).info().status.final for each in ids)
    assert finish(kit, tmp_path, approved=True) == ["a", "b", "yes"]


def actors(found):
    """The processes that started, signalled or worked for these workflows."""
    return {who for each in found for who in re.findall(r'"identity": "(\d+)@', each.to_json())}


@on_postgres
def test_an_older_backup_restored_in_place_goes_on_under_a_new_identity(
    kit, database, fleet, tmp_path
):
    flow = bank.approve.start()
    postgres_tool("pg_dump", database, "--format=custom", f"--file={tmp_path}/backup")
    workers = fleet.worker()
    until(lambda: flow.info().waiting_for == "the message approved")
    fleet.kill(workers)

    postgres_tool("pg_restore", database, "--clean", "--exit-on-error", tmp_path / "backup")
    with kit.session() as session:
        session.execute(text("UPDATE corral_data.meta SET app_id = md5(random()::text)"))
    assert texts(kit) == []
    fleet.worker()
    flow.send("approved", True)
    assert flow.result(90) == "yes"
    assert texts(kit) == ["a", "b", "yes"]


def test_metrics_are_served_on_loopback(kit, fleet):
    port = free_port()
    fleet.worker(f"--metrics={port}")
    bank.note.start("counted").result(90)

    def scrape():
        with urllib.request.urlopen(f"http://{HOST}:{port}/metrics", timeout=30) as page:
            return page.read().decode()

    until(lambda: re.search(r'temporal_workflow_completed\{.*workflow_type="Action"', scrape()))
    assert "temporal_worker_task_slots_available" in scrape()
    assert "temporal_activity_schedule_to_start_latency" in scrape()
    if sys.platform == "linux":
        listening = re.findall(rf"(\w+):{port:04X} 0+:0000 0A", Path("/proc/net/tcp").read_text())
        assert listening == ["0100007F"]  # 127.0.0.1
