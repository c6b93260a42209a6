"""Who sees which tenants, and what the pages offer to someone who sees them all."""

import html
import re
from contextvars import ContextVar
from datetime import timedelta
from types import SimpleNamespace

import pytest
from sqlalchemy import select
from starlette.testclient import TestClient

from corral import App, Context
from corral.store import workers
from corral.web import alone
from tests.support import on_both, until
from tests.web import store
from tests.web.hosts import OURS, acting_for, hosted
from tests.web.test_security import client

tenant = ContextVar("tenant")


@pytest.fixture
def app():
    return App(tenant=tenant)


@pytest.fixture
def tasks(app):
    @app.queue("wallet", key="user", on_failure="hold").task
    def spend(ctx: Context, user: int, note: str = "") -> None:
        if note == "fails":
            raise ValueError("No credit")

    @app.queue("mail").task
    def send(ctx: Context, note: str = "") -> None: ...

    @app.action(needs_tenant=False)
    def vacuum(ctx: Context) -> None: ...

    @app.action(context={"tenant": "globex"})
    def bill(ctx: Context) -> None: ...

    @app.bulk(over=select(store.Product), database_only=True)
    def reprice(ctx: Context, product: store.Product) -> None: ...

    app.schedule("hoover", vacuum, cron="0 0 1 7 *")
    app.schedule("digest", send.using(context={"tenant": "acme"}), cron="0 0 1 7 *")
    return SimpleNamespace(spend=spend, send=send, vacuum=vacuum)


@pytest.fixture
def kit(app, tasks, database, corral):
    return corral(app, store.Base.metadata, database=database)


@pytest.fixture
def jobs(kit, tasks):
    """Each tenant has a job for later, in its line of user 9."""
    return {
        name: tasks.spend.using(context={"tenant": name}, after=3600).start(9, f"of-{name}")
        for name in ("acme", "globex")
    }


def shown(answer):
    assert answer.status_code == 200, answer.text
    return set(re.findall(r"of-(acme|globex)", answer.text))


def statuses(jobs):
    return [run.info().status for run in jobs.values()]


def buttons(answer):
    found = re.findall(r'method="post" action="([^"]+)">[^/]*<button[^>]*>([^<]+)', answer.text)
    return {label: html.unescape(address) for address, label in found}


def test_a_request_with_no_tenant_needs_view_all(app, jobs):
    refused = hosted(app, None, lambda request, action, task: action != "view_all" and "Ada")
    for answer in (refused.get("/runs"), refused.post(f"/runs/{jobs['acme'].id}/cancel")):
        assert answer.status_code == 403
        assert "view_all" in answer.text and "variable tenant is not set" in answer.text
    assert statuses(jobs) == ["pending", "pending"]
    assert shown(hosted(app, None).get("/runs")) == {"acme", "globex"}
    assert shown(hosted(app, "acme").get("/runs")) == {"acme"}


@pytest.mark.parametrize("value", ["", 1.5])
def test_a_value_that_is_no_tenant_shows_nothing(app, jobs, value):
    answer = hosted(app, value).get("/runs")
    assert answer.status_code == 422 and "A tenant must be" in answer.text


def test_an_app_without_tenants_is_never_asked_view_all(database, corral):
    asked, kit = set(), corral(store.app, store.Base.metadata, database=database)
    page = client(kit, lambda request, action, task: asked.add(action) or "Ada").get("/runs")
    assert asked == {"view"} and "enant" not in page.text


@pytest.mark.parametrize("is_async", [False, True])
def test_authorize_may_set_the_tenant_when_it_is_first_asked(app, jobs, is_async):
    def browser(sets):
        def plain(request, action, task):
            if sets(action, task):
                tenant.set("acme")
            return "Ada"

        async def awaited(*question):
            return plain(*question)

        return hosted(app, None, awaited if is_async else plain)

    early = browser(lambda action, task: True)
    assert shown(early.get("/runs")) == {"acme"}
    assert early.post("/tasks/vacuum").is_redirect and app.list_runs()[0].tenant == "acme"
    for late in (lambda action, task: task, lambda action, task: action == "view_all"):
        answer = browser(late).get("/runs")
        assert answer.status_code == 403 and "changed the tenant" in answer.text


def test_alone_it_shows_all_whatever_the_process_has_set(app, jobs):
    browser = TestClient(alone.guarded(app, "secret", 1), "http://localhost", headers=OURS)
    with acting_for(tenant, "acme"):
        browser.get("/?token=secret")
        assert shown(browser.get("/runs")) == {"acme", "globex"}
        assert browser.get("/tasks/spend").text.count('name="context.tenant"') == 1


def test_what_all_tenants_share_is_not_a_tenants_to_see(app, jobs):
    ours, operator = hosted(app, "acme"), hosted(app, None)
    assert "Workers are missing" in operator.get("/").text and "orkers" not in ours.get("/").text
    assert (operator.get("/workers").status_code, ours.get("/workers").status_code) == (200, 403)
    assert "hoover" in operator.get("/schedules").text
    assert "hoover" not in ours.get("/schedules").text
    assert ours.post("/schedules/hoover/start").status_code == 422


def test_only_who_sees_all_gets_the_link_to_temporal(kit, jobs):
    with kit.app.writing(None) as (db, connection):
        workers.sign_in(db, connection, "one", [], {}, ui="http://localhost")
        connection.execute(db.tables.workers.update().values(seen_at=kit.app.now() + timedelta(1)))
    address = f"/runs/{jobs['acme'].id}"
    assert "Open in Temporal" in hosted(kit.app, None).get(address).text
    assert "Open in Temporal" not in hosted(kit.app, "acme").get(address).text


