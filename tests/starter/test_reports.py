"""How commands find a run, and what they record and export."""

import csv
import json
import re
from contextvars import ContextVar
from datetime import timedelta
from urllib.parse import quote

import httpx
import pytest

from corral.ops.audit import login
from corral.store import identities
from tests import bank as tasks
from tests.programs import is_open
from tests.shop import open_accounts
from tests.support import on_both, until, workflow_of


def rewrite(bank, run, **columns):
    db = bank.app.binding.db
    with db.write() as connection:
        connection.execute(db.tables.runs.update().filter_by(id=run.id).values(columns))


@on_both
def test_a_run_goes_by_a_unique_prefix_or_its_workflow(command, bank):
    run = tasks.add.start()
    workflow = workflow_of(bank.app, run)
    for name in (run.id[:6], workflow, quote(workflow, ""), workflow.replace("@", "/lane-2@")):
        assert command("show", name, "--json")["id"] == run.id
    assert "There is no run" in command("show", run.id[:3], status=2)
    rewrite(bank, tasks.add.start(), id=run.id[:6] + "z")
    assert "Several runs begin with" in command("cancel", run.id[:6], status=2)
    assert not bank.app.list_runs(status="cancelled")


def test_a_lines_workflow_means_the_line(command, bank):
    first, second, other = (tasks.post.using(after=60).start(key, 1) for key in (1, 1, 2))
    line = workflow_of(bank.app, first)
    assert "another database" in command("pause", f"{line}0", status=2)
    command("pause", line)
    assert [run.info().status for run in (first, second, other)] == ["paused", "paused", "pending"]
    command("cancel", line)
    assert command("show", line, "--json")["status"] == "cancelled"
    assert other.info().status == "pending"


@on_both
def test_who_did_what_commits_with_the_deed(command, bank):
    start = ("run", "note", "text=a", "--detach", "--dedupe-key", "once")
    run = command(*start).split()[0]
    command(*start)
    command("retry", run, status=2)
    command("reschedule", run, "--at", "2090-01-01T10:00+01:00")
    command("cancel", "--task", "note", "--yes")
    command("cancel", run, status=1)
    did = re.findall(rf"Z  {login()}  command line  (.*)", command("show", run))
    assert did == ["started", "rescheduled to 2090-01-01 09:00:00Z", "cancelled"]


def test_results_carried_values_and_the_result_in_json(command, bank, monkeypatch, tmp_path):
    monkeypatch.setattr(bank.app.registry, "carry", [shop := ContextVar("shop")])
    monkeypatch.setattr(bank.app.registry, "by_name", dict(bank.app.registry.by_name))

    @bank.app.bulk(over=range(-1, 24))
    def label(ctx, number: int) -> str:
        return f"={shop.get() + number}"

    run = command("run", "label", "--context", "shop=7", "--keep-results", "--detach").split()[0]
    bank.finish(bank.app.get_run(run))
    assert "There are more" in command("results", run)
    assert command("results", run, "--json")[-1] == {"item": 23, "result": "=30"}
    command("results", run, "--csv", "out.csv")
    plain = bank.run(tasks.note, "a").id
    assert "keeps no results" in command("results", plain, "--csv", "out.csv", status=2)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[:2] == [["item", "result"], ["-1", "'=6"]]
    open_accounts(bank, 1)
    assert command("show", bank.run(tasks.post, 1, 5).id, "--json")["result"] == 5


def test_the_time_left_ignores_a_pause(command, bank):
    open_accounts(bank, 601)
    run = tasks.add.using(interval=1).start()
    bank.work()
    until(lambda: run.info().done)
    rewrite(bank, run, started_at=bank.app.now() - timedelta(hours=8))
    assert re.search(r"Time left +(9\.\d|10\.\d) min", command("show", run.id))
    command("adjust", run.id[:8], "--interval", "1m")
    assert re.search(r"Time left +(9\.\d|10\.\d) h", command("show", run.id))


def test_show_says_which_way_a_bulk_run_takes(command, bank):
    open_accounts(bank, 50)
    assert re.search(
        r"Way +loaded and written together", command("show", bank.run(tasks.add_fast).id)
    )


