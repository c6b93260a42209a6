"""The figures for alerts that `corral worker --metrics` serves."""

import re
import subprocess
import urllib.request
from datetime import UTC, datetime, timedelta

import pytest

from corral import App
from corral.processes.metrics import family
from tests import bank as tasks
from tests.fleet import ROOT
from tests.processes import watched as watched_app
from tests.processes.ports import figures, get
from tests.programs import promtool
from tests.servers import HOST, free_port
from tests.shop import Account
from tests.support import on_postgres, until


def test_items_done_and_failed_by_task_and_the_age_of_the_oldest_due_run(bank, fleet):
    port = free_port()

    def figure(name, label=""):
        with urllib.request.urlopen(f"http://{HOST}:{port}/metrics", timeout=30) as page:
            found = re.search(
                rf"^\w*{name}\w*(?:{{.*{label}.*}})? (\S+)$", page.read().decode(), re.M
            )
        return float(found[1]) if found else None

    tasks.note.using(at=datetime.now(UTC) + timedelta(days=1)).start("not due")
    fleet.worker(f"--metrics={port}")
    bank.add(tasks.Account(id=1))
    payments = [{"account_id": 1, "amount": amount} for amount in (1, 2, -3)]
    tasks.pay.using(over=payments).start().wait(60)
    tasks.note.start("counted").result(60)
    until(lambda: figure("corral_items_done", 'task="note"') == 1, 30)
    assert figure("corral_items_done", 'task="pay"') == 2
    assert figure("corral_items_failed", 'task="pay"') == 1
    until(lambda: figure("corral_oldest_due_seconds") == 0, 30)

    App(bank.engine).action(name="unknown")(lambda ctx: None).start()
    until(lambda: figure("corral_oldest_due_seconds") > 0, 30)


@pytest.mark.long
@on_postgres
def test_calls_and_the_backlog_by_task(watched, fleet):
    port, tasks = free_port(), watched_app
    watched.add(Account(id=1))
    an_hour_ago = datetime.now(UTC) - timedelta(hours=1)
    other = App(watched.engine).action(name="unknown")(lambda ctx: None)
    unknown = other.using(at=an_hour_ago).start()
    tasks.nap.using(after=3600).start(0)
    runs = [
        tasks.nap.using(at=an_hour_ago - timedelta(hours=1)).start(0.3),
        *(task.start() for task in (tasks.stumble, tasks.collide, tasks.two_naps)),
        tasks.each.using(over=range(500)).start(),
        *tasks.post.start_many({"number": number} for number in range(50)),
    ]
    tasks.each.using(over=range(7), dry_run=True).start()
    fleet.worker(f"--metrics={port}")
    for run in runs:
        assert run.wait(90).status == "complete"

    def shows(wanted):
        """A call is counted just after its commit, and a slow reading of SQL is served late."""
        found = figures(port)
        print({name: found.get(name) for name in wanted if found.get(name) != wanted[name]})
        return wanted.items() <= found.items() and found

    found = until(
        lambda: shows(
            {
                'corral_items_done{task="each"}': 500,
                'corral_items_done{task="post"}': 50,
                'corral_items_failed{task="occupy"}': 0,
                'corral_call_duration_seconds_count{task="nap"}': 1,
                'corral_call_duration_seconds_bucket{task="nap",le="0.25"}': 0,
                'corral_call_duration_seconds_bucket{task="nap",le="300.0"}': 1,
                'corral_call_duration_seconds_count{task="two_naps"}': 2,
                'corral_call_wait_seconds_bucket{task="nap",le="3600.0"}': 0,
                'corral_call_wait_seconds_bucket{task="nap",le="+Inf"}': 1,
                'corral_call_wait_seconds_count{task="two_naps"}': 1,
                'corral_call_wait_seconds_count{task="stumble"}': 2,
                'corral_retries_total{task="stumble"}': 1,
                'corral_retries_total{task="collide"}': 0,
                'corral_conflicts_total{task="collide"}': 1,
                'corral_call_duration_seconds_count{task="collide"}': 2,
                'corral_call_wait_seconds_count{task="collide"}': 1,
                'corral_backlog_runs{task="nap",state="later"}': 1,
                'corral_backlog_runs{task="nap",state="due"}': 0,
                'corral_backlog_runs{task="unknown",state="due"}': 1,
                'corral_overdue_runs{task="unknown"}': 1,
                'corral_task_workers{task="unknown"}': 0,
                'corral_task_workers{task="nap"}': 1,
            }
        )
    )
    # Calls that share a transaction may be made again.
    assert found['corral_call_duration_seconds_count{task="each"}'] >= 500
    assert 1 <= found['corral_call_wait_seconds_count{task="each"}'] < 10
    assert found['corral_call_wait_seconds_count{task="post"}'] >= 50
    assert found['corral_call_wait_seconds_sum{task="nap"}'] > 7200
    assert found['corral_backlog_age_seconds{task="unknown"}'] > 3600
    assert found["corral_oldest_due_seconds"] > 3600

    served = {name.partition("{")[0] for name in found}
    for page in ("deploy/alerts.yml", "docs/monitoring.md"):
        used = set(re.findall(r"\bcorral_\w+", (ROOT / page).read_text()))
        assert used and not {each for each in used if {each, f"{each}_count"}.isdisjoint(served)}
    for state in re.findall(r'state="(\w+)"', (ROOT / "deploy/alerts.yml").read_text()):
        assert f'corral_backlog_runs{{task="nap",state="{state}"}}' in found

    unknown.cancel()
    gone = ['corral_overdue_runs{task="unknown"}', 'corral_backlog_age_seconds{task="unknown"}']
    until(lambda: shows(dict.fromkeys([*gone, "corral_oldest_due_seconds"], 0)))

    # Its status is 1 for a page that it can't read, and 3 for names that are not in its style.
    page = get(port, "/metrics")[1]
    checked = subprocess.run([promtool(), "check", "metrics"], input=page.encode(), timeout=150)
    assert checked.returncode in (0, 3)


def test_a_label_stays_text():
    served = family("name", "gauge", "About", [("", {"task": 'a"b\\c\nd'}, 1)])
    assert served.splitlines()[-1] == r'name{task="a\"b\\c\nd"} 1'
