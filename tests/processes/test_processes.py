"""Real worker processes that die, drain and are replaced."""

import contextlib
import os
import signal
import sqlite3
import sys

import pytest

from tests import bank as tasks
from tests.fleet import ROOT
from tests.servers import Postgres, Temporal
from tests.shop import Base, balances, numbers, open_accounts, texts
from tests.support import histories, on_both, on_postgres, until, wait_while_it_moves

pytestmark = pytest.mark.long


@on_both
def test_a_death_between_the_commit_and_temporal_debits_once(bank, fleet):
    open_accounts(bank, 1, balance=100)
    worker = fleet.worker()
    assert tasks.debit_and_die.start().wait(90).status == "complete"
    assert balances(bank) == [90]
    until(lambda: "is replaced" in worker.said())


@on_both
def test_a_flows_batch_lands_once_though_its_worker_dies_after_the_commit(bank, fleet):
    fleet.worker()
    run = tasks.approve.start(then_die=True)
    run.send("approved", True)
    assert (run.result(90), texts(bank)) == ("yes", ["a", "b", "yes"])
    assert (fleet.folder / "died").exists()


@on_both
def test_three_kills_during_a_run_change_each_row_once(bank, fleet):
    open_accounts(bank, 5000)
    run = tasks.add.start()
    for _ in range(3):
        worker, goal = fleet.worker(), run.info().done + 300
        until(lambda: run.info().done > goal)  # noqa: B023
        fleet.kill(worker)
    assert run.info().done < 5000
    fleet.worker()
    assert run.wait(180).done == 5000
    assert balances(bank) == [1] * 5000


@on_both
def test_sigterm_in_a_batch_drains_it(bank, fleet):
    open_accounts(bank, 5000)
    worker, run = fleet.worker(), tasks.add_fast.start(hold_at=1500)
    until((fleet.folder / "add.here").exists)
    worker.send_signal(signal.SIGTERM)
    until(lambda: "Stopping" in worker.said())
    (fleet.folder / "add.go").touch()
    assert worker.wait(60) == 0
    assert balances(bank)[1499] == 1
    fleet.spawn(program=(sys.executable, ROOT / "worker.py"))
    assert (run.wait(90).workload.calls, balances(bank)) == (5000, [1] * 5000)


@on_both
def test_a_line_drains_unaided_on_new_code_after_a_kill(bank, fleet):
    open_accounts(bank, 1)
    worker = fleet.worker()
    tasks.post.start(1, 10, held=True)
    last = tasks.post.start(1, 1)
    until((fleet.folder / "post-old.here").exists)
    fleet.kill(worker)
    (fleet.folder / "post-new.go").touch()
    fleet.worker(BANK_RELEASE="new")
    assert last.result(90) == 11
    assert (texts(bank), numbers(bank)) == (["new 1", "new 1"], [10, 11])


@on_postgres
def test_a_frozen_worker_cannot_commit_after_its_job_was_taken_over(bank, fleet):
    open_accounts(bank, 1)
    frozen, run = fleet.worker(), tasks.post.start(1, 10, held=True)
    until((fleet.folder / "post-old.here").exists)
    os.killpg(frozen.pid, signal.SIGSTOP)
    for release in ("old", "new"):
        (fleet.folder / f"post-{release}.go").touch()
    fleet.worker(BANK_RELEASE="new")
    assert run.result(90) == 10
    os.killpg(frozen.pid, signal.SIGCONT)
    frozen.send_signal(signal.SIGTERM)
    assert frozen.wait(60) == 0
    assert (balances(bank), texts(bank)) == ([10], ["new 1"])


