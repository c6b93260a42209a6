"""The overview, the Workers page and `doctor` say the same, and each count opens its own runs."""

import html
import json
import re
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta

import pytest
import typer

from corral import App, Context, Flow
from corral.model.waits import Wait, WaitKind
from corral.ops import health
from corral.starter import upkeep
from corral.starter.common import chosen
from corral.store import attention
from tests.shop import Base
from tests.support import on_both, until
from tests.web import desk, store
from tests.web.hosts import acting_for, hosted
from tests.web.test_security import client


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", page)).split())


def needs(user, address="/"):
    """The address that each finding opens, by its title."""
    found = re.findall(r'href="([^"]+)" aria-label="[\w ]+: ([^"]+)"', user.get(address).text)
    return {html.unescape(title): html.unescape(link) for link, title in found}


def listed(user, address):
    return set(re.findall(r'class="title" href="/runs/(\w+)', user.get(address).text))


def stored_as(app, runs, **columns):
    db = app.binding.db
    with db.write() as connection:
        which = db.tables.runs.c.id.in_([run.id for run in runs])
        connection.execute(db.tables.runs.update().where(which).values(columns))


def ended(app, runs, status, days_ago=0):
    at = datetime.now(UTC) - timedelta(days=days_ago)
    stored_as(app, runs, status=status, stage=None, finished_at=at)


@pytest.mark.long
@on_both
def test_all_three_report_whatever_is_stuck(database, corral, corral_temporal, monkeypatch, capsys):
    app = App()
    mail = app.queue("mail", key="to")
    send = mail.task(name="send")(lambda ctx, to: None)
    first = app.action(name="first")(lambda ctx: None)

    def replica_lag(session):
        raise ConnectionError("no `replica` answers")

    @app.bulk(throttle=[replica_lag])
    def backfill(ctx: Context, number: int) -> None: ...

    @app.action
    def invoice(ctx: Context, order: int) -> None: ...

    @app.flow
    async def onboard(flow: Flow) -> None: ...

    kit = corral(app, Base.metadata, database=database)
    kit.work()
    unreadable = App(kit.engine).action(name="invoice")(lambda ctx, basket: None).start("b")
    throttled = backfill.using(over=[1]).start()
    mail.pause()
    send.start("ann")
    first.using(at=app.now() - timedelta(hours=1), expires=1).start().wait(60)
    for run, kind in ((unreadable, WaitKind.ARGUMENTS), (throttled, WaitKind.THROTTLE)):
        until(lambda run=run, kind=kind: (wait := run.info().wait) and wait.kind is kind)
    # This is what a worker stores for a flow that has been edited.
    wait = Wait(kind=WaitKind.CODE, detail="a step differs").model_dump_json()
    stored_as(app, [onboard.using(after=3600).start()], wait=wait)

    user = client(kit)
    titles = needs(user).keys()
    assert titles >= {
        "1 run of invoice is stuck",
        "1 run of backfill is stuck",
        "1 run of onboard is stuck",
        "The queue mail is paused, and jobs wait in it",
        "1 run of first expired in the last week",
    }
    assert "no `replica` answers" in text_of(user.get("/").text)
    monkeypatch.setitem(vars(chosen), "app", app)
    monkeypatch.setenv("TEMPORAL_ADDRESS", corral_temporal.options["target_host"])
    capsys.readouterr()
    with pytest.raises(typer.Exit) as status:
        upkeep.doctor(json=True)
    doctor = {each["check"]: each for each in json.loads(capsys.readouterr().out)}
    assert status.value.exit_code == 1
    said = [line for c in doctor.values() if c["state"] != "ok" for line in c["says"].splitlines()]
    assert len(said) == len(titles) and needs(user, "/workers") == needs(user)
    assert all(any(line.startswith(title) for line in said) for title in titles)
    workers = text_of(user.get("/workers").text)
    for name in doctor.keys() - health.ONLY_IN_DOCTOR:
        assert f"{name.capitalize()} {doctor[name]['state']}" in workers
    assert doctor["paused lines"]["ok"] and doctor["expired runs"]["ok"]


