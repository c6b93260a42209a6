"""A run's priority: chosen at its start, shown, and adjusted."""

import re

from corral import App, Context
from tests.web import store
from tests.web.test_security import SHEET, client


def test_a_start_has_the_chosen_priority_or_else_its_decorators(database, corral):
    app = App()

    @app.action(priority="high")
    def send_reset(ctx: Context) -> None: ...

    user = client(corral(app, database=database))
    assert '<option value="">high</option>' in user.get("/tasks/send_reset").text
    for chosen in ("", "low", "normal"):
        user.post("/tasks/send_reset", data={"priority": chosen})
    assert user.post("/tasks/send_reset", data={"priority": "urgent"}).status_code == 422
    assert [run.priority for run in app.list_runs()] == ["normal", "low", "high"]
    assert re.findall(r"(\w+) priority", user.get("/runs").text) == ["low", "high"]


def test_a_confirmed_preview_keeps_its_priority(kit):
    user = client(kit)
    sent = user.post("/tasks/import_prices", data={"priority": "low"}, files={"file": SHEET})
    kit.settle()
    real = user.post(f"{sent.headers['location']}/confirm", follow_redirects=True)
    assert "<dt>Priority</dt><dd>low<" in real.text
    assert [run.priority for run in kit.app.list_runs()] == ["low", "low"]


def test_any_live_run_takes_a_priority_and_only_a_bulk_run_a_pace(kit):
    user, options = client(kit), {"after": 3600, "priority": "low"}
    job, bulk = store.charge.using(**options).start("Al", 1), store.publish.using(**options).start()
    assert f"/runs/{job.id}/adjust" in user.get(f"/runs/{job.id}").text
    form = user.get(f"/runs/{job.id}/adjust").text
    assert '<option value="low" selected>' in form and "concurrency" not in form
    assert "low, as it is" in user.get(f"/runs/{bulk.id}/adjust").text
    assert user.post(f"/runs/{bulk.id}/adjust", data={"concurrency": "2"}).is_redirect
    assert bulk.info().priority == "low"
    for run in (job, bulk):
        page = user.post(f"/runs/{run.id}/adjust", data={"priority": "high"}, follow_redirects=True)
        assert run.info().priority == "high" and "to priority=high" in page.text
