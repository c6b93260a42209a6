"""Commands and pages show a run's progress, and the everyday options of runs and tasks."""

import functools
import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.starter import exports
from tests.starter.test_reports import rewrite
from tests.support import on_both, until
from tests.web.test_security import client

EXPIRY = datetime(2040, 1, 2, 3, 4, 5, tzinfo=UTC)
SETTINGS = {
    "Retries": "5",
    "Retry on": "TimeoutError, OSError",
    "Backoff": "2s to 5m",
    "Worker group": "mail",
}


@pytest.fixture
def kit(database, corral):
    return corral(exports.app, database=database)


@pytest.fixture
def command(kit, command_on):
    return functools.partial(command_on, "tests.starter.exports:app")


def facts(kit, command, run):
    """What both `corral show` and the run's page say, by label."""
    said = dict(re.findall(r"^(\S.*?)  +(.*)$", command("show", run.id), re.MULTILINE))
    return dict(said.items() & on_page(kit, f"/runs/{run.id}").items())


def on_page(kit, address):
    found = re.findall(r"<dt>(.*?)</dt><dd>(.*?)</dd>", client(kit).get(address).text)
    return {label: re.sub("<.*?>", "", text) for label, text in found}


def test_commands_and_pages_show_a_report_as_text_and_a_cancel_gets_through(kit, command):
    run, user = exports.export.start("<b>\x1b[2J"), client(kit)
    kit.work()
    until(lambda: run.info().progress)
    for said in (command("show", run.id), command("list")):
        assert r"1,500 of 6,000 (25%), <b>\x1b[2J" in said
    shown = command("show", run.id, "--json")["progress"]
    assert shown == {"done": 1500, "total": 6000, "note": r"<b>\x1b[2J"}
    for address in ("/runs", f"/runs/{run.id}"):
        page = user.get(address).text
        assert r"1,500 of 6,000 (25%), &lt;b&gt;\x1b[2J" in page and 'aria-valuenow="25"' in page
    command("cancel", run.id)
    assert run.info().status == "cancelled"


@pytest.mark.long
@on_both
def test_other_processes_watch_and_cancel_a_workers_call(kit, fleet, tmp_path):
    fleet.environment["CORRAL_APP"] = "tests.starter.exports:app"
    cancelled = exports.export.start()
    fleet.worker()
    until(lambda: cancelled.info().progress)
    fleet.run("cancel", cancelled.id)
    assert cancelled.info().status == "cancelled"
    watch = fleet.spawn("watch", exports.export.start().id, "--json")
    until(lambda: "export calculating: 1,500 of 6,000 (25%), rendering" in watch.said())
    (tmp_path / "go").touch()
    assert watch.wait(90) == 0
    ended = json.loads(watch.said()[watch.said().index("{") :])
    assert ended["progress"] == {"done": 6000, "total": 6000, "note": None}


def test_a_run_shows_the_options_that_are_set(kit, command):
    assert not facts(kit, command, exports.export.start()).keys() & {*SETTINGS, "Expires"}
    run = exports.send_reset.using(at=EXPIRY - timedelta(minutes=10)).start()
    expected = SETTINGS | {"Expires": "2040-01-02 03:04:05Z"}
    assert expected.items() <= facts(kit, command, run).items()
    assert command("show", run.id, "--json")["options"] == {
        "expires_at": "2040-01-02T03:04:05Z",
        "retries": 5,
        "retry_on": ["TimeoutError", "OSError"],
        "backoff": [2, 300],
        "worker_group": "mail",
    }
    run.cancel()
    assert "Expires" not in command("show", run.id)


def test_a_starts_own_options_show_without_the_tasks_code(kit, command):
    run = exports.send_reset.using(retries=2, backoff=(3, 9)).start()
    for task in ("send_reset", "gone"):
        rewrite(kit, run, task=task)
        assert {"Retries": "2", "Backoff": "3s to 9s"}.items() <= facts(kit, command, run).items()


def test_a_debounced_job_names_the_one_that_served_it(kit, command):
    early, late = exports.reindex.start(), exports.reindex.start()
    assert facts(kit, command, early)["Debounce"] == "5s"
    kit.app.clock.ahead += 6
    kit.finish(early)
    expected = {"Debounce": "5s", "Debounce at most": "1m", "Served by": late.id}
    assert expected.items() <= facts(kit, command, early).items()
    assert f'href="/runs/{late.id}"' in client(kit).get(f"/runs/{early.id}").text
    assert "Served by" not in command("show", late.id)


def test_a_task_shows_its_options(kit, command):
    assert on_page(kit, "/tasks/send_reset") == SETTINGS | {"Expires": "10m after it is due"}
    assert on_page(kit, "/tasks/reindex") == {"Debounce": "5s", "Debounce at most": "1m"}
    assert on_page(kit, "/tasks/export") == {}
    assert "Sends a link. [Expires: 10m after it is due; Retries: 5; " in command("tasks")
    options = {each["name"]: each["options"] for each in command("tasks", "--json")}
    assert (options["export"], options["reindex"]) == ({}, {"debounce": 5, "debounce_at_most": 60})
