"""A person's start or undo of a task with `approval=True` waits for another person."""

import dataclasses
import linecache
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from datetime import timedelta

import pytest

from corral import App, Context, InvalidInput, RunNotFound, WrongState
from corral.model.approvals import same_person
from corral.ops import approvals, health, needs, starting
from corral.ops.audit import Actor
from corral.store import events, pending, pruning, runs
from tests.support import on_both, waiting_requests
from tests.web import desk
from tests.web.browsing import go, has_status, mounted_on_postgres, open_run, press, shows
from tests.web.desk import Person, notes, prices
from tests.web.hosts import acting_for, hosted
from tests.web.store import Base, Product

ANA, BOB = Actor("ana", "command line"), Actor("Bob", "dashboard")
SHEET = {"file": ("march.csv", b"product_id,price\n1,150\n2,175\n")}


@pytest.fixture
def kit(database, corral):
    kit = corral(desk.app, Base.metadata, database=database)
    kit.add(*(Product(id=n, price=price) for n, price in enumerate((100, 200, 900), 1)))
    return kit


@pytest.fixture
def ana(kit):
    return Person(kit, "ana@firm.example")


@pytest.fixture
def bob(kit):
    return Person(kit, "bob@firm.example")


def history(run):
    found = desk.app.read(events.latest, run.id, 10)
    return [(each.who, each.action, each.detail) for each in reversed(found)]


def set_price(kit, id, price):
    with kit.session() as session:
        session.get(Product, id).price = price


@on_both
@pytest.mark.parametrize(
    ("task", "arguments", "changed"),
    [(desk.raise_prices, {"by": 5}, 105), (desk.double_prices, {}, 200)],
    ids=["handler", "statement"],
)
@pytest.mark.long
def test_an_approved_run_changes_only_the_rows_of_its_preview(
    kit, ana, bob, task, arguments, changed
):
    request = ana.confirm(ana.start(task, **arguments))
    kit.settle()
    assert request.info().waiting_for == "approval by someone other than ana@firm.example"
    assert f"<ins>{changed}</ins>" in bob.page(request) and prices(kit) == [100, 200, 900]

    set_price(kit, 2, 700)
    set_price(kit, 3, 300)
    kit.add(Product(id=4, price=50))
    assert bob.decide(request, comment="As agreed").status_code == 303
    info = kit.finish(request)
    assert (prices(kit), info.total, info.skipped) == ([changed, 700, 300, 50], 2, 1)
    assert history(request) == [
        ("ana@firm.example", "requested", "after a preview"),
        ("bob@firm.example", "approved", "with the comment: As agreed"),
    ]
    assert "“As agreed”" in ana.page(request)


@pytest.mark.parametrize(
    ("task", "arguments", "status", "expected"),
    [
        (desk.pay, {}, "complete", ["paid 7 in no region", "report of pay"]),
        (desk.credit, {"customer": "c"}, "complete", ["credit 7"]),
        (desk.dun, {}, "capped", ["dunned 7"]),
        (desk.settle, {}, "complete", ["paid 7 in no region"]),
    ],
    ids=["action", "job", "chain", "flow"],
)
def test_each_kind_of_task_waits_and_then_runs(kit, ana, bob, task, arguments, status, expected):
    request = ana.start(task, amount=7, **arguments)
    kit.settle()
    assert notes(kit) == [] and "<code>7</code>" in bob.page(request)
    bob.decide(request)
    kit.finish(request, status)
    assert notes(kit) == expected


