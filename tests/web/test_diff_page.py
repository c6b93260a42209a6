"""The page of a run's changed rows, and `corral diff`."""

from decimal import Decimal

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from corral.model.info import RowChange
from corral.ops import diffs
from tests.starter.conftest import command_on
from tests.web import store
from tests.web.browsing import alone_and_mounted, downloaded, go, open_run, press, shows

__all__ = ["command_on"]


def reprice(kit, count, **options):
    kit.add(*(store.Product(id=n, name=f"product {n}") for n in range(7, count + 1)))
    with kit.engine.begin() as connection:
        connection.execute(update(store.Product).filter_by(id=3).values(name="<b>Lamp</b>"))
    prices = [store.NewPrice(product_id=n, price=100 + n) for n in range(1, count + 1)]
    kit.finish(run := store.import_prices.using(over=prices, **options).start())
    return run


@pytest.mark.long
@alone_and_mounted
@pytest.mark.parametrize("dry_run", [True, False])
def test_every_row_is_paged_found_summed_and_downloaded(page, kit, dry_run):
    open_run(page, reprice(kit, 120, dry_run=dry_run))
    shows(page, "<b>Lamp</b>", "120 changed", "12,000", "19,260")
    page.get_by_label("Find a row's change").fill(" 72 ")
    press(page, "Find")
    rows = page.get_by_role("row").filter(has_text="→")
    expect(rows).to_have_text(["product 72product 72 changed price 100→172"])
    page.get_by_label("Key or unique value").fill("721")
    press(page, "Find")
    shows(page, "no row with the key or unique value 721")

    go(page, "All rows")
    for first, count in ((51, 50), (101, 20)):
        go(page, "Next rows")
        expect(rows.first).to_contain_text(f"product {first}")
        expect(rows).to_have_count(count)
    expect(page.get_by_role("link", name="Next rows")).to_have_count(0)
    found = [[*each.values()] for each in downloaded(page, "Download all rows")]
    assert found == [
        ["product", f"{n}", "changed", "price", "100", f"{100 + n}"] for n in range(1, 121)
    ]


def test_the_command_lists_finds_and_writes_them(kit, command_on, tmp_path):
    run = reprice(kit, 30)

    def diff(*words, **more):
        return command_on("tests.web.store:app", "diff", run.id[:8], *words, **more)

    said = diff()
    assert "product 20" in said and "product 21" not in said and "There are more" in said
    assert ["product", "price", "30", "changed", "3,000", "3,465"] in map(
        str.split, said.split("\n")
    )
    assert "price 100 -> 127" in diff("--key", "27")
    assert "no row with the key or unique value 31" in diff("--key", "31", status=1)
    change = {"table": "product", "key": 2, "verb": "changed"}
    assert diff("--json")[1] == {**change, "before": {"price": 100}, "after": {"price": 102}}
    diff("--csv", "changes.csv")
    assert len((tmp_path / "changes.csv").read_text().splitlines()) == 31
    assert f"diff {run.id}" in command_on("tests.web.store:app", "show", run.id)


def test_the_download_keeps_text_as_text_and_numbers_as_numbers():
    change = RowChange(
        "t", "=1", "changed", {"a": Decimal("-1.50"), "b": None}, {"a": 0, "b": "@x"}
    )
    assert list(diffs.lines([change]))[1:] == [
        '"t","\'=1","changed","a","-1.50","0"\r\n',
        '"t","\'=1","changed","b","","\'@x"\r\n',
    ]
