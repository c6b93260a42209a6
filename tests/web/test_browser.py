"""The dashboard in a real browser, against real workers: alone, and mounted under a prefix."""

import re
from datetime import UTC, datetime, timedelta

import openpyxl
import pytest
from playwright.sync_api import expect

from tests.support import until
from tests.web import store
from tests.web.browsing import alone_and_mounted, downloaded, go, has_status, open_run, press, shows

pytestmark = [pytest.mark.long, alone_and_mounted]
HARD_TO_USE = """() => [
  ...[...document.querySelectorAll("nav a, main a:not(p a), main button, main select")]
    .filter((each) => each.getBoundingClientRect().height < 30),
  ...[...document.querySelectorAll("main select")].filter((each) => each.offsetWidth < 200),
].map((each) => each.outerHTML)"""


def prices(kit):
    return kit.scalars("SELECT price FROM product ORDER BY id")


def test_a_spreadsheet_is_previewed_run_and_undone(page, site, kit, tmp_path):
    book = openpyxl.Workbook()
    for row in [("Product ID", "Price"), (1, 150), (2, "dear"), (3, -5), (4, 175)]:
        book.active.append(row)
    book.save(tmp_path / "prices.xlsx")
    kit.work()

    go(page, "Tasks", "import_prices")
    shows(page, "It needs the columns Product ID and Price")
    page.get_by_label("List", exact=True).set_input_files(tmp_path / "prices.xlsx")
    press(page, "Preview the changes")
    shows(page, "Nothing has been changed yet", "2 changed", "A price of -5")
    expect(page.locator("del")).to_have_text(["100", "100"])
    assert sorted(page.locator("ins").all_inner_texts()) == ["150", "175"]
    assert prices(kit) == [100] * 6

    page.get_by_role("button", name="Run it on 4 items").dblclick()
    shows(page, f"{site[1]} started after a preview")
    has_status(page, "failed")
    assert prices(kit) == [150, 100, 100, 175, 100, 100]
    assert len(kit.app.list_runs()) == 2
    page.get_by_text("ValueError: A price of -5").first.click()
    expect(page.get_by_label("Traceback")).to_contain_text("in import_prices")
    assert [row["Price"] for row in downloaded(page, "Download failures")] == ["dear", "-5"]

    with kit.session() as session:
        session.get(store.Product, 4).price = 180
    go(page, "Undo…")
    press(page, "Preview the undo")
    shows(page, "Preview of undoing import_prices", "Expect 1 item to be left")
    expect(page.locator("del, ins")).to_have_text(["150", "100"])
    assert prices(kit) == [150, 100, 100, 180, 100, 100]
    page.get_by_role("button", name="Undo 1 item").dblclick()
    shows(page, "Undo of import_prices")
    has_status(page, "failed")
    assert prices(kit) == [100, 100, 100, 180, 100, 100]

    go(page, re.compile("^import_prices"), "Undo…")
    page.get_by_label("Overwrite later changes").check()
    press(page, "Preview the undo")
    press(page, "Undo 1 item")
    has_status(page, "complete")
    assert prices(kit) == [100] * 6
    go(page, re.compile("^import_prices"))
    shows(page, "This run has been undone", f"{site[1]} started its undo with force")


def test_a_form_has_a_control_for_each_type_and_errors_beside_them(page, kit):
    go(page, "Tasks", "plan_sale")
    page.get_by_label("Tier").select_option("silver")
    page.get_by_label("Percent").fill("120")
    page.get_by_label("First day").fill("2027-03-01")
    page.get_by_label("Announce at").fill("2027-02-20T09:00")
    page.get_by_label("Product ids").fill("3\nfour")
    page.get_by_label("mail").check()
    page.get_by_label("Round prices").uncheck()
    press(page, "Start")
    expect(page.get_by_label("Percent")).to_be_focused()
    expect(page.get_by_label("Percent")).to_have_accessible_description(re.compile("equal to 90"))
    expect(page.get_by_label("Product ids")).to_have_accessible_description(re.compile("'four'"))
    assert kit.app.list_runs() == []

    page.get_by_label("Percent").fill("12.50")
    page.get_by_label("Product ids").fill("3\n4\n")
    page.get_by_role("button", name="Start").dblclick()
    shows(page, "Waiting for a worker")
    kit.work()
    has_status(page, "complete")
    shows(
        page, "Decimal('12.50'), datetime.date(2027, 3, 1), [3, 4], ['mail', 'web'], False, 'Sale'"
    )
    (run,) = kit.app.list_runs()
    assert run.args["announce_at"].startswith("2027-02-20T09:00:00+09:00")
    expect(page.get_by_role("link", name="Open in Temporal")).to_have_attribute(
        "href", re.compile(f"/workflows.*plan_sale(/|%2F){run.id}(@|%40)")
    )


def test_a_bulk_run_is_watched_paused_adjusted_cancelled_and_retried(page, site, kit):
    kit.add(*(store.Product(id=n, name=f"product {n}") for n in range(7, 201)))
    run = store.publish.using(interval=1).start()
    kit.work()
    until(lambda: run.info().done)
    page.reload()
    go(page, re.compile("^publish"))
    shows(page, "Rate", "Time left", "Next items")
    press(page, "Pause")
    has_status(page, "paused")
    go(page, "Cancel…")
    press(page, "Cancel the run")
    has_status(page, "cancelled")
    press(page, "Retry")
    go(page, "Adjust…")
    page.get_by_label("Interval").fill("soon")
    press(page, "Adjust")
    shows(page, "must be a duration")
    page.get_by_label("Interval").fill("0s")
    press(page, "Adjust")
    has_status(page, "complete")
    shows(page, *(f"{site[1]} {did}" for did in ("paused", "cancelled", "retried", "adjusted")))
    results = downloaded(page, "Download results")
    assert (len(results), results[0]["result"]) == (200, "'=product 1 in all regions")
    go(page, "Overview")
    expect(page.locator("#work dd").first).to_have_text("200")
    expect(page.locator("#work rect.done")).not_to_have_count(0)


