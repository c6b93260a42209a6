"""Back, a reload and a second tab in a real browser."""

import pytest
from playwright.sync_api import expect
from sqlalchemy import MetaData

from tests.web import instalments as shop
from tests.web.browsing import alone_and_mounted, go, open_run, press, shows

pytestmark = pytest.mark.long


@pytest.fixture
def kit(database, corral):
    shop.calls.clear()
    shop.mended.clear()
    return corral(shop.app, MetaData(), database=database)


def answer(page, value):
    page.get_by_label("Approved").select_option(value)
    press(page, "Send")


def has_a_token_other_than(page, token):
    expect(page.locator("#message [name=shown]")).not_to_have_value(token)


@alone_and_mounted
def test_neither_a_second_tab_nor_back_answers_the_next_question(page, site, kit):
    flow = shop.pay.start(2)
    kit.settle()
    open_run(page, flow)
    token = page.locator("#message [name=shown]").input_value()
    with page.context.expect_page() as opened:
        page.evaluate("void open(location.href)")
    tab = opened.value
    shows(tab, "This flow waits for an answer")
    answer(page, "Yes")
    shows(page, "sent the message")
    kit.settle()

    has_a_token_other_than(tab, token)  # The live update has brought the next question's form.
    answer(tab, "Yes")
    shows(tab, "Nothing was done", f"{site[1]} sent the message approved: true")
    page.go_back()
    has_a_token_other_than(page, token)
    answer(page, "Yes")
    shows(page, "Nothing was done", "now waits for a new 'approved'")
    page.get_by_label("Approved").select_option("No")
    press(page, "Answer the new question")
    assert flow.result(60) == [True, False]


@alone_and_mounted
def test_neither_a_reload_nor_back_retries_all_again(page, site, kit):
    shop.sync.start_many([{}] * 3)
    kit.settle()
    go(page, "Runs")
    page.goto(page.url + "?task=sync")
    go(page, "Retry…")
    press(page, "Retry 3 runs")
    shows(page, "3 runs retried")
    kit.settle()
    page.reload()
    shows(page, "3 runs retried")
    page.go_back()
    press(page, "Retry 3 runs")
    shows(page, "Nothing was done", f"{site[1]} retried all that match")
    kit.settle()
    assert len(shop.calls) == 6
    press(page, "Retry 3 runs anyway")
    shows(page, "3 runs retried")
    kit.settle()
    assert len(shop.calls) == 9


def test_an_action_on_many_goes_on_by_itself(page, kit, monkeypatch):
    monkeypatch.setattr("corral.web.views.many.SECONDS", 0)
    monkeypatch.setattr("corral.ops.many.SET", 1)
    shop.sync.using(after=600).start_many([{}] * 4)
    go(page, "Due", "Reschedule…")
    page.get_by_label("New time").fill("2020-01-01T09:00")
    press(page, "Reschedule 4 runs")
    shows(page, "Nothing has been moved yet", "in the past")
    press(page, "Reschedule 4 runs anyway")
    shows(page, "4 runs rescheduled.")


def test_start_now_after_back_says_that_it_has_been_started(page, site, kit):
    go(page, "Schedules")
    press(page, "Start now")
    shows(page, "from the schedule nightly")
    page.go_back()
    press(page, "Start now")
    shows(page, "It has been started since", f"{site[1]} started from the schedule nightly")
    assert len(kit.app.list_runs()) == 1
    press(page, "Start it once more")
    shows(page, "Waiting for a worker")
    assert len(kit.app.list_runs()) == 2


def test_a_key_that_is_pasted_with_a_space_finds_its_line(page, kit):
    job = shop.charge.using(after=600).start("ann", 1)
    go(page, "Queues", "ledger")
    page.get_by_label("Find the line").fill("ann ")
    press(page, "Find line")
    press(page, "Pause the line")
    shows(page, "Resume the line")
    assert job.info().status == "paused"