def test_who_sees_all_is_told_each_tenant_and_filters_by_it(app, jobs):
    operator, link = hosted(app, None), '?tenant=acme">acme<'
    for address in ("/runs", "/due", f"/runs/{jobs['acme'].id}", "/schedules", "/tasks/spend"):
        assert link in operator.get(address).text, address
    for address in ("/queues/wallet", "/queues/wallet?key=9"):
        assert link in operator.get(address).text, address
    for address in ("/runs?", "/due?", "/queues/wallet?key=9&"):
        assert shown(operator.get(f"{address}tenant=globex")) == {"globex"}
    cancel = re.search(r'href="(/matching/cancel[^"]+)', operator.get("/runs?tenant=globex").text)
    operator.post(html.unescape(cancel[1]))
    assert statuses(jobs) == ["pending", "cancelled"]


@on_both
def test_who_sees_all_pauses_one_tenants_line_or_queue(app, tasks, jobs):
    operator = hosted(app, None)
    assert buttons(operator.get("/queues/wallet?key=9")) == {}
    for query, what in (("key=9&", "the line"), ("", "the queue for this tenant")):
        page = operator.get(f"/queues/wallet?{query}tenant=acme")
        page = operator.post(buttons(page)[f"Pause {what}"], follow_redirects=True)
        assert statuses(jobs) == ["paused", "pending"]
        assert "Ada</strong> paused" in hosted(app, "acme").get(f"/queues/wallet?{query}").text
        operator.post(buttons(page)[f"Resume {what}"])
        assert statuses(jobs) == ["pending", "pending"]
    for name in jobs:
        tasks.send.using(context={"tenant": name}).start(f"of-{name}")
    assert operator.get("/queues/mail").text.count("/queues/mail?tenant=") == 2
    assert shown(operator.get("/queues/mail?tenant=acme")) == {"acme"}


def test_links_to_a_held_line_name_its_tenant(kit, tasks):
    held = tasks.spend.using(context={"tenant": "acme"}).start(9, "fails")
    kit.finish(held, "failed")
    operator, line = hosted(kit.app, None), "/queues/wallet?key=9&tenant=acme"
    for address in ("/", f"/runs/{held.id}", "/queues/wallet"):
        assert html.escape(line) in operator.get(address).text, address
    assert operator.post(f"/runs/{held.id}/cancel?back=line").headers["location"] == line


def test_a_tenant_is_told_of_a_pause_for_all_and_cannot_lift_it(app, jobs):
    operator, ours = hosted(app, None), hosted(app, "acme")
    operator.post(buttons(operator.get("/queues/wallet"))["Pause the queue for all tenants"])
    assert "paused for all tenants" in ours.get("/queues").text
    for query in ("", "?key=9"):
        page = ours.get(f"/queues/wallet{query}")
        assert "Only whoever runs the app can resume it" in page.text
        assert not any("Resume" in label for label in buttons(page))
        assert ours.post(f"/queues/wallet/resume{query}").status_code == 409
    assert "Resume" not in buttons(ours.get(f"/runs/{jobs['acme'].id}"))
    assert statuses(jobs) == ["paused", "paused"]


def test_who_sees_all_names_the_tenant_of_a_start(kit):
    operator = hosted(kit.app, None)
    for typed, error in (("", "This needs a value"), ("x" * 999, "A tenant must be")):
        answer = operator.post("/tasks/send", data={"context.tenant": typed})
        assert answer.status_code == 422 and error in answer.text
    for typed in ("acme", "7", "1e5"):
        operator.post("/tasks/send", data={"context.tenant": typed})
    operator.post("/tasks/vacuum"), operator.post("/tasks/bill")
    assert [run.tenant for run in kit.app.list_runs()] == ["globex", None, "1e5", "7", "acme"]


def test_a_tenant_starts_runs_only_for_itself(kit):
    ours = hosted(kit.app, "acme")
    assert "context.tenant" not in ours.get("/tasks/send").text
    ours.post("/tasks/send", data={"context.tenant": "globex"})
    assert ours.post("/tasks/bill").status_code == 403
    assert ours.post("/tasks/corral.modify").status_code == 404
    assert [run.tenant for run in kit.app.list_runs()] == ["acme"]


def test_one_form_that_is_sent_for_two_tenants_gives_each_a_preview(kit):
    def authorize(request, action, task):
        tenant.set(request.headers["x-tenant"])
        return "Ada"

    browser = hosted(kit.app, None, authorize)
    for name in ("acme", "globex", "acme"):
        browser.post("/tasks/reprice", data={"once": "1"}, headers={"x-tenant": name})
    assert [run.tenant for run in kit.app.list_runs()] == ["globex", "acme"]


def test_a_tenant_is_told_why_its_schedule_is_overdue(app, kit, monkeypatch):
    kit.work()
    until(lambda: app.get_schedule("digest").info().status == "active")
    later = app.now() + timedelta(days=400)
    monkeypatch.setattr(app, "clock", SimpleNamespace(now=lambda: later))
    page = hosted(app, "acme").get("/schedules").text
    assert "It is overdue" in page and "a worker with this definition" not in page


def test_a_limit_that_each_tenant_has_to_itself_says_so(app, kit):
    app.limit("shared", concurrency=2), app.limit("own", concurrency=3, per_tenant=True)
    page = hosted(app, "acme").get("/schedules").text
    assert "2 at a time<" in page and "3 at a time, for each tenant<" in page
