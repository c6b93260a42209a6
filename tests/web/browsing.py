"""Marks and steps for tests in a real browser. Their fixtures are in conftest.py.

A test that asks for `page` gets the dashboard alone on SQLite, unless it has one of these marks.
"""

import csv

import pytest
from playwright.sync_api import expect


def _served(*ways):
    return pytest.mark.parametrize(("site", "database"), ways, indirect=True)


mounted_on_postgres = _served(("mounted", "postgresql"))
alone_and_mounted = _served(("alone", "sqlite"), ("mounted", "postgresql"))


def go(page, *links):
    for name in links:
        page.get_by_role("link", name=name, exact=isinstance(name, str)).first.click()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def shows(page, *texts):
    for text in texts:
        expect(page.get_by_role("main")).to_contain_text(text)


def has_status(page, status):
    expect(page.get_by_role("heading", level=1).get_by_role("status")).to_have_text(status)


def open_run(page, run):
    go(page, "Runs")
    page.get_by_label("Run or workflow id").fill(run.id[:8])
    page.keyboard.press("Enter")


def downloaded(page, link):
    with page.expect_download() as download:
        go(page, link)
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
