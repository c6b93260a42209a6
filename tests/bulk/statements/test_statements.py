from decimal import Decimal

import pytest
from sqlalchemy import delete, event, func, insert, select, text, update
from sqlalchemy.orm import with_loader_criteria

from corral import InvalidInput
from tests.bulk.workshop import errors, numbered
from tests.shop import Account, Entry, balances, numbers, open_accounts
from tests.support import on_both, on_postgres


@pytest.fixture
def product(shop):
    shop.sql(
        """CREATE TABLE product (id INTEGER PRIMARY KEY, price INT CHECK (price < 1000),
                                 code INT UNIQUE, up INT REFERENCES product)""",
        f"INSERT INTO product SELECT n, n, n, NULL FROM {numbered(60)}",
    )
    return shop.table("product")


@on_both
def test_it_modifies_copies_and_deletes_mapped_rows_once_though_the_worker_dies(app, kit):
    @app.statement(commit_every=40)
    def add(amount: Decimal):
        return update(Account).where(Account.id > 5).values(balance=Account.balance + int(amount))

    @app.statement
    def copy():
        return insert(Entry).from_select(["number"], select(Account.id).where(Account.balance > 1))

    @app.statement
    def clear():
        return delete(Account).where(Account.id.in_(select(Entry.number)))

    open_accounts(kit, 200, balance=1)
    kit.interrupt(after=3)
    info = kit.run(add, amount=Decimal(10))
    assert (info.total, info.done, balances(kit)) == (195, 195, [1] * 5 + [11] * 195)
    kit.run(copy)
    assert sorted(numbers(kit)) == list(range(6, 201))
    kit.run(clear)
    assert balances(kit) == [1] * 5


@on_both
def test_a_row_that_breaks_a_constraint_fails_alone_and_can_be_retried(shop, product):
    shop.sql("UPDATE product SET price = 990 WHERE id = 33")
    run = shop.apply(update(product).values(price=product.c.price + 100), expect="failed")
    assert (list(errors(run)), run.info().done) == (["33"], 59)
    shop.sql("UPDATE product SET price = 33 WHERE id = 33")
    run.retry()
    shop.finish(run, "complete")
    assert shop.sql("SELECT count(*) FROM product WHERE price = id + 100") == [(60,)]


@on_both
def test_the_list_is_fixed_and_a_row_that_no_longer_matches_is_skipped(shop, product):
    shop.sql("UPDATE product SET price = 999 WHERE id = 1")
    raising = update(product).where(text("id < 3 OR price = 50")).values(price=product.c.price + 1)
    run = shop.apply(raising, expect="failed", max_failures=0, concurrency=1, commit_every=1)
    shop.sql(
        "UPDATE product SET price = CASE id WHEN 51 THEN 50 ELSE 0 END WHERE id IN (1, 50, 51)"
    )
    run.retry()
    info = shop.finish(run, "complete").info()
    assert (info.total, info.done, info.skipped) == (3, 2, 1)
    assert shop.sql("SELECT price FROM product WHERE id IN (50, 51) ORDER BY id") == [(0,), (50,)]


@on_both
def test_a_random_condition_is_judged_once(shop, product):
    coin = "random() < 0.5" if shop.on_postgres else "random() < 0"
    info = shop.apply(delete(product).where(text(coin)), commit_every=5).info()
    assert (info.skipped, shop.sql("SELECT count(*) FROM product")) == (0, [(60 - info.total,)])


@on_both
def test_values_may_come_from_a_joined_table(shop, product):
    shop.sql(
        "CREATE TABLE offer (id INTEGER PRIMARY KEY, product_id INT, price INT)",
        "CREATE TABLE pair (product_id INT, offer_id INT, PRIMARY KEY (product_id, offer_id))",
        "INSERT INTO offer VALUES (1, 2, 500), (2, 2, 500), (3, 9, 700)",
    )
    offer, pair = shop.table("offer"), shop.table("pair")
    before, matches = shop.dump(), offer.c.product_id == product.c.id
    pairs = select(product.c.id, offer.c.id).join(offer, matches)
    runs = [
        shop.apply(update(product).where(matches).values(price=offer.c.price), commit_every=1),
        shop.apply(insert(pair).from_select(["product_id", "offer_id"], pairs), commit_every=1),
    ]
    assert [run.info().total for run in runs] == [2, 2]
    assert shop.sql("SELECT id FROM product WHERE price > 99 ORDER BY price") == [(2,), (9,)]
    assert shop.sql("SELECT * FROM pair ORDER BY 2") == [(2, 1), (2, 2), (9, 3)]
    for run in runs:
        shop.undo(run)
    assert shop.dump() == before