def test_show_lists_a_flows_runs_and_compensations(command, bank, monkeypatch):
    monkeypatch.setattr(bank.app.registry, "by_name", dict(bank.app.registry.by_name))

    @bank.app.flow
    async def outer(flow) -> None:
        flow.compensate(tasks.note, "sorry")
        await flow.wait(flow.start(tasks.approve))

    run = outer.start()
    bank.settle()
    (inner,) = command("list", "--started-by", run.id, "--json")
    shown = command("show", run.id)
    assert f"{inner['id']}  approve  pending" in shown and "note  not run" in shown


def test_schedules_are_listed_steered_and_checked(command, bank, monkeypatch):
    monkeypatch.setattr(bank.app.registry, "by_name", dict(bank.app.registry.by_name))
    monkeypatch.setattr(bank.app.registry, "schedules", {})
    bank.app.schedule("yearly", tasks.complain, cron="0 2 1 7 *", tz="Europe/Paris")
    bank.settle()
    assert "Give none" in command("run", "--schedule", "yearly", "--retries", "0", status=2)
    ids = [command("run", "--schedule", "yearly", "--detach").split()[0] for _ in range(2)]
    bank.settle()
    assert [run["id"] for run in command("list", "--schedule", "yearly", "--json")] == ids[::-1]
    assert re.search(rf"active +\d+-07-01 00:00:00Z +failed \({ids[1]}", command("schedules"))
    assert "yearly has failed 2 times in a row" in command("doctor", status=1)
    assert command("pause", "--schedule", "yearly", "--json")["status"] == "paused"
    assert command("resume", "--schedule", "yearly", "--json")["status"] == "active"
    assert "Did you mean yearly?" in command("pause", "--schedule", "yearl", status=2)


def test_a_database_alone_is_enough_to_steer(bank, fleet, database):
    run = tasks.add.start()
    alone = {"CORRAL_APP": None, "CORRAL_DATABASE_URL": None}
    assert fleet.json("cancel", run.id, "--database", database, **alone)["status"] == "cancelled"
    assert "not both" in fleet.run("list", "--app=a.py", f"--database={database}", status=2).stderr


def test_doctor_names_retries_and_former_workflows(command, bank, monkeypatch, corral_temporal):
    monkeypatch.setenv("TEMPORAL_ADDRESS", corral_temporal.options["target_host"])
    db, run = bank.app.binding.db, tasks.approve.start()
    bank.settle()
    former = identities.current(db)
    wait = {"kind": "retry", "subject": "an outage", "detail": "no route to host"}
    with db.write() as connection:
        connection.execute(db.tables.meta.update().values(app_id="renamed"))
        connection.execute(
            db.tables.workers.insert(),
            {"id": "w", "seen_at": bank.app.now(), "tasks": "[]"}
            | {"retrying": json.dumps({f"approve/{run.id}": wait})},
        )
    until(lambda: f"corral-{former}" in command("doctor", status=1))
    assert "after an outage: no route to host" in command("doctor", status=1)


@pytest.mark.parametrize("name", ["ui", "dev"])
@pytest.mark.long
def test_ui_and_dev_serve_the_dashboard(fleet, bank, name):
    code = fleet.folder / "desk.py"
    code.write_text("from tests.bank import app\n")
    process = fleet.spawn(name, "--app", "desk.py", "--port", "0")
    address = until(lambda: re.search(r"http://\S+token=\S+", process.said()))[0]
    tasks_page = address.partition("?")[0] + "tasks"
    once = {"Connection": "close"}
    with httpx.Client(headers=once, trust_env=False, follow_redirects=True, timeout=60) as browser:
        assert browser.get(tasks_page).status_code == 403
        assert browser.get(address).status_code == 200
        if name == "dev":
            until(lambda: "Workers are ready" in process.said())
            code.write_text(f"{code.read_text()}@app.action\ndef fresh(ctx): ...\n")
            until(lambda: "The code has changed" in process.said())
            assert "fresh" in browser.get(tasks_page).text
    process.terminate()
    assert process.wait(60) == 0, process.said()
    assert not is_open(httpx.URL(address).port)
    if name == "dev":  # A page that is open goes on working after a restart.
        process = fleet.spawn(name, "--app", "desk.py", "--port", "0")
        token = until(lambda: re.search(r"token=\S+", process.said()))[0]
        until(lambda: "Workers are ready" in process.said())
        process.terminate()
        assert address.endswith(token) and process.wait(60) == 0
