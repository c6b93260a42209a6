"""`run.diff()` lists each row that a dry or undoable run has changed, once."""

import asyncio
from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from sqlalchemy import text

from corral import InvalidInput, RowChange, WrongState
from corral.bulk.diff.reading import Place
from corral.model import limits
from corral.ops import diffs
from corral.store import runs
from tests.bulk.workshop import numbered
from tests.support import on_both, on_postgres

KINDS = pytest.mark.parametrize(
    "kind",
    [{"dry_run": True, "undoable": False}, {"dry_run": True}, {}],
    ids=["dry", "dry and undoable", "undoable"],
)
ROLE = "pg_monitor"  # Every server has it, and it has no right to any table.
DRY = {"dry_run": True, "undoable": False}


@pytest.fixture(params=["sorted", "streamed"])
def in_order(request, monkeypatch):
    """Has a short diff read as a long one is, or not. Gives a function that sorts where needed."""
    if request.param == "sorted":
        return list
    monkeypatch.setattr(limits, "SORTED_ROWS", 0)
    return lambda changes: sorted(changes, key=lambda each: each.key)


def stock(shop, count=120):
    shop.sql(
        """CREATE TABLE product (id INTEGER PRIMARY KEY, sku TEXT UNIQUE, name TEXT,
                                 price NUMERIC(10, 2))""",
        f"INSERT INTO product SELECT n, 'SKU-' || n, 'Lamp ' || n, 10 FROM {numbered(count)}",
    )
    return shop.table("product")


def changes_of(shop, run, table=None):
    return diffs.Changes(shop.app, shop.app.read(runs.get, run.id), table)


def priced(key, before, after):
    return RowChange(
        "product", key, "changed", {"price": Decimal(before)}, {"price": Decimal(after)}
    )


@on_both
@KINDS
def test_a_statement_lists_pages_finds_and_sums_all_its_rows(shop, kind, in_order):
    product = stock(shop)
    raising = product.update().where(product.c.id > 10).values(price=product.c.price * 1.1)
    run = shop.apply(raising, commit_every=40, **kind)
    expected = [priced(key, 10, 11) for key in range(11, 121)]
    assert in_order(run.diff()) == expected
    assert (
        list(run.diff(table="product", key=72)) == list(run.diff(key="72")) == [priced(72, 10, 11)]
    )
    assert list(run.diff(table="product", key=3)) == []

    changes, start, paged = changes_of(shop, run), Place(), []
    while start:
        rows, start = changes.page(start, 25)
        paged += rows
    assert [each.change for each in paged] == list(run.diff())
    assert {each.name for each in paged if each.key == "72"} == {"Lamp 72 · SKU-72"}
    assert [each.key for each in changes.search(" sku-72 ")] == ["72"]
    assert changes.search("SKU-3") == changes.search("72x") == []
    (total,) = changes.totals(asked=False)
    assert (total.column, total.rows, total.before, total.after) == ("price", 110, 1100, 1210)


@on_both
@KINDS
def test_a_row_that_several_items_write_goes_from_its_first_values_to_its_last(
    shop, kind, in_order
):
    product = stock(shop, 4)
    where, price = (lambda key: product.c.id == key), product.c.price

    def work(session, item):
        session.execute(product.update().where(where(1)).values(price=price + 1))
        session.execute(product.update().where(where(2)).values(price=10 if item == 3 else 99))
        if item == 1:
            session.execute(product.insert().values(id=7, sku="NEW", name="Desk", price=1))
            session.execute(product.insert().values(id=8, sku="BRIEF", price=1))
            session.execute(product.update().where(where(3)).values(price=0))
        if item == 2:
            session.execute(product.update().where(where(7)).values(price=2))
            session.execute(product.delete().where(product.c.id.in_([3, 8])))

    run = shop.handle(work, [1, 2, 3], commit_every=3 if kind else 1, concurrency=1, **kind)
    gone = {"id": 3, "sku": "SKU-3", "name": "Lamp 3", "price": 10}
    expected = [
        priced(1, 10, 13),
        RowChange("product", 3, "deleted", gone, {}),
        RowChange(
            "product", 7, "inserted", {}, {"id": 7, "sku": "NEW", "name": "Desk", "price": 2}
        ),
    ]
    assert in_order(run.diff()) == expected
    assert [list(run.diff(key=key)) for key in (1, 2, 8)] == [expected[:1], [], []]
    changes = changes_of(shop, run)
    first, rest = changes.page(Place(), 1)
    assert [each.change for each in first + changes.page(rest, 5)[0]] == list(run.diff())
    found = [(each.key, each.name) for typed in ("NEW", "SKU-3") for each in changes.search(typed)]
    assert found == [("7", "Desk · NEW"), ("3", "Lamp 3 · SKU-3")]
    sums = {t.verb: (t.column, t.before, t.after) for t in changes.totals(asked=False)}
    assert sums == {
        "changed": ("price", 10, 13),
        "deleted": ("price", 10, None),
        "inserted": ("price", None, 2),
    }