@on_postgres
@pytest.mark.parametrize("options", [{"concurrency": 1}, {}], ids=["one lane", "all lanes"])
def test_an_item_that_kills_its_process_fails_alone(bank, fleet, options):
    def deaths():
        return worker.said().count("is replaced")

    open_accounts(bank, 300)
    worker = fleet.worker()
    run = tasks.add_fast.using(**options).start(kill_at=150)
    assert wait_while_it_moves(run, lambda info: (info.done, min(deaths(), 20))).status == "failed"
    # Two deaths show that its range is at fault. The items before it then cost none.
    assert deaths() < (10 if options else 20)
    assert [(each.item, "died 5 times" in each.error) for each in run.failures()] == [(150, True)]
    assert balances(bank) == [int(n != 150) for n in range(1, 301)]


@on_postgres
def test_a_long_chain_goes_on_through_a_kill(bank, fleet):
    open_accounts(bank, 1)
    worker, run = fleet.worker(), tasks.count.start(5000)
    until(lambda: run.info().iterations > 500)
    fleet.kill(worker)
    fleet.worker()
    assert (run.wait(180).iterations, balances(bank)) == (5000, [5000])


@on_both
def test_chinooks_invoices_give_each_customer_the_right_running_balance(bank, fleet, shared):
    query = """SELECT CustomerId, cents, sum(cents) OVER (PARTITION BY CustomerId ORDER BY n)
               FROM (SELECT CustomerId, CAST(round(Total * 100) AS INTEGER) AS cents,
                            row_number() OVER (ORDER BY InvoiceDate, InvoiceId) AS n FROM Invoice)
               ORDER BY n"""
    source = f"file:{shared / 'chinook.sqlite'}?immutable=1"
    with contextlib.closing(sqlite3.connect(source, uri=True)) as chinook:
        invoices = chinook.execute(query).fetchall()
    open_accounts(bank, 59)
    with bank.session() as session:
        post = tasks.post.using(session=session)
        runs = [post.start(key, cents, held=n == 200) for n, (key, cents, _) in enumerate(invoices)]
    both = fleet.worker(processes=2)
    until((fleet.folder / "post-old.here").exists)
    fleet.kill(both)
    (fleet.folder / "post-old.go").touch()
    fleet.worker(processes=2)
    assert [run.result(120) for run in runs] == [balance for _, _, balance in invoices]
    assert len(numbers(bank)) == 412


def test_a_start_commits_while_temporal_is_down(bank, fleet, tmp_path):
    with Temporal(tmp_path / "temporal") as server:
        fleet.worker(TEMPORAL_ADDRESS=server.address)
        server.kill()
        run_id = fleet.run("run", "note", "text=once", "--detach").stdout.strip()
        server.start()
        bank.app.get_run(run_id).result(90)
    assert texts(bank) == ["once"]


def test_a_database_outage_fails_no_item_and_leaks_no_password(corral, fleet, corral_temporal):
    if not Postgres.available():
        pytest.skip("this test restarts a PostgreSQL of its own")
    with Postgres() as server:
        bank = corral(tasks.app, Base.metadata, database=server.url())
        fleet.environment["CORRAL_DATABASE_URL"] = server.url()
        open_accounts(bank, 200)
        worker, run = fleet.worker("--log-level=debug"), tasks.add.start(hold_at=100)
        until((fleet.folder / "add.here").exists)
        server.stop("immediate")
        (fleet.folder / "add.go").touch()
        until(lambda: "Work waits for it" in worker.said())
        said = [fleet.run("show", run.id, status=2), fleet.run("doctor", "--json", status=1)]
        server.start()
        assert (run.wait(90).status, balances(bank)) == ("complete", [1] * 200)

        leaky = tasks.leak.start()
        assert "://corral:***@" in leaky.wait(90).error
        said += [fleet.run(command, leaky.id, "--json") for command in ("show", "failures")]
        outputs = [worker.said(), *(each.stdout + each.stderr for each in said)]
        events = [e for each in histories(corral_temporal, bank.app) for e in each.events]
        assert server.password not in "".join(outputs)
        assert server.password.encode() not in b"".join(e.SerializeToString() for e in events)
