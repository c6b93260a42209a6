"""Temporal's own web UI, in a real browser."""

import re
import shutil
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import bank
from tests.shop import balances, open_accounts
from tests.support import on_postgres, until, workflow_of

PATIENCE_MS = 90_000
OFF_THE_NETWORK = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture
def app():
    return bank.app


@pytest.fixture
def page(tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        arguments = ["--disable-gpu", *OFF_THE_NETWORK]
        browser = playwright.chromium.launch(executable_path=chromium, args=arguments)
        page = browser.new_page(viewport={"width": 1400, "height": 1000})
        page.set_default_timeout(PATIENCE_MS)
        page.route(re.compile(r"^(?!http://127\.0\.0\.1:\d+/)"), lambda route: route.abort())
        yield page
        page.screenshot(path=tmp_path / "last-page.png")
        browser.close()


@pytest.fixture
def worker(page, kit, fleet, corral_temporal):
    return fleet.worker(CORRAL_TEMPORAL_UI=corral_temporal.ui.partition("/namespaces")[0])


def status(page):
    return page.get_by_role("main").get_by_role("status").first


def done_so_far(page):
    """From the current details, which the UI fetches anew for the key R."""
    page.keyboard.press("r")
    details = page.locator("iframe").last.content_frame.locator("body").inner_text()
    found = re.search(r"calculating: ([\d,]+) of 5,000 done", details)
    return int(found[1].replace(",", "")) if found else 0


@on_postgres
def test_a_bulk_run_is_found_followed_and_cancelled(page, kit, fleet, worker, corral_temporal):
    open_accounts(kit, 5000)
    run = bank.add.using(concurrency=3, interval=0.2).start()
    name, _, identity = workflow_of(kit.app, run).partition("@")
    until(lambda: run.info().done)

    page.goto(f"{corral_temporal.ui}/workflows")
    page.get_by_role("link", name=f"{name}@{identity}", exact=True).click()
    expect(status(page)).to_have_text("Running")
    expect(page.get_by_role("link", name="BulkRun", exact=True)).to_be_visible()

    page.get_by_role("tab", name="Relationships").click()
    for lane in (1, 2, 3):
        child = page.get_by_role("link", name=f"{name}/lane-{lane}@{identity}", exact=True)
        expect(child).to_be_visible()

    page.get_by_role("tab", name="User Metadata").click()
    expect(page.locator("iframe")).to_have_count(2)  # the summary, and the current details
    expect(page.locator("iframe").first.content_frame.locator("body")).to_contain_text("add (bulk)")
    first = until(lambda: done_so_far(page))
    until(lambda: done_so_far(page) > first)

    page.get_by_role("button", name="Request Cancellation").click()
    page.get_by_role("dialog", name="Cancel Workflow").get_by_role("button", name="Confirm").click()
    info = run.wait(90)
    assert re.search(r"^Status +cancelled$", fleet.run("show", run.id).stdout, re.MULTILINE)
    page.get_by_role("tab", name="Timeline").click()
    expect(status(page)).to_have_text("Canceled")
    assert first < info.done == sum(balances(kit)) < 5000


def test_the_link_of_a_failed_run_leads_to_a_failed_workflow(page, fleet, worker):
    run = bank.pay.using(over=[bank.Payment(account_id=1, amount=-1)]).start()
    assert run.wait(90).status == "failed"

    page.goto(re.search(r"^Temporal +(\S+)$", fleet.run("show", run.id).stdout, re.MULTILINE)[1])
    expect(status(page)).to_have_text("Failed")
    expect(page.get_by_text(f"corral show {run.id}").first).to_be_visible()


def test_a_flows_timeline_names_its_steps_in_plain_text(page, kit, worker, corral_temporal):
    run = bank.approve.start()
    until(lambda: run.info().waiting_for == "the message approved")

    page.goto(f"{corral_temporal.ui}/workflows/{quote(workflow_of(kit.app, run), '')}")
    for summary in ("call: note (2)", "wait_for approved"):
        expect(page.get_by_text(summary).first).to_be_visible()
