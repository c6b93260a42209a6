"""The figures for alerts that `corral worker --metrics` serves."""

import re
import urllib.request
from datetime import UTC, datetime, timedelta

from corral import App
from tests import bank as tasks
from tests.servers import HOST, free_port
from tests.support import until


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
