"""The programs in examples/ work as their docstrings say."""

import shutil
import sys

import pytest

from tests.drivers import on_drivers, sql, url_for
from tests.fleet import ROOT

pytestmark = pytest.mark.long

CLIENT = """
from decimal import Decimal

from fastapi.testclient import TestClient
from ledger import api, app, pay_interest

with TestClient(api) as client:

    def submit(user, account, amount, key):
        url = f"/accounts/{account}/entries?amount={amount}"
        return client.post(url, headers={"X-User": user, "Idempotency-Key": str(key)})

    def get(user, path):
        return client.get(path, headers={"X-User": user})

    ids = [submit("ann", 1, amount, n).json() for n, amount in enumerate((-80, -80, 60, -80))]
    assert submit("ann", 1, -80, 0).json() == ids[0]
    assert submit("ann", 1, -81, 0).status_code == 422
    assert submit("zoe", 1, 5, 0).status_code == 404
    other = submit("zoe", 2, 5, 0).json()
    for path in ("/jobs/", "/tasks/runs/"):
        seen = {
            user: [get(user, path + each).status_code for each in (ids[0], other)]
            for user in ("ann", "zoe", "operator", "eve")
        }
        assert list(seen.values()) == [[200, 404], [404, 200], [200, 200], [401, 401]], seen
    app.get_run(other).wait(60)
    pay_interest.using(context={"tenant": "zeta"}).start(Decimal("0.2")).result(60)
    for run in app.list_runs():
        app.get_run(run.id).wait(60)
    print([get("ann", f"/jobs/{each}").json()["status"] for each in ids])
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
    assert sql(database, "SELECT balance FROM account ORDER BY id") == [0, 126]
