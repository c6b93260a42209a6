"""Last night's failures, paused lines and tomorrow's ticks can each be found."""

import html
import re
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta

from corral import App
from corral.store import searches
from tests.shop import Base
from tests.support import on_both
from tests.web import store
from tests.web.hosts import acting_for, hosted
from tests.web.test_findings import ended, listed, text_of
from tests.web.test_security import client


def resumes(user, query=""):
    form = r'action="([^"]+)">[^/]*<button aria-label="Resume ([^"]+)"'
    found = re.findall(form, user.get(f"/queues?{query}").text)
    return {html.unescape(name): html.unescape(address) for address, name in found}


@on_both
def test_runs_are_found_by_when_they_ended_however_long_ago_they_began(kit, monkeypatch):
    monkeypatch.setattr(searches, "WINDOW", 2)
    user, (nightly, old, *new) = client(kit), [store.charge.start(f"c{n}", 1) for n in range(6)]
    ended(kit.app, [nightly], "failed", days_ago=0.5)
    ended(kit.app, [old], "failed", days_ago=3)
    ended(kit.app, new, "failed")
    night = "status=failed&finished_after=-1d&finished_before=-1h"
    assert listed(user, f"/runs?{night}") == {nightly.id}
    assert listed(user, "/runs?finished_before=-2d") == {old.id}
    assert "Older" in user.get("/runs?finished_after=-4d").text
    asked = text_of(user.get(f"/matching/retry?{night}").text)
    assert "matches 1 run " in asked and "Finished before" in asked
    assert "Finished from must be a time" in user.get("/runs?finished_after=dusk").text


@on_both
def test_paused_lines_are_listed_found_and_resumed(kit):
    user, job = client(kit), store.charge.start("ann lee ", 1)
    for key in ("ann lee ", "bob", "no job & odd"):
        store.ledger.pause(key)
    store.ledger.pause()
    assert [*resumes(user)] == [
        "ledger",
        "ledger / ann lee ",
        "ledger / bob",
        "ledger / no_job_odd",
    ]
    assert [*resumes(user, "key=bob")] == ["ledger", "ledger / bob"]
    assert [*resumes(user, "with_jobs=on")] == ["ledger", "ledger / ann lee "]
    onlooker = client(kit, lambda request, action, task: action == "view" and "Bo")
    assert "ledger / bob" in onlooker.get("/queues").text and not resumes(onlooker)
    assert onlooker.post(by_name := resumes(user)["ledger / no_job_odd"]).status_code == 403
    for address in resumes(user).values():
        assert user.post(address, data={"x": "1"}).is_redirect
    assert "No line is paused" in user.get("/queues").text and job.info().status == "pending"
    assert user.post(by_name).status_code == 409


def test_many_paused_lines_come_in_pages(kit):
    for key in range(30):
        store.ledger.pause(key)
    user = client(kit)
    assert "30 pauses in all" in user.get("/queues").text
    assert len(resumes(user)) == 25 and len(resumes(user) | resumes(user, "skip=25")) == 30


@on_both
def test_a_tenant_sees_and_resumes_only_its_own_pauses(database, corral):
    app = App(tenant=ContextVar("tenant"))
    mail = app.queue("mail", key="to")
    mail.task(name="send")(lambda ctx, to: None)
    corral(app, Base.metadata, database=database)
    for tenant in ("acme", "ACME", "x/acme"):
        with acting_for(app.registry.tenant, tenant):
            mail.pause(f"{tenant} key"), mail.pause()
    ours, operator = hosted(app, "acme"), hosted(app, None)
    assert [*resumes(ours)] == ["mail", "mail / acme_key"]
    assert ours.get("/queues").text.count(">Resume<") == 2
    assert ours.post(resumes(operator)["mail / ACME_key"]).status_code == 409
    for address in resumes(ours).values():
        assert ours.post(address).is_redirect
    assert operator.get("/queues").text.count(">Resume<") == 4
    mail.pause()
    assert "whole queue, for all tenants" in ours.get("/queues").text and not resumes(ours)


def test_due_shows_the_ticks_that_a_filter_matches(database, corral):
    app = App()
    send = app.queue("mail", key="to").task(name="send")(lambda ctx, to: None)
    app.schedule("digest", send, cron="0 */6 * * *", args={"to": "ann"})
    app.schedule("sweeping", app.action(name="sweep")(lambda ctx: None), cron="0 3 * * *")
    user, day = client(corral(app, database=database)), datetime.now(UTC).date() + timedelta(2)

    def ticks(**given):
        page = user.get("/due", params=given).text.partition('id="ticks"')[2]
        return re.findall(r'<strong>(\w+)</strong> <span.*?datetime="(.{16})', page), page

    found, page = ticks(due_after=f"{day}T00:00", due_before=f"{day + timedelta(1)}T00:00")
    assert found == [("digest", f"{day}T00:00"), ("sweeping", f"{day}T03:00")]
    assert "and 3 more" in page
    assert ticks(due_after=f"{day}T01:00", due_before=f"{day}T03:00")[0] == []
    for given in ({"task": "send"}, {"queue": "mail"}, {"key": "ann"}, {"schedule": "digest"}):
        assert [name for name, _ in ticks(**given)[0]] == ["digest"]
    assert ticks(key="bob")[0] == []