@on_both
def test_a_preview_lists_the_rows_of_raw_sql_triggers_and_new_keys(shop):
    product = stock(shop, 6)
    shop.sql(
        "CREATE TABLE tally (id INTEGER PRIMARY KEY, n INT)", "INSERT INTO tally VALUES (1, 0)"
    )
    shop.trigger("AFTER UPDATE", "product", "UPDATE tally SET n = n + 1")

    def work(session, item):
        if item == 1:
            session.execute(product.update().where(product.c.id == 1).values(price=20))
            session.execute(text("UPDATE product SET price = price + 1 WHERE id IN (1, 2)"))
        elif item == 2:
            session.execute(text("DELETE FROM product WHERE id = 3"))
        else:
            session.execute(product.update().where(product.c.id == 4).values(id=40))

    before, run = shop.dump(), shop.handle(work, [1, 2, 3], **DRY)
    assert {(each.table, each.key): each.verb for each in run.diff()} == {
        ("product", 1): "changed",
        ("product", 2): "changed",
        ("product", 3): "deleted",
        ("product", 4): "deleted",
        ("product", 40): "inserted",
        ("tally", 1): "changed",
    }
    assert list(run.diff(table="product", key=1)) == [priced(1, 10, 21)]
    assert [each.after for each in run.diff(table="tally")] == [{"n": 4}]
    assert shop.dump() == before


@on_both
def test_new_rows_stay_apart_though_a_previews_transactions_give_them_the_same_keys(shop, in_order):
    product = stock(shop, 1)

    def work(session, item):
        session.execute(product.insert().values(id=2 + item % 3, sku=f"N{item}", price=1))
        session.execute(product.update().where(product.c.sku == f"N{item}").values(price=10))

    run = shop.handle(work, range(9), commit_every=3, concurrency=1, **DRY)
    assert sorted((each.after["sku"], each.after["price"]) for each in run.diff()) == [
        (f"N{item}", 10) for item in range(9)
    ]
    changes = changes_of(shop, run)
    first, rest = changes.page(Place(), 4)
    assert [each.change for each in first + changes.page(rest, 9)[0]] == list(run.diff())
    assert [total.after for total in changes.totals(asked=False)] == [90]


@on_both
def test_a_preview_says_which_writes_it_could_not_list(shop, monkeypatch):
    product = stock(shop, 30)
    shop.sql("CREATE TABLE log (what TEXT)")
    shop.trigger("AFTER UPDATE", "product", "INSERT INTO log VALUES ('priced')")
    monkeypatch.setattr(limits, "PREVIEW_ROWS", 20)
    run = shop.apply(product.update().values(price=1), commit_every=10, concurrency=1, **DRY)
    unlisted = {name: each.unlisted for name, each in run.info().changes.items()}
    assert unlisted["log"] == 30 and 0 < unlisted["product"] <= 10
    with pytest.warns(UserWarning, match=f"not list: 30 to log, {unlisted['product']} to product"):
        assert len(list(run.diff())) == 30 - unlisted["product"]


@on_postgres
def test_a_preview_scans_no_large_table(shop, monkeypatch):
    product = stock(shop, 3)
    monkeypatch.setattr(limits, "PREVIEW_SCAN_BYTES", 0)

    def work(session, item):
        session.execute(product.update().where(product.c.id == 1).values(price=20))
        session.execute(text("UPDATE product SET price = 0 WHERE id = 2"))

    with pytest.warns(UserWarning, match="1 to product"):
        assert list(shop.handle(work, **DRY).diff()) == [priced(1, 10, 20)]


