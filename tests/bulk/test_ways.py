"""Which way a `database_only` run takes on a production schema, and what it says of that."""

import pytest
from sqlalchemy import create_engine, event, select, text, update
from sqlalchemy.orm import sessionmaker, with_loader_criteria

from corral import App
from tests.shop import Account, Base, Entry, balances, numbers, open_accounts
from tests.support import on_both, on_postgres

ROWS = 300
AUDIT = "INSERT INTO entry (number, text) VALUES (new.id, '')"


@pytest.fixture
def shop(database, corral):
    sessions = sessionmaker(create_engine(database))
    kit = corral(App(), Base.metadata, database=sessions)
    kit.sessions = sessions
    open_accounts(kit, ROWS)
    yield kit
    kit.engine.dispose()


def execute(kit, *statements):
    with kit.session() as session:
        for each in statements:
            session.connection().exec_driver_sql(each)


def add_trigger(kit, name, body, when="true"):
    head = f"CREATE TRIGGER {name} AFTER UPDATE OF balance ON account FOR EACH ROW WHEN ({when})"
    if kit.engine.name == "sqlite":
        return execute(kit, f"{head} BEGIN {body}; END")
    function = f"{name}() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {body}; RETURN NULL; END$$"
    execute(kit, f"CREATE FUNCTION {function}", f"{head} EXECUTE FUNCTION {name}()")


def add_flush_hook(kit):
    @event.listens_for(kit.sessions, "before_flush")
    def touch(session, *_):
        for account in session.dirty:
            account.done = len(session.dirty) == 1


def adding(kit, **options):
    options = {"over": select(Account), "database_only": True, "concurrency": 1} | options

    @kit.app.bulk(**options)
    def add(ctx, account: Account):
        account.balance += 1

    return add


@on_both
def test_triggers_fire_in_the_items_order_with_few_loads_and_transactions(shop):
    @event.listens_for(shop.sessions, "do_orm_execute")
    def hide(state):
        state.statement = state.statement.options(with_loader_criteria(Account, Account.id > 10))
        loads.append(state.is_select)

    loads = []
    add_trigger(shop, "audit", AUDIT)
    info = shop.run(adding(shop, over=select(Account).order_by(Account.id.desc())))
    assert info.way == "loaded together and written in order, because of the triggers on `account`"
    assert numbers(shop) == list(range(ROWS, 10, -1))
    assert info.workload.calls == ROWS - 10
    assert max(info.workload.transactions, len(loads)) < 20


@on_both
def test_a_trigger_that_writes_other_items_rows_is_named(shop):
    next_one = "UPDATE account SET balance = balance + 10 WHERE id = new.id + 1"
    add_trigger(shop, "recount", next_one, when="new.balance - old.balance = 1")
    info = shop.run(adding(shop))
    assert info.way == "item by item, because of the trigger `recount` on `account`"
    assert balances(shop) == [1] + [11] * (ROWS - 1)


@on_both
def test_a_run_is_quick_again_after_the_one_batch_in_which_a_trigger_interfered(shop):
    add_trigger(shop, "once", "UPDATE account SET balance = 10 WHERE id = 4", when="new.id = 3")
    info = shop.run(adding(shop, commit_every=20))
    assert info.way.startswith("loaded together and written in order")
    assert balances(shop) == [1, 1, 1, 11] + [1] * (ROWS - 4)
    assert ROWS < info.workload.calls <= ROWS + 20


@on_both
def test_a_row_that_an_earlier_item_adds_is_not_skipped(shop):
    first = ROWS + 1
    adds = f"INSERT INTO account (id, balance, done) VALUES ({first}, 5, false)"
    add_trigger(shop, "adds", adds, when="new.id = 2")
    info = shop.run(adding(shop).using(over=[1, 2, first, 3]))
    assert (info.skipped, balances(shop)[-1]) == (0, 6)


@on_both
def test_a_hook_that_limits_each_select_hides_no_item(shop):
    @event.listens_for(shop.sessions, "do_orm_execute")
    def limit(state):
        state.statement = state.statement.limit(3)

    info = shop.run(adding(shop).using(over=range(1, ROWS + 1)))
    assert balances(shop) == [1] * ROWS
    assert info.way.startswith("item by item, because of a hook that changes the select")


@on_both
def test_a_flush_hook_sees_one_item_at_a_time_and_a_refused_write_fails_only_its_item(shop):
    add_flush_hook(shop)
    add_trigger(shop, "audit", AUDIT)
    add_trigger(shop, "clash", "INSERT INTO account SELECT * FROM account", when="new.id = 77")
    run = adding(shop).start()
    info = shop.finish(run, expect="failed")
    assert [(each.item, each.error.split(":")[0]) for each in run.failures()] == [
        (77, "IntegrityError")
    ]
    assert info.way.endswith("item by item, because of a listener for `before_flush`")
    assert numbers(shop) == [n for n in range(1, ROWS + 1) if n != 77]
    assert shop.scalars(select(Account.id).where(~Account.done)) == [77]


@on_both
def test_a_flush_hook_learns_how_many_rows_its_own_sql_has_found(shop):
    @event.listens_for(shop.sessions, "before_flush")
    def count(session, *_):
        (group,) = (account.id % 3 for account in session.dirty)
        send = session.connection().execute
        if not send(update(Entry).where(Entry.text == str(group)).values(number=group)).rowcount:
            session.add(Entry(text=str(group), number=-1))

    shop.run(adding(shop))
    assert sorted(numbers(shop)) == [0, 1, 2]


@on_postgres
@pytest.mark.parametrize("has_hook", [False, True])
def test_a_deferred_constraint_is_checked_after_each_item_of_a_shared_transaction(shop, has_hook):
    if has_hook:
        add_flush_hook(shop)
    execute(
        shop,
        "UPDATE account SET balance = CASE id WHEN 101 THEN 1001 ELSE 10 * id END",
        "ALTER TABLE account ADD UNIQUE (balance) DEFERRABLE INITIALLY DEFERRED",
    )
    run = adding(shop).start()
    info = shop.finish(run, expect="failed")
    assert [each.item for each in run.failures()] == [100]  # Item 101 would have made room.
    assert info.workload.transactions < 40


@on_postgres
def test_a_constraint_that_is_not_deferred_stays_so_for_the_later_items(shop):
    @shop.app.bulk(over=range(1, 40), database_only=True, concurrency=1)
    def link(ctx, number: int):
        ctx.session.execute(text("INSERT INTO late VALUES (1)"))
        if number == 20:
            ctx.session.execute(text("INSERT INTO prompt VALUES (-1)"))
            ctx.session.add(Account(id=-1))

    execute(
        shop,
        "CREATE TABLE late (n int REFERENCES account DEFERRABLE INITIALLY DEFERRED)",
        "CREATE TABLE prompt (n int REFERENCES account DEFERRABLE)",
    )
    run = link.start()
    assert shop.finish(run, expect="failed").workload.transactions < 15
    assert [each.item for each in run.failures()] == [20]


def test_a_run_that_may_share_nothing_says_so(shop):
    info = shop.run(adding(shop, database_only=False).using(over=[1, 2]))
    assert info.way == (
        "a transaction for each item, because of a handler that is not `database_only`"
    )