@pytest.mark.long
def test_the_approver_sees_the_file_options_and_carried_values(kit, ana, bob):
    page = bob.page(ana.start(desk.mail_prices, SHEET))
    assert all(text in page for text in ("march.csv", '"price": 175', "This task has none."))
    task = desk.dun.using(max_iterations=None, context={"region": "south"})
    page = bob.page(starting.start(desk.app, ANA, task, {"amount": 1}))
    assert "max_iterations=null" in page and "region=south" in page

    request = ana.confirm(ana.start(desk.set_prices, SHEET))
    assert "march.csv" in bob.page(request)
    bob.decide(request)
    kit.finish(request)
    assert prices(kit) == [150, 175, 900]
    (again := ana.start(desk.set_prices, SHEET)).wait(kit.patience)
    again = ana.leads_to(ana.send(again, "confirm", again=request.id))
    assert "This file is also that of" in bob.page(again)


def test_only_another_person_with_permission_decides(kit, ana):
    request = starting.start(desk.app, ANA, desk.pay, {"amount": 1})
    clerk = Person(kit, "Cy", may=lambda action: action != "approve")
    for person in (ana, clerk):
        assert 'value="approved"' not in person.page(request)
        assert {person.decide(request, v).status_code for v in ("approved", "declined")} == {403}
    assert clerk.decide(request, "withdrawn").status_code == 409
    with pytest.raises(WrongState, match="another person"):
        approvals.decide(desk.app, Actor("ANA", "dashboard"), request.id, "approved")
    assert [each.id for each in waiting_requests(desk.app)] == [request.id]
    assert ana.decide(request, "withdrawn").status_code == 303
    assert (request.info().status, waiting_requests(desk.app)) == ("cancelled", [])


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("ana", "Ana@Firm.example", True),
        ("ana.silva", "Ana Silva", True),
        ("FIRM\\ana", "Ana Silva <ana+ops@firm.example>", True),
        ("ana@firm.example", "ana@other.example", False),
        ("ana", "anabel@firm.example", False),
    ],
)
def test_a_login_name_and_an_address_can_be_one_person(one, other, is_same):
    assert same_person(one, other) is same_person(other, one) is is_same


@on_both
def test_no_steering_sets_a_request_going_or_changes_it(kit, ana):
    request = ana.start(desk.pay, amount=1)
    before, now = request.info(), desk.app.now()
    for steer in (
        request.pause,
        request.resume,
        request.retry,
        lambda: request.reschedule(now),
        lambda: request.adjust(priority="high"),
    ):
        with pytest.raises(WrongState):
            steer()
    for verb in ("pause", "resume", "retry", "reschedule", "adjust"):
        data = {"at": "2020-01-01T09:00", "priority": "high"}
        ana.browser.post(f"/matching/{verb}?task=pay&status=pending", data=data)
    kit.settle()
    assert (request.info(), notes(kit)) == (before, [])
    with pytest.raises(InvalidInput, match="only in the decorator"):
        desk.pay.using(approval=False)


@pytest.mark.parametrize("way", ["declined", "cancelled", "cancelled with all"])
def test_a_request_that_is_turned_down_starts_nothing_and_can_not_be_retried(kit, ana, bob, way):
    request = starting.start(desk.app, ANA, desk.pay.using(dedupe_key="rent"), {"amount": 1})
    if way == "declined":
        bob.decide(request, way, comment="Too <b>much</b>")
        assert "Too &lt;b&gt;much" in ana.browser.get(f"/runs/{request.id}").text
    else:
        address = (
            f"/runs/{request.id}/cancel" if way == "cancelled" else "/matching/cancel?task=pay"
        )
        bob.browser.post(address)
    assert request.info().status == "cancelled" and "/retry" not in ana.page(request)
    with pytest.raises(WrongState, match="never approved"):
        request.retry()
    bob.browser.post("/matching/retry?status=cancelled")
    assert bob.decide(request).status_code == 409
    kit.settle()
    assert (len(desk.app.list_runs()), request.info().status, notes(kit)) == (1, "cancelled", [])
    assert desk.pay.using(dedupe_key="rent").start(1).id != request.id


def test_an_approved_chain_keeps_its_cap(kit, ana, bob):
    request = ana.start(desk.dun, amount=1)
    bob.decide(request)
    kit.finish(request, "capped")
    with pytest.raises(WrongState, match="approved with its present cap"):
        request.retry(max_iterations=100)


