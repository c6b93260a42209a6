"""An undo moves a version column forward, and takes neither it nor a stamp for a conflict."""

import pytest
from sqlalchemy.orm import Session
from sqlalchemy.orm.exc import StaleDataError

from tests.bulk.undo.wallets import Base, Purse, Wallet
from tests.support import on_both


@pytest.fixture(autouse=True)
def rows(shop):
    Base.metadata.create_all(shop.engine)
    shop.kit.add(Wallet(id=1, amount=100), Purse(id=1, amount=100))


def charge(shop, model):
    def work(session, item):
        session.get(model, item).amount -= 5

    return shop.handle(work)


def load(shop, model):
    with Session(shop.engine) as session:
        return session.get(model, 1)


def assert_cannot_overwrite_a_deposit(shop, form):
    with shop.kit.session() as session:
        session.get(Wallet, 1).amount += 1000
    form.amount += 1
    with pytest.raises(StaleDataError):
        shop.kit.add(form)
    assert load(shop, Wallet).amount == 1100


@on_both
def test_a_form_that_was_loaded_before_an_undo_is_stale_after_it(shop):
    run = charge(shop, Wallet)
    form = load(shop, Wallet)
    shop.undo(run)
    assert_cannot_overwrite_a_deposit(shop, form)


@on_both
def test_each_undo_of_an_undo_moves_the_version_on(shop):
    run, seen = charge(shop, Wallet), []
    for _ in range(3):
        run = shop.undo(run)
        seen += shop.sql("SELECT amount, version FROM versioned_wallet")
    assert seen == [(100, 3), (95, 4), (100, 5)]


@pytest.mark.long
@on_both
def test_the_modify_command_and_its_undo_raise_the_version_of_a_known_model(shop, fleet):
    fleet.environment["CORRAL_APP"] = "tests.bulk.undo.wallets:app"
    fleet.worker()
    said = fleet.run("modify", "versioned_wallet", "--set", "amount = 95", "--all", "--yes").stdout
    form = load(shop, Wallet)
    assert (form.amount, form.version) == (95, 2)
    fleet.run("undo", said.split()[-1], "--yes")
    assert load(shop, Wallet).version == 3
    assert_cannot_overwrite_a_deposit(shop, form)


@on_both
@pytest.mark.parametrize("model", [Wallet, Purse])
def test_a_later_change_of_another_column_is_no_conflict_on_the_version_or_stamp(shop, model):
    run = charge(shop, model)
    with shop.kit.session() as session:
        session.get(model, 1).name = "new"
    renamed = load(shop, model)
    shop.undo(run)
    found = load(shop, model)
    assert (found.amount, found.name) == (100, "new")
    assert found.version > renamed.version if model is Wallet else found.changed >= renamed.changed


@on_both
def test_the_stamp_of_a_row_that_nothing_has_touched_since_gets_its_old_value(shop):
    before, run = shop.dump(), charge(shop, Purse)
    assert load(shop, Purse).changed.year > 2020
    shop.undo(run)
    assert shop.dump() == before
