"""What the commands do for a task that needs approval, and what they say of undos."""

import functools
import threading

import pytest

from corral.ops import approvals
from corral.ops.audit import Actor
from corral.starter import cli, common
from tests.support import until, waiting_requests
from tests.web import desk
from tests.web.desk import prices
from tests.web.store import Base, Product

pytestmark = pytest.mark.long

BOB = Actor("Bob", "dashboard")


@pytest.fixture
def kit(database, corral, temporal):
    kit = corral(desk.app, Base.metadata, database=database)
    kit.add(Product(id=1, price=100), Product(id=2, price=200))
    kit.work()
    return kit


@pytest.fixture
def command(kit, command_on):
    return functools.partial(command_on, "tests.web.desk:app")


def only_request():
    (request,) = waiting_requests(desk.app)
    return desk.app.get_run(request.id)


def test_run_shows_the_preview_says_where_to_approve_and_waits(kit, command, monkeypatch):
    told = threading.Event()
    monkeypatch.setattr(
        "corral.starter.approvals.warn",
        lambda text: (common.warn(text), "waits for the decision" in text and told.set()),
    )

    def approve():
        until(told.is_set)
        approvals.decide(desk.app, BOB, only_request().id, "approved", "Fine")

    (approver := threading.Thread(target=approve)).start()
    said = command("run", "raise_prices", "by=5")
    approver.join()
    assert "price 100 -> 105" in said and "on the overview and at /runs/" in said
    assert "approved by Bob" in said and "Comment: Fine" in said and prices(kit) == [105, 205]


def test_a_detached_request_keeps_its_time_for_the_real_run(kit, command, monkeypatch):
    monkeypatch.setenv("CORRAL_DASHBOARD_URL", "https://shop.example/admin/")
    words = "run", "raise_prices", "by=5", "--detach", "--after", "2h", "--dedupe-key", "k"
    said, request = command(*words), only_request()
    assert said.startswith(request.id) and f"https://shop.example/admin/runs/{request.id}" in said
    assert command(*words).startswith(request.id)
    kit.settle()
    approvals.decide(desk.app, BOB, request.id, "approved")
    assert (request.info().waiting_for, prices(kit)) == ("its time", [100, 200])


def test_a_request_whose_preview_crashes_is_withdrawn(command):
    said = command("run", "broken", status=1)
    assert "The supplier is gone" in said and "can't be approved" in said
    assert waiting_requests(desk.app) == []


def test_an_undo_with_no_app_still_needs_approval(kit, database, monkeypatch):
    run = desk.raise_prices.start(by=5)
    kit.finish(run)
    monkeypatch.setenv("CORRAL_DATABASE_URL", database)
    monkeypatch.setattr("corral.starter.common.load", lambda _: type(desk.app)(database))
    vars(common.chosen).clear()
    with pytest.raises(SystemExit) as ended:
        cli.main(["--database", database, "undo", run.id, "--yes", "--detach"])
    kit.settle()
    assert (ended.value.code, prices(kit)) == (0, [105, 205])
    approvals.decide(desk.app, BOB, (request := only_request()).id, "approved")
    kit.finish(request)
    assert prices(kit) == [100, 200]


def test_the_commands_call_the_undo_of_an_undo_what_it_is(kit, command):
    run = desk.raise_prices.start(by=5)
    kit.finish(run)
    kit.finish(undo := run.undo())
    assert "This run has been undone." in command("show", run.id)
    assert "This will apply 2 items of raise_prices again." in command("undo", undo.id, "--dry-run")
    kit.finish(again := undo.undo())
    assert "To apply raise_prices again" in command("show", again.id)
    assert "has been applied again" in command("show", run.id)
    assert f"run {again.id} has applied it again" in command("undo", run.id, status=2)
    kit.finish(idle := desk.raise_prices.start(by=0))
    assert "It changed nothing." in command("undo", idle.id, "--yes", status=2)
