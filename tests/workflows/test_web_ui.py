"""Temporal's own web UI in a real browser, on PostgreSQL and a separately started Temporal.

Each test leaves a picture of its last page in its temporary folder.
"""

import functools
import re
import shutil
import signal

import pytest
from playwright.sync_api import expect, sync_playwright
from sqlalchemy import select

from corral import Flow, Next
from corral.ops import details
from corral.runtime.connect import Server
from corral.store import runs, schedules
from tests.bank import complain
from tests.servers import Temporal
from tests.shop import Account, Entry, balances, numbers, open_accounts
from tests.support import on_postgres, until
from tests.workflows.browser import OFF_THE_NETWORK, Operator
from tests.workflows.handles import Handle

PATIENCE_MS = 90_000

pytestmark = [pytest.mark.long, on_postgres]


@pytest.fixture(scope="module")
def corral_temporal(tmp_path_factory):
    with Temporal(tmp_path_factory.mktemp("temporal"), ui=True) as server:
        yield Server({"target_host": server.address}, f"{server.ui_url}/namespaces/default")


@pytest.fixture(scope="module")
def window():
    """It is shared, so that the UI's scripts are fetched and compiled only once."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        arguments = ["--disable-gpu", *OFF_THE_NETWORK]
        browser = playwright.chromium.launch(executable_path=chromium, args=arguments)
        yield browser.new_context(viewport={"width": 1400, "height": 900}, reduced_motion="reduce")
        browser.close()


@pytest.fixture
def operator(window, kit, corral_temporal, tmp_path):
    page = window.new_page()
    page.set_default_timeout(PATIENCE_MS)
    yield Operator(page, corral_temporal.ui)
    page.screenshot(path=tmp_path / "last-page.png")
    page.close()


@pytest.fixture
def handle(app, kit, corral_temporal):
    return functools.partial(Handle, corral_temporal, app)


@pytest.fixture
def add(app, kit):
    open_accounts(kit, 5000)

    @app.bulk(over=select(Account), concurrency=3, interval=0.2)
    def add(ctx, account):
        account.balance += 1

    return add


@pytest.fixture
def held_line(app, kit, handle):
    """Jobs 1 and 2 fail while they are in `broken`, and hold the line in front of job 3."""
    broken = {1, 2}

    @app.queue("ledger", key="user", on_failure="hold").task
    def post(ctx, user: int, number: int):
        if number in broken:
            raise ValueError("private")
        ctx.session.add(Entry(number=number))

    jobs = [post.start(7, number) for number in (1, 2, 3)]
    kit.finish(jobs[0], expect="failed")
    return post, jobs, broken


@pytest.mark.parametrize("kind", ["in order", "chain"])
def test_a_recursive_run_is_cancelled_from_a_page_that_has_been_open(
    app, kit, operator, handle, add, kind
):
    @app.chain
    def tick(ctx) -> Next:
        return tick.using(after=5).next()

    run = (tick if kind == "chain" else add.using(in_order=True, concurrency=1)).start()
    kit.work()
    operator.open(handle(run))
    expect(operator.page.get_by_role("textbox", name="Input")).to_contain_text(run.id)
    expect(operator.page.get_by_role("textbox", name="Input")).not_to_contain_text("done")
    operator.cancel(hesitation=6000)  # longer than a step's wait, and than an activity
    assert kit.finish(run, expect="cancelled").done > 1
    operator.sees_status("Canceled")


def test_a_flow_refuses_a_wrong_message_and_takes_a_signal(app, kit, operator, handle):
    note = app.action(name="note")(lambda ctx: None)

    @app.flow
    async def approve(flow: Flow) -> bool:
        flow.do(note)
        await flow.call(note)
        return await flow.wait_for("approved", bool)

    run = approve.start()
    kit.settle()
    operator.open(handle(run))
    for summary in ("call: note (2)", "wait_for approved"):
        expect(operator.page.get_by_text(summary).first).to_be_visible()
    operator.update("approved", '"yes"', refusal="waits for another type of 'approved'")
    operator.signal("approved", "true")
    assert run.result(90) is True
    operator.sees_status("Completed")


def test_a_line_retries_or_drops_its_failed_job(kit, operator, handle, held_line, tmp_path):
    _, (first, second, third), broken = held_line
    operator.open(handle(first))
    operator.reads(f"0 done, 1 failed, 2 jobs wait, waiting for the failed job {first.id}")
    operator.page.screenshot(path=tmp_path / "temporal-ui.png")  # the picture in the docs
    broken.remove(1)
    operator.update("retry_failed_job")
    operator.reads(f"1 done, 1 failed, 1 job waits, waiting for the failed job {second.id}")
    operator.update("drop_failed_job")
    kit.finish(third)
    assert (second.info().status, numbers(kit)) == ("cancelled", [1, 3])
    operator.sees_status("Completed")


def test_a_held_line_shows_its_pause_which_a_cancel_lifts(kit, operator, handle, held_line):
    post, jobs, _ = held_line
    operator.open(handle(jobs[0]))
    operator.signal("pause")
    operator.reads("is paused: .* waiting for resume, and for the failed job")
    operator.cancel()
    operator.sees_status("Canceled")
    assert {job.info().status for job in jobs} == {"cancelled"}
    kit.run(post, 7, 4)


def test_a_sleeping_chain_shows_its_time_its_pause_and_its_end(app, kit, operator, handle):
    @app.chain
    def hourly(ctx) -> Next:
        return hourly.using(after=3600).next()

    run = hourly.start()
    kit.settle()
    operator.open(handle(run))
    operator.reads(f"pending: 1 done, due at {run.info().scheduled_at:%Y-%m-%d %H:%M:%S} UTC")
    operator.signal("pause")
    operator.reads("hourly is paused: 1 done, waiting for resume")
    run.cancel()
    operator.sees_status("Canceled")


def test_a_bulk_run_is_followed_and_cancelled_through_a_lane(kit, operator, handle, add):
    run, page = add.start(), operator.page
    kit.work()
    operator.open(handle(run))
    first = operator.reads(r"calculating: ([1-9]\d*) of 5,000 done")[1]
    operator.reads(rf"calculating: (?!{first} )\d+ of 5,000 done")
    operator.tab("Relationships")
    page.get_by_role("link", name=handle(run, lane=2).id, exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("lane-2")
    operator.cancel()
    assert kit.finish(run, expect="cancelled").done == sum(balances(kit)) < 5000
    operator.sees_status("Canceled")
    handle(run).await_status("CANCELED")


def test_terminate_stops_a_bulk_run_until_it_is_resumed(app, kit, operator, handle, add):
    run = add.start()
    worker = kit.work().state
    operator.open(handle(run))
    operator.terminate()
    until(lambda: "terminated in Temporal" in (run.info().waiting_for or ""))
    until(lambda: not worker.activities)
    stopped = sum(balances(kit))
    operator.sees_status("Terminated")
    operator.page.wait_for_timeout(4000)  # longer than a round of the repair
    assert (handle(run).status(), sum(balances(kit))) == ("TERMINATED", stopped)
    run.resume()
    until(lambda: run.info().done > stopped)


def test_a_schedule_that_is_cancelled_on_its_page_is_paused(app, kit, operator, handle):
    nightly = app.schedule("nightly", app.action(name="tidy")(lambda ctx: None), cron="0 3 1 1 *")
    kit.work()
    operator.open(handle(app.get_run(until(lambda: app.read(schedules.get, "nightly")).chain)))
    operator.cancel(hesitation=500)
    operator.sees_status("Canceled")
    operator.reads("If it was paused, corral resume --schedule nightly goes on")
    assert nightly.info().status == "paused"


def test_a_link_leads_to_the_overflow_that_did_a_job(app, kit, operator, monkeypatch):
    monkeypatch.setattr("corral.runtime.relay.Relay._may_start", lambda relay: 0)
    job = kit.run(app.queue("mail").task(name="send")(lambda ctx: None))
    operator.page.goto(details.temporal_address(app, app.read(runs.get, job.id)))
    operator.page.get_by_role("link", name="mail/overflow@").click()
    operator.reads("This works on a burst of runs")


def test_a_waiting_chain_links_to_the_dashboard(app, kit, operator, handle, monkeypatch):
    monkeypatch.setenv("CORRAL_DASHBOARD_URL", "http://127.0.0.1:1/ops")
    run = app.chain(name="renew", after=3600)(lambda ctx: None).start()
    kit.work()
    operator.open(handle(run))
    operator.reads("corral list --task renew --status pending --due-before")
    link = operator.page.locator("iframe").last.content_frame.get_by_role("link")
    expect(link).to_have_attribute("href", "http://127.0.0.1:1/ops/due?task=renew")


def test_dev_prints_a_steady_address_of_the_list_of_runs(operator, bank, fleet):
    def dev():
        process = fleet.spawn("dev", "--processes=1")
        return process, until(lambda: re.search(r"Temporal's UI: (\S+)", process.said()))[1]

    process, address = dev()
    run = complain.using(retries=0).start()
    assert run.wait(90).status == "failed"
    operator.page.goto(address)
    operator.page.get_by_role("link", name=f"complain/{run.id}").click()
    operator.sees_status("Failed")
    expect(operator.page.get_by_text(f"corral show {run.id}").first).to_be_visible()
    process.send_signal(signal.SIGINT)
    process.wait(90)
    assert dev()[1] == address
