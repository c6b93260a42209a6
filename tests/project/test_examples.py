"""The programs in examples/ work as their docstrings say."""

import shutil
import sys

import pytest

from tests.drivers import on_drivers, sql, url_for
from tests.fleet import ROOT

pytestmark = pytest.mark.long

CLIENT = """
from fastapi.testclient import TestClient
from ledger import api, app

with TestClient(api) as client:

    def submit(tenant, account, amount):
        url = f"/accounts/{account}/entries?amount={amount}"
        return client.post(url, headers={"X-Tenant": tenant})

    def look(tenant, entry):
        return client.get(f"/entries/{entry}", headers={"X-Tenant": tenant})

    ids = [submit("acme", 1, amount).json() for amount in (-80, -80, 60, -80)]
    assert submit("zeta", 2, 5).status_code == 202
    assert (submit("zeta", 1, 5).status_code, look("zeta", ids[0]).status_code) == (404, 404)
    for run in app.list_runs():
        app.get_run(run.id).wait(60)
    print([look("acme", each).json()["status"] for each in ids])
"""


@on_drivers("aiosqlite", "asyncpg")
def test_the_ledger_posts_each_tenants_entries_in_order(fleet, database, driver):
    shutil.copy(ROOT / "examples" / "ledger.py", fleet.folder)
    fleet.environment |= {
        "CORRAL_APP": "ledger.py",
        "CORRAL_DATABASE_URL": None,
        "LEDGER_URL": url_for(database, driver).render_as_string(hide_password=False),
    }

    def python(*arguments):
        process = fleet.spawn(*arguments, program=[sys.executable])
        assert process.wait(120) == 0, process.said()
        return process.said()

    python("ledger.py")
    fleet.worker()
    assert "['complete', 'failed', 'complete', 'complete']" in python("-c", CLIENT)
    assert sql(database, "SELECT balance FROM account ORDER BY id") == [0, 105]