@on_postgres
def test_listing_fails_no_item_of_a_role_that_may_only_write(shop):
    shop.sql("CREATE TABLE note (id INT PRIMARY KEY)", f"GRANT INSERT ON note TO {ROLE}")
    note = shop.table("note")
    shop.work_as(ROLE)
    run = shop.handle(lambda s, item: s.execute(note.insert().values(id=item)), [1, 2, 3], **DRY)
    assert [(each.verb, each.key) for each in run.diff()] == [("inserted", n) for n in (1, 2, 3)]


@on_postgres
def test_names_and_unique_values_are_read_as_the_run_saw_them_under_row_security(shop):
    stock(shop, 4)
    shop.sql(
        "ALTER TABLE product ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY even ON product USING (mod(id, 2) = 0)",
        f"GRANT ALL ON product TO {ROLE}",
    )
    shop.work_as(ROLE)
    run = shop.handle(lambda s, _: s.execute(text("UPDATE product SET price = 5")), **DRY)
    assert list(run.diff()) == [priced(2, 10, 5), priced(4, 10, 5)]
    assert [each.name for each in changes_of(shop, run).search("SKU-4")] == ["Lamp 4 · SKU-4"]

    everything = "UPDATE product SET price = 0"
    shop.sql(f"CREATE FUNCTION give() RETURNS void LANGUAGE sql SECURITY DEFINER AS '{everything}'")
    run = shop.handle(lambda session, _: session.execute(text("SELECT give()")), **DRY)
    with pytest.warns(UserWarning, match="2 to product"):
        assert [each.key for each in run.diff()] == [2, 4]


@on_both
@KINDS
def test_keys_and_values_have_the_types_of_their_columns(shop, kind):
    shop.sql(
        """CREATE TABLE visit (who UUID, at TIMESTAMP, day DATE, paid BOOLEAN, extra JSON,
                               fee NUMERIC(8, 2), PRIMARY KEY (who, at))""",
        f"""INSERT INTO visit VALUES ('{(who := UUID(int=2**100 + 0xAB))}', '2027-01-31 09:00:00',
                                      '2027-01-31', false, '[1]', 206.3)""",
    )
    visit = shop.table("visit")
    values = {"day": "'2027-02-01'", "paid": "true", "extra": "'[2]'", "fee": "fee * 1.1"}
    values = {name: text(sql) for name, sql in values.items()}
    run = shop.handle(lambda session, _: session.execute(visit.update().values(values)), **kind)
    key = who, datetime(2027, 1, 31, 9)
    after = {"day": date(2027, 2, 1), "paid": True, "extra": [2], "fee": Decimal("226.93")}
    assert [(each.key, repr(each.after)) for each in run.diff(key=key)] == [(key, repr(after))]
    assert len(changes_of(shop, run).search(f"{str(who).upper()}, 2027-01-31T09:00")) == 1


@on_both
def test_an_undo_and_its_preview_have_diffs_and_the_run_keeps_its_own(shop):
    product = stock(shop, 2)
    run = shop.apply(product.update().values(price=12))
    for undo in (shop.undo(run, dry_run=True), shop.undo(run)):
        assert list(undo.diff()) == [
            priced(1, 12, 10),
            priced(2, 12, 10),
        ]
    shop.sql("DROP TABLE product")

    async def read():
        return [each async for each in run.diff_async(table="product")]

    assert asyncio.run(read()) == [priced(1, 10, 12), priced(2, 10, 12)]
    assert [each.key for each in changes_of(shop, run).search("2")] == ["2"]


@on_postgres
def test_an_undos_diff_shows_no_stamp_that_a_trigger_has_overruled(shop):
    stock(shop, 1)
    shop.sql("ALTER TABLE product ADD updated_at TIMESTAMPTZ DEFAULT '2020-01-01'")
    shop.trigger("BEFORE UPDATE", "product", "NEW.updated_at = now()")
    run = shop.apply(shop.table("product").update().values(price=12))
    assert [[*each.after] for each in run.diff()] == [["price", "updated_at"]]
    for undo in (shop.undo(run, dry_run=True), shop.undo(run)):
        assert list(undo.diff()) == [priced(1, 12, 10)]


def test_a_run_that_kept_nothing_and_a_mistyped_table_are_refused(shop):
    change = stock(shop, 2).update().values(price=12)
    with pytest.raises(InvalidInput, match=r"no table prodcut\. The run has changed product"):
        shop.apply(change).diff(table="prodcut")
    with pytest.raises(WrongState, match="Only a dry run or an undoable run has a diff"):
        shop.apply(change, undoable=False).diff()