def test_the_overview_leads_to_what_needs_a_person(page, kit):
    shows(page, "Workers are missing")
    flow, chain = store.refund.start("A-17"), store.remind.start(3)
    jobs = [store.charge.start(name, cents) for name in ("ann", "bob") for cents in (-1, 5)]
    kit.settle()

    go(page, re.compile("^Answer"))
    page.get_by_label("Approved").select_option("Yes")
    page.get_by_label("Reason").fill("torn")
    press(page, "Send")
    assert flow.result(60) == "A-17 paid torn"

    go(page, "Overview", re.compile("^Look: 1 run of remind"), "Retry…")
    page.get_by_label("Max iterations").fill("5")
    press(page, "Retry")
    assert kit.finish(chain).done == 3

    go(page, "Queues")
    shows(page, "2 lines held")
    go(page, "ledger")
    page.get_by_label("Find the line").fill("ann")
    press(page, "Find line")
    shows(page, "The card of ann was declined", "In line: 2 jobs")
    store.mended.add("ann")
    press(page, "Retry it")
    shows(page, "This line is empty")
    go(page, "Overview", re.compile("^Mend"))
    press(page, "Pause the line")
    go(page, "Drop it…")
    press(page, "Cancel the run")
    shows(page, "waits for resume of its line")
    press(page, "Resume the line")
    assert [job.wait(60).status for job in jobs] == [
        "complete",
        "complete",
        "cancelled",
        "complete",
    ]

    go(page, "Overview")
    shows(page, "Nothing needs you")
    go(page, "Workers")
    shows(page, "alive", "Knows all")


def test_due_runs_are_filtered_in_the_readers_zone_and_moved_together(page, kit):
    noon = datetime(2090, 5, 1, 3, tzinfo=UTC)  # in Tokyo
    runs = [store.charge.using(at=noon + timedelta(hours=n)).start(f"c{n}", 1) for n in (2, 0, 1)]
    go(page, "Due")
    expect(page.locator("tbody td:first-child")).to_contain_text(["c0", "c1", "c2"])
    page.get_by_label("Due before").fill("2090-05-01T13:30")
    press(page, "Filter")
    expect(page.locator("#found tbody tr")).to_have_count(2)
    expect(page.locator("#ticks")).to_contain_text("stocktaking")
    assert "due_before=2090-05-01T13%3A30" in page.url and "zone=Asia%2FTokyo" in page.url

    go(page, "Reschedule…")
    shows(page, "This matches 2 runs")
    late = store.charge.using(at=noon).start("late", 1)
    page.get_by_label("New time").fill("2091-01-01T09:00")
    press(page, "Reschedule 2 runs")
    shows(page, "2 runs rescheduled")
    assert [run.info().scheduled_at.year for run in (*runs, late)] == [2090, 2091, 2091, 2090]

    open_run(page, runs[1])
    shows(page, "Waiting for its time: 1 Jan 2091, 09:00:00")
    go(page, "Reschedule…")
    page.get_by_label("New time").fill("2020-01-01T09:00")
    press(page, "Reschedule")
    press(page, "Reschedule anyway")
    kit.work()
    has_status(page, "complete")


def test_every_page_fits_a_phone_and_starts_with_a_way_past_the_menu(page, kit):
    run = store.charge.start("x" * 300, 1)
    page.set_viewport_size({"width": 360, "height": 700})
    for link in (
        page.get_by_role("navigation", name="Sections").get_by_role("link").all_inner_texts()
    ):
        go(page, link)
        expect(page.get_by_role("heading", level=1)).to_have_text(link)
        assert page.locator("html").evaluate("page => page.scrollWidth") == 360, link
        assert page.evaluate(HARD_TO_USE) == [], link
    open_run(page, run)
    has_status(page, "pending")
    assert page.locator("html").evaluate("page => page.scrollWidth") == 360
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_focused()


def test_a_flow_shows_its_runs_and_its_compensations(page, kit):
    flow = store.close_month.start("May")
    kit.settle()
    open_run(page, flow)
    shows(page, "Runs that it started", "order=last of May", "not run")
    go(page, "Open it")
    shows(page, "This flow waits for an answer", "Started by")
    go(page, re.compile("^close_month"), "Cancel…")
    press(page, "Cancel the run")
    has_status(page, "cancelled")
    expect(page.get_by_role("listitem").filter(has_text="reopen_books")).to_contain_text("done")


def test_a_schedule_is_started_paused_and_reported_when_it_keeps_failing(page, site, kit):
    kit.settle()
    for _ in range(2):
        go(page, "Schedules")
        page.get_by_role("button", name="Start now").dblclick()
        has_status(page, "failed")
    assert len(kit.app.list_runs()) == 2
    go(page, "Overview", re.compile("^Look: stocktaking has failed 2 times"))
    shows(page, "0 2 1 7 * (Europe/Paris)", "09:00:00", "100 calls in 1s, and 4 at a time")
    press(page, "Pause")
    shows(page, f"by {site[1]}")
    assert kit.app.get_schedule("stocktaking").info().status == "paused"
    press(page, "Resume")
    go(page, "Due")
    shows(page, "stocktaking starts sync_stock")