@on_both
def test_each_count_opens_just_the_runs_that_it_counts(kit):
    app, user, hour_ago = kit.app, client(kit), datetime.now(UTC) - timedelta(hours=1)
    prices = store.import_prices.using(over=[store.NewPrice(product_id=1, price=1)])
    failed = [prices.start(), prices.start()]
    ended(app, [*failed, prices.using(dry_run=True).start()], "failed")
    ended(app, [prices.start()], "failed", days_ago=8)
    overdue = [store.charge.using(at=hour_ago).start(name, 1) for name in "ab"]
    store.charge.start("in time", 1), store.charge.using(at=hour_ago).start("paused", 1).pause()
    holding = [store.charge.start(name, 1) for name in "xyz"]
    stored_as(app, holding, status="failed", stage="head", finished_at=hour_ago)
    store.charge.using(at=hour_ago).start("x", 1)
    asking = [store.refund.start(order) for order in "123"][:2]
    stored_as(app, asking, stage="head", awaits='{"name": "verdict"}', endless=True)

    found = {re.sub(", by up to.*", "", title): link for title, link in needs(user).items()}
    for title, runs in {
        "2 runs of import_prices failed in the last week": failed,
        "2 runs of charge are overdue": overdue,
        "A failed charge holds 3 lines of ledger": holding,
        "2 runs of refund wait for an answer": asking,
    }.items():
        assert listed(user, found[title]) == {run.id for run in runs}, title
    cancel = found["2 runs of charge are overdue"].replace("/runs", "/matching/cancel")
    assert "matches 2 runs" in user.get(cancel).text and "are overdue" in user.get(cancel).text
    assert user.get("/runs?only=nonsense").status_code == 422


def test_a_count_that_has_reached_its_limit_says_so(kit, monkeypatch):
    monkeypatch.setattr(attention, "LATEST", 2)
    runs = [store.sync_stock.start(name) for name in "abc"]
    ended(kit.app, runs, "failed")
    assert "At least 2 runs of sync_stock failed in the last week" in needs(client(kit))
    ended(kit.app, runs[:1], "failed", days_ago=8)
    assert "2 runs of sync_stock failed in the last week" in needs(client(kit))


@on_both
def test_a_throttle_that_does_its_job_is_no_fault_and_is_noted_only_after_a_while(kit):
    wait = Wait(kind=WaitKind.THROTTLE, subject="lag", detail="9 s behind", since=kit.app.now())
    stored_as(kit.app, [store.publish.start()], wait=wait.model_dump_json(), status="calculating")
    names = ["stuck runs", "throttled runs"]
    assert [each.state for each in health.checks(kit.app, names)] == ["ok", "ok"]
    kit.app.clock.ahead += 600
    assert [each.state for each in health.checks(kit.app, names)] == ["ok", "note"]


@on_both
def test_a_visitor_is_told_only_of_their_own_tenant_and_tasks(database, corral):
    app = App(tenant=ContextVar("tenant"))
    mail = app.queue("mail", key="to")
    send = mail.task(name="send")(lambda ctx, to: None)
    secret = app.action(name="secret")(lambda ctx: None)
    corral(app, Base.metadata, database=database)
    for tenant, many in (("acme", 2), ("ACME", 3)):
        with acting_for(app.registry.tenant, tenant):
            wait = Wait(kind=WaitKind.CODE, detail=f"of {tenant}").model_dump_json()
            stored_as(app, [secret.start() for _ in range(many)], wait=wait)
            for to in range(many):
                send.start(to), mail.pause(to)

    ours = hosted(app, "acme")
    assert needs(ours).keys() == {
        "2 runs of secret are stuck",
        "Jobs wait in 2 paused lines of mail",
    }
    assert "ACME" not in ours.get("/").text
    assert len(listed(ours, needs(ours)["2 runs of secret are stuck"])) == 2
    assert ours.get(needs(ours)["Jobs wait in 2 paused lines of mail"]).text.count(">Resume<") == 2
    assert needs(hosted(app, "initech")) == {}
    assert "Jobs wait in 5 paused lines of mail" in needs(hosted(app, None))
    limited = hosted(app, None, lambda request, action, task: task != "secret" and "Ada")
    assert "secret" not in limited.get("/").text + limited.get("/workers").text


@on_both
def test_requests_need_a_person_until_they_are_decided(database, corral):
    kit = corral(desk.app, store.Base.metadata, database=database)
    ana, bob = desk.Person(kit, "ana"), desk.Person(kit, "bob")
    requests = [ana.start(desk.pay, amount=amount) for amount in (1, 2)]
    desk.pay.start(3)
    link = needs(bob.browser)["2 runs of pay wait for approval"]
    assert listed(bob.browser, link) == {run.id for run in requests}
    bob.decide(requests[0])
    assert needs(bob.browser)["1 run of pay waits for approval"] == f"/runs/{requests[1].id}"
    (check,) = health.checks(kit.app, ["awaited approvals"])
    assert check.state == "note" and "requested by ana" in check.says
