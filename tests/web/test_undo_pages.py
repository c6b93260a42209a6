"""What the pages of an undo, of the run that it is for, and of a preview offer and say."""

import pytest

from corral import App, Context
from tests.web import store
from tests.web.browsing import alone_and_mounted, go, has_status, open_run, press, shows
from tests.web.desk import Person, prices
from tests.web.store import NewPrice, Product


@pytest.fixture
def ada(kit):
    return Person(kit, "Ada")


def imported(kit, price=150):
    run = store.import_prices.using(over=[NewPrice(product_id=n, price=price) for n in (1, 2, 3)])
    run = run.start()
    kit.finish(run)
    return run


def set_price(kit, id, price):
    with kit.session() as session:
        session.get(Product, id).price = price


@pytest.mark.long
@alone_and_mounted
def test_an_undos_page_forces_what_was_left_and_names_the_undo_of_an_undo(page, kit):
    run = imported(kit)
    set_price(kit, 2, 160)
    undo = run.undo()
    kit.finish(undo, "failed")
    open_run(page, run)
    shows(page, "This run has been partly undone: 1 of 3 items is left.")

    go(page, "See the undo")
    assert not page.get_by_role("link", name="Undo…").count()
    go(page, "Force the 1 item…")
    press(page, "Preview the undo")
    press(page, "Undo 1 item")
    has_status(page, "complete")
    assert prices(kit) == [100] * 6

    open_run(page, undo)
    shows(page, "What this run left has been dealt with since.")
    go(page, "Apply the changes again…")
    press(page, "Preview applying it again")
    press(page, "Apply 2 items again")
    shows(page, "Applying import_prices again")
    has_status(page, "complete")
    assert prices(kit)[:3] == [150, 100, 150]
    open_run(page, run)
    shows(page, "has been partly applied again. Its changes are in effect for 2 of 3 items.")


def test_an_undos_page_retries_what_was_left(kit, ada):
    run = imported(kit)
    set_price(kit, 2, 160)
    undo = run.undo()
    kit.finish(undo, "failed")
    set_price(kit, 2, 150)
    assert "Retry the 1 item" in ada.page(undo)
    assert ada.send(undo, "retry").status_code == 303
    kit.finish(undo)
    assert "This run has been undone." in ada.page(run) and "/retry" not in ada.page(undo)


@pytest.mark.long
def test_a_run_says_where_it_stands_through_any_number_of_undos(kit, ada):
    run = latest = imported(kit)
    for price, words in [(100, "has been undone."), (150, "All its changes are in effect.")] * 2:
        latest = latest.undo()
        kit.finish(latest)
        assert prices(kit)[0] == price and words in ada.page(run)
        assert (f"/runs/{latest.id}/undo" in ada.page(run)) is (price == 150)


@pytest.mark.long
def test_no_undo_or_retry_is_offered_that_could_only_fail(kit, ada):
    unchanged = imported(kit, 100)
    assert "/undo" not in ada.page(unchanged) and "It changed nothing." in ada.page(unchanged)

    run = imported(kit)
    for id in (1, 2, 3):
        set_price(kit, id, 1)
    preview = ada.preview_undo(run)
    kit.finish(preview, "failed")
    page = ada.page(preview)
    assert "/confirm" not in page and "Start over" in page and "would be left" in page
    assert ada.send(preview, "confirm").status_code == 409

    rows = [NewPrice(product_id=4, price=5), NewPrice(product_id=5, price=-1)]
    failed = store.import_prices.using(over=rows).start()
    kit.finish(failed, "failed")
    assert "/retry" in ada.page(failed)
    kit.finish(failed.undo())
    assert "/retry" not in ada.page(failed)


def test_a_crashed_preview_can_not_be_confirmed(corral):
    app = App()

    @app.bulk(over=lambda: 1 / 0, database_only=True)
    def crashes(ctx: Context, item: int) -> None: ...

    ada = Person(kit := corral(app), "Ada")
    preview = ada.start(crashes)
    kit.finish(preview, "failed")
    assert "Run it" not in ada.page(preview) and f"like={preview.id}" in ada.page(preview)
    assert ada.send(preview, "confirm").status_code == 409
    assert len(app.list_runs()) == 1


@pytest.mark.long
def test_an_undo_that_another_tab_has_started_is_not_started_again(kit, ada):
    run = imported(kit)
    set_price(kit, 2, 160)
    forced, plain = ada.preview_undo(run, force="on"), ada.preview_undo(run)
    kit.settle()
    page = ada.page(forced)
    kit.finish(ada.confirm(plain), "failed")
    answer = ada.send(forced, "confirm", page)
    assert answer.status_code == 409 and "partly undone since the preview" in answer.text
    assert "/confirm" not in ada.page(forced) and prices(kit)[:3] == [100, 160, 100]


@pytest.mark.long
def test_going_back_to_an_older_preview_warns_that_the_task_has_run_since(page, kit):
    task = store.import_prices.using(over=[NewPrice(product_id=1, price=5)], dry_run=True)
    first, second = task.start(), task.start()
    kit.settle()
    open_run(page, first)
    shows(page, "Nothing has been changed yet")
    address = page.url
    page.goto(address.replace(first.id, second.id))
    press(page, "Run it on 1 item")
    has_status(page, "complete")
    while page.url != address:
        page.go_back()
    shows(page, "It has been started since this preview was made.")
    press(page, "Run it on 1 item")
    shows(page, "Nothing was done.")
    assert len(kit.app.list_runs()) == 3
    press(page, "Run it anyway")
    has_status(page, "complete")
    assert len(kit.app.list_runs()) == 4