@on_both
def test_a_waiting_job_holds_up_no_line_and_joins_at_its_back(kit, ana, bob):
    request = ana.start(desk.credit, customer="c", amount=1)
    kit.run(desk.credit, "c", 2)
    desk.wallet.pause("c")
    desk.credit.start("c", 3)
    bob.decide(request)
    desk.wallet.resume("c")
    kit.finish(request)
    assert notes(kit) == ["credit 2", "credit 3", "credit 1"]


def test_a_request_is_on_the_overview_and_is_never_overdue_stuck_or_expired(kit, ana, bob):
    request, app = ana.start(desk.pay, amount=1), desk.app
    app.clock.catch_up(app.now().timestamp() + 2 * 86400)
    assert app.read(pending.counts, app.now(), app.registry.queues) == []
    found = [finding for check in health.checks(app, needs.CHECKS) for finding in check.findings]
    assert [(each.title, each.is_fault) for each in found] == [
        ("1 run of pay waits for approval", False)
    ]
    assert f"/runs/{request.id}" in bob.browser.get("/").text
    assert request.id in bob.browser.get("/runs?only=unapproved").text
    kit.settle()
    bob.decide(request)
    kit.finish(request)


@on_both
@pytest.mark.long
def test_an_undo_needs_approval_and_pruning_leaves_what_requests_need(kit, ana, bob):
    run = desk.raise_prices.start(by=5)
    kit.finish(run)
    undo, start = ana.confirm(ana.preview_undo(run)), ana.confirm(ana.start(desk.double_prices))
    assert "A request to undo this run waits for approval." in ana.page(run)
    assert ana.browser.post(f"/runs/{run.id}/undo").status_code == 409
    later = desk.app.now() + timedelta(days=1)
    assert pruning.prune(desk.app.binding.db, pruning.Pruning(later, later)) == 0
    assert prices(kit) == [105, 205, 900] and "<ins>100</ins>" in bob.page(undo)
    bob.decide(undo)
    kit.finish(undo)
    assert prices(kit) == [100, 200, 900]
    again = ana.confirm(ana.preview_undo(undo))
    assert "Request to apply raise_prices again" in bob.page(again)
    for request in (start, again):
        bob.decide(request, "declined")
    assert "This run has been undone." in ana.page(run)
    assert pruning.prune(desk.app.binding.db, pruning.Pruning(later, later)) == 7


@pytest.mark.long
def test_code_may_undo_past_a_request_which_then_can_not_be_approved(kit, ana, bob):
    run = desk.raise_prices.start(by=5)
    kit.finish(run)
    request = ana.confirm(ana.preview_undo(run))
    kit.finish(run.undo())
    answer = bob.decide(request)
    assert answer.status_code == 409 and "already been undone" in answer.text


def test_start_now_makes_a_request_with_a_preview(kit, ana, bob):
    request = ana.leads_to(ana.browser.post("/schedules/yearly/start"))
    answer = bob.decide(request)
    assert answer.status_code == 409 and "The preview has not finished." in answer.text
    kit.settle()
    page = bob.page(request)
    assert all(text in page for text in ("<ins>103</ins>", "region=north", "the schedule yearly"))
    bob.decide(request)
    kit.finish(request)
    assert prices(kit) == [103, 203, 900]


def test_a_deploy_that_changes_the_task_calls_for_a_new_request(kit, ana, bob, monkeypatch):
    request, preview = ana.start(desk.pay, amount=1), ana.start(desk.raise_prices, by=1)
    kit.settle()
    for task in (desk.pay, desk.raise_prices):
        assert task.definition.code
        deployed = dataclasses.replace(task.definition, code="other")
        monkeypatch.setitem(desk.app.registry.by_name, task.name, deployed)
    for answer in (bob.decide(request), ana.send(preview, "confirm")):
        assert answer.status_code == 409 and "has changed since the" in answer.text
    assert bob.decide(request, "declined").status_code == 303


