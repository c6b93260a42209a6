"""What forms do with errors, Back, Stop and numbers, in a real browser."""

import re
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from tests.support import until
from tests.web import store
from tests.web.browsing import (
    downloaded,
    go,
    has_status,
    mounted_on_postgres,
    press,
    shows,
)

pytestmark = pytest.mark.long


def attach(page, content, name="list.csv"):
    file = {"name": name, "mimeType": "text/csv", "buffer": content}
    page.get_by_label(re.compile("^List")).set_input_files(file)


def test_a_file_is_kept_through_an_error_without_scripts(browser, site, kit):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(site[0])
        go(page, "Tasks", "publish")
        attach(page, b"id\n2\n")
        page.get_by_text("Options").click()
        page.get_by_label("Timeout").fill("soon")
        press(page, "Start")
        shows(page, "Nothing was started", "Using list.csv")
        page.get_by_label("Timeout").fill("10m")
        page.keyboard.press("Enter")
        page.wait_for_url("**/runs/*")
    assert [run.total for run in kit.app.list_runs()] == [1]


@mounted_on_postgres
def test_failures_are_mended_and_uploaded_and_the_first_file_is_warned_of(page, kit):
    def preview(content, name):
        go(page, "Tasks", "import_prices")
        attach(page, content, name)
        press(page, "Preview the changes")

    kit.work()
    first = b"Product ID,Price,Remark\n1,150,a\n2,dear,=b\n"
    preview(first, "march.csv")
    press(page, "Run it on 2 items")
    shows(page, "started after a preview")
    has_status(page, "failed")
    (row,) = downloaded(page, "Download failures")
    assert list(row.values())[:3] == ["2", "dear", "'=b"] and "not a number" in [*row.values()][-1]

    preview(f"{','.join(row)}\n2,175,'=b,anything\n".encode(), "mended.csv")
    press(page, "Run it on 1 item")
    shows(page, "started after a preview")
    assert until(lambda: kit.scalars("SELECT price FROM product WHERE id = 2") == [175])

    preview(first, "copy.csv")
    shows(page, "This file has already been run. It was march.csv")
    press(page, "Run it on 2 items")
    expect(page.get_by_label("Run this file again")).to_be_focused()
    page.get_by_label("Run this file again").check()
    press(page, "Run it on 2 items")
    shows(page, "started after a preview")


def test_starting_over_fills_the_form_from_the_run(page, kit):
    def again(task):
        run = page.url.rpartition("/")[2]
        go(page, "Tasks", task)
        page.goto(f"{page.url}?like={run}")

    go(page, "Tasks", "plan_sale")
    page.get_by_label("Tier").select_option("silver")
    page.get_by_label("Percent").fill("12,50")
    page.get_by_label("First day").fill("2027-03-01")
    page.get_by_label("Announce at").fill("2027-02-20T09:00")
    page.get_by_label("Product ids").fill("3\n4")
    page.get_by_label("mail").check()
    page.get_by_label("Round prices").uncheck()
    page.get_by_label("Title").fill("")
    page.get_by_label("Region").fill('"7"')
    page.get_by_text("Options").click()
    page.get_by_label("Priority").select_option("low")
    page.get_by_label("Timeout").fill("10m")
    for _ in range(2):
        press(page, "Start")
        page.wait_for_url("**/runs/*")
        again("plan_sale")
        expect(page.get_by_label("Announce at")).to_have_value("2027-02-20T09:00")
    db = kit.app.binding.db
    with db.read() as connection:
        rows = connection.execute(db.tables.runs.select()).all()
    assert len(rows) == 2 and len({(r.options, r.context, r.priority) for r in rows}) == 1
    one, other = (store.plan_sale.definition.signature.read(row.args) for row in rows)
    assert one == other and one["percent"] == Decimal("12.50")

    go(page, "Tasks", "import_prices")
    attach(page, b"product_id;price\n1;2,000\n")
    page.get_by_text("How to read the file").click()
    page.get_by_label("Decimal mark").select_option("comma")
    press(page, "Preview the changes")
    kit.work()
    go(page, "Start over")
    shows(page, "Using list.csv")
    press(page, "Preview the changes")
    expect(page.locator("ins")).to_have_text(["2"])


def test_back_and_start_warns_that_the_task_has_run_since(page, kit):
    go(page, "Tasks", "publish")
    press(page, "Start")
    page.wait_for_url("**/runs/*")
    page.go_back()
    press(page, "Start")
    shows(page, "Nothing was done. It has been started since")
    assert len(kit.app.list_runs()) == 1
    page.get_by_role("button", name="Start it again").dblclick()
    page.wait_for_url("**/runs/*")
    assert len(kit.app.list_runs()) == 2


def test_after_back_the_filter_matches_the_list(page, kit):
    go(page, "Runs")
    for task, status in (("charge", "failed"), ("refund", "pending")):
        page.get_by_label("Task", exact=True).select_option(task)
        page.get_by_label("Key", exact=True).fill(task)
        page.get_by_label(status).check()
        press(page, "Filter")
        page.wait_for_url(re.compile(f"task={task}"))
    page.go_back()
    page.wait_for_url(re.compile("task=charge"))
    page.wait_for_event("response")  # The browser has long since restored what it would.
    expect(page.get_by_label("Task", exact=True)).to_have_value("charge")
    expect(page.get_by_label("Key", exact=True)).to_have_value("charge")
    expect(page.get_by_label("pending")).not_to_be_checked()


def test_a_form_can_be_sent_again_after_stop(page, kit):
    go(page, "Tasks", "publish")
    tools, unanswered = page.context.new_cdp_session(page), []
    page.route("**/tasks/publish", unanswered.append, times=1)
    with page.expect_request("**/tasks/publish"):
        page.get_by_role("button", name="Start").click(no_wait_after=True)
    tools.send("Page.stopLoading")
    expect(page.locator("form[aria-busy]")).to_have_count(0)
    page.unroute("**/tasks/publish")
    press(page, "Start")
    page.wait_for_url("**/runs/*")
    assert len(kit.app.list_runs()) == 1