def test_the_sessions_hooks_apply_as_they_would_to_the_single_statement(app, kit):
    @event.listens_for(app.binding.db.sessions, "do_orm_execute")
    def only_open_accounts(state):
        if state.is_update:
            state.statement = state.statement.options(with_loader_criteria(Account, Account.id > 2))

    @app.statement
    def reset():
        return update(Account).values(balance=7)

    open_accounts(kit, 4)
    assert (kit.run(reset).skipped, balances(kit)) == (2, [0, 0, 7, 7])


@on_both
def test_a_dry_run_shows_values_and_failures_and_keeps_nothing(shop, product):
    before = shop.dump()
    raising = update(product).values(price=product.c.price * 17)
    run = shop.apply(raising, expect="failed", dry_run=True, concurrency=1)
    changes = run.info().changes["product"]
    assert (changes.changed, sorted(errors(run)), shop.dump()) == (58, ["59", "60"], before)
    first = {"change": "changed", "key": [1], "before": {"price": 1}, "after": {"price": 17}}
    assert changes.sample[0] == first


@on_both
def test_what_ranges_could_not_reproduce_is_refused_before_anything_is_stored(shop, product):
    shop.sql(
        "CREATE VIEW dearest AS SELECT max(price) AS price FROM product",
        "CREATE TABLE keyless (price INT)",
        "CREATE TABLE copy (id INTEGER PRIMARY KEY, price INT)",
    )
    other, keyless, copy = product.alias(), shop.table("keyless"), shop.table("copy")
    price, change = product.c.price, update(product)

    def copying(query):
        return insert(copy).from_select(["price"], query)

    for statement, cause in [
        (change.values(price=select(func.max(other.c.price)).scalar_subquery()), "other rows"),
        (change.values(price=text("(SELECT price FROM dearest)")), "other rows of product"),
        (change.where(other.c.id == product.c.up).values(price=other.c.price), "other rows"),
        (change.values(id=product.c.id + 100), "id is in the primary key"),
        (change.values(price=text("prise")), "prise"),
        (change.values(price=1).returning(price), "returning"),
        (change, "sets no column"),
        (delete(keyless), "keyless has no primary key"),
        (delete(shop.table("dearest")), "no table dearest"),
        (insert(keyless).from_select(["price"], select(price)), "by which an undo"),
        (copying(select(func.sum(price))), "aggregate"),
        (copying(select(func.rank().over(order_by=price))), "window"),
        (copying(select(price).distinct()), "DISTINCT"),
        (copying(select(price).limit(3)), "LIMIT"),
        (copying(select(price).order_by(price)), "order_by"),
        (copying(select(price).union(select(price))), "UNION"),
        (insert(copy).values(price=1), "must return update"),
        (select(product), "not this Select"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            shop.start(statement)
    with pytest.raises(InvalidInput, match="no table prodcut"):
        shop.start(delete(product), undoable=["prodcut"])
    assert shop.app.list_runs() == []


@on_postgres
def test_a_function_that_reads_the_table_is_refused_but_partitions_are_one_read(shop, product):
    shop.sql(
        """CREATE FUNCTION top() RETURNS int LANGUAGE plpgsql STABLE
           AS $$ BEGIN RETURN (SELECT max(price) FROM product); END $$""",
        "CREATE TABLE part (id INT PRIMARY KEY, n INT) PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF part FOR VALUES FROM (0) TO (5)",
        "CREATE TABLE high PARTITION OF part DEFAULT",
        f"INSERT INTO part SELECT n, n FROM {numbered(9)}",
    )
    with pytest.raises(InvalidInput, match="other rows of product"):
        shop.start(update(product).values(price=func.top()))
    before, part = shop.dump(), shop.table("part")
    run = shop.apply(update(part).values(n=part.c.n + func.top()))
    assert shop.sql("SELECT min(n), max(n) FROM part") == [(61, 69)]
    shop.undo(run)
    assert shop.dump() == before


@on_both
def test_rows_that_could_only_be_written_at_once_fail_the_run_before_any_change(shop, product):
    shop.sql("UPDATE product SET up = 1 WHERE id = 60")
    before = shop.dump()
    for statement, cause in [
        (delete(product), "refer to others among them"),
        (update(product).values(code=product.c.code - 1), "take values of the unique code"),
    ]:
        assert cause in shop.apply(statement, expect="failed").info().error
    assert shop.dump() == before
    shop.apply(update(product).values(code=product.c.code + 100))
    shop.apply(delete(product).where(product.c.id > 1))


def test_a_table_that_is_made_for_a_copy_is_strict_if_its_source_is(app, shop):
    shop.sql("CREATE TABLE code (id INTEGER PRIMARY KEY, value ANY) STRICT")
    db = app.binding.db
    with db.write() as connection:
        rows = db.rows(connection)
        rows.create_like(rows.catalog.named("code"), "copied")
    assert shop.sql("INSERT INTO copied VALUES (1, '007')", "SELECT value FROM copied") == [
        ("007",)
    ]


@on_both
def test_a_hooks_criteria_may_not_read_the_table_that_the_statement_changes(app, kit):
    other = Account.__table__.alias()
    criteria = [Account.balance <= select(func.avg(other.c.balance)).scalar_subquery()]

    @event.listens_for(app.binding.db.sessions, "do_orm_execute")
    def narrow(state):
        if state.is_update:
            state.statement = state.statement.options(with_loader_criteria(Account, criteria[0]))

    add = app.statement(name="add")(lambda: update(Account).values(balance=Account.balance + 1))
    open_accounts(kit, 4)
    assert "hook adds read other rows" in kit.finish(add.start(), expect="failed").error
    criteria[0] = Account.id.not_in(select(Entry.number))
    kit.run(add)
    assert balances(kit) == [1] * 4


def test_a_subquery_that_a_hooks_criteria_would_narrow_is_refused(app, kit):
    @event.listens_for(app.binding.db.sessions, "do_orm_execute")
    def only_open_accounts(state):
        if state.is_delete:
            state.statement = state.statement.options(with_loader_criteria(Account, Account.id > 2))

    above_average = Account.id > select(func.avg(Account.id)).scalar_subquery()
    drop = app.statement(name="drop")(lambda: delete(Account).where(above_average))
    reset = app.statement(name="reset")(
        lambda: update(Account).where(above_average).values(balance=7)
    )
    open_accounts(kit, 4)
    assert "do_orm_execute hook" in kit.finish(drop.start(), expect="failed").error
    kit.run(reset)
    assert balances(kit) == [0, 0, 7, 7]


@on_both
def test_a_delete_that_unlinks_rows_of_its_table_still_tests_its_other_terms_again(shop):
    shop.sql(
        """CREATE TABLE person (id INTEGER PRIMARY KEY, gone INT,
                                boss INT REFERENCES person ON DELETE SET NULL)""",
        "CREATE TABLE badge (id INTEGER PRIMARY KEY REFERENCES person)",
        "INSERT INTO person VALUES (1, 1, 1), (2, 1, 1), (3, 1, 1)",
        "INSERT INTO badge VALUES (1)",
    )
    person = shop.table("person")
    leaving = delete(person).where(person.c.gone == 1, person.c.boss == 1)
    run = shop.apply(leaving, expect="failed", max_failures=0, concurrency=1, commit_every=1)
    shop.sql("DELETE FROM badge", "UPDATE person SET gone = 0 WHERE id = 3")
    run.retry()
    assert shop.finish(run, "complete").info().skipped == 1
    assert shop.sql("SELECT id FROM person") == [(3,)]