@on_both
def test_of_two_decisions_only_one_counts(kit, ana, bob):
    request, together = ana.start(desk.pay, amount=1), threading.Barrier(2)

    def decide(verdict):
        together.wait()
        try:
            approvals.decide(desk.app, BOB, request.id, verdict)
        except WrongState:
            return None
        return verdict

    page = bob.page(request)
    with ThreadPoolExecutor(2) as pool:
        (verdict,) = filter(None, pool.map(decide, ("approved", "declined")))
    answer = bob.decide(request, page=page)
    assert answer.status_code == 409 and f"<strong>Bob</strong> {verdict}" in answer.text
    assert [action for _, action, _ in history(request)] == ["requested", verdict]


def test_the_approver_is_told_of_a_like_request_and_a_long_comment_is_refused(kit, ana, bob):
    first, second = (ana.start(desk.pay, amount=1) for _ in range(2))
    assert bob.decide(first, comment="x" * 1001).status_code == 422
    assert "Mind:" not in bob.page(second)
    bob.decide(first)
    assert "<strong>bob@firm.example</strong> approved" in bob.page(second)


def test_a_tenant_finds_and_decides_only_its_own_requests(corral):
    tenant = ContextVar("tenant")
    app = App(tenant=tenant)

    @app.action(approval=True)
    def pay(ctx: Context) -> None: ...

    corral(app)
    with acting_for(tenant, "north"):
        request = starting.start(app, ANA, pay, {})
    with acting_for(tenant, "south"):
        assert waiting_requests(app) == []
        with pytest.raises(RunNotFound):
            approvals.decide(app, BOB, request.id, "approved")
    address, data = f"/runs/{request.id}/decision", {"verdict": "approved"}
    assert hosted(app, "south").post(address, data=data).status_code == 404
    assert hosted(app, "north").post(address, data=data).status_code == 303


def test_a_debounced_task_can_not_need_approval():
    with pytest.raises(InvalidInput, match="both approval and debounce"):
        App().queue("search").task(debounce=5, approval=True)


@pytest.mark.long
@mounted_on_postgres
def test_a_request_is_made_and_another_is_approved_in_a_browser(page, kit):
    kit.work()
    go(page, "Tasks", "raise_prices")
    page.get_by_label("By", exact=True).fill("5")
    press(page, "Preview the changes")
    page.get_by_role("button", name="Request approval").dblclick()
    has_status(page, "awaits approval")
    shows(page, "You made this request")
    press(page, "Withdraw the request")
    has_status(page, "withdrawn")

    open_run(page, starting.start(desk.app, ANA, desk.raise_prices, {"by": 7}))
    shows(page, "2 of 2 items would be done", "2 changed")
    page.get_by_label("Comment").fill("As agreed")
    press(page, "Approve")
    has_status(page, "complete")
    shows(page, "ana requested it, and it was approved by Ada", "As agreed")
    assert prices(kit) == [107, 207, 900] and len(desk.app.list_runs()) == 4


def test_a_line_that_is_only_indented_otherwise_is_other_code():
    def digest_of(source):
        linecache.cache["task.py"] = (0, None, source.splitlines(keepends=True), "task.py")
        exec(compile(source, "task.py", "exec"), names := {"Context": Context})
        return App().action(approval=True)(names["task"]).definition.code

    source = "def task(ctx: Context) -> None:\n    if ctx:\n        pass\n{}print()\n"
    assert digest_of(source.format(" " * 4)) != digest_of(source.format(" " * 8))


def test_a_requests_preview_can_not_be_made_over(kit, ana):
    request = ana.leads_to(ana.browser.post("/schedules/yearly/start"))
    preview = kit.app.get_run(kit.app.read(runs.get, request.id).parent)
    preview.cancel()
    with pytest.raises(WrongState, match="must stay as it was shown"):
        preview.retry()
