"""Which way a `database_only` run takes on a production schema, and what it says of that."""

import contextlib

from sqlalchemy import event, insert, select, update
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import with_loader_criteria

from tests.bulk.production import AUDIT, ROWS, add_flush_hook, add_trigger, adding, execute
from tests.shop import Account, Entry, balances, numbers
from tests.support import on_both, on_postgres


@on_both
def test_triggers_fire_in_the_items_order_with_few_loads_and_transactions(stocked):
    @event.listens_for(stocked.sessions, "do_orm_execute")
    def hide(state):
        state.statement = state.statement.options(with_loader_criteria(Account, Account.id > 10))
        loads.append(state.is_select)

    loads = []
    add_trigger(stocked, "audit", AUDIT)
    info = stocked.run(adding(stocked, over=select(Account).order_by(Account.id.desc())))
    assert info.way == "loaded together and written in order, because of the triggers on `account`"
    assert numbers(stocked) == list(range(ROWS, 10, -1))
    assert info.workload.calls == ROWS - 10
    assert max(info.workload.transactions, len(loads)) < 20


@on_both
def test_a_trigger_that_writes_other_items_rows_is_named(stocked):
    next_one = "UPDATE account SET balance = balance + 10 WHERE id = new.id + 1"
    add_trigger(stocked, "recount", next_one, when="new.balance - old.balance = 1")
    info = stocked.run(adding(stocked))
    assert info.way == "item by item, because of the trigger `recount` on `account`"
    assert balances(stocked) == [1] + [11] * (ROWS - 1)


@on_both
def test_a_run_is_quick_again_after_the_one_batch_in_which_a_trigger_interfered(stocked):
    add_trigger(stocked, "once", "UPDATE account SET balance = 10 WHERE id = 4", when="new.id = 3")
    info = stocked.run(adding(stocked, commit_every=20))
    assert info.way.startswith("loaded together and written in order")
    assert balances(stocked) == [1, 1, 1, 11] + [1] * (ROWS - 4)
    assert ROWS < info.workload.calls <= ROWS + 20


@on_both
def test_a_row_that_an_earlier_item_adds_is_not_skipped(stocked):
    first = ROWS + 1
    adds = f"INSERT INTO account (id, balance, done) VALUES ({first}, 5, false)"
    add_trigger(stocked, "adds", adds, when="new.id = 2")
    info = stocked.run(adding(stocked).using(over=[1, 2, first, 3]))
    assert (info.skipped, balances(stocked)[-1]) == (0, 6)


@on_both
def test_a_hook_that_limits_each_select_hides_no_item(stocked):
    @event.listens_for(stocked.sessions, "do_orm_execute")
    def limit(state):
        state.statement = state.statement.limit(3)

    info = stocked.run(adding(stocked).using(over=range(1, ROWS + 1)))
    assert balances(stocked) == [1] * ROWS
    assert info.way.startswith("item by item, because of a hook that changes the select")


@on_both
def test_a_flush_hook_sees_one_item_at_a_time_and_a_refused_write_fails_only_its_item(stocked):
    add_flush_hook(stocked)
    add_trigger(stocked, "audit", AUDIT)
    add_trigger(stocked, "clash", "INSERT INTO account SELECT * FROM account", when="new.id = 77")
    run = adding(stocked).start()
    info = stocked.finish(run, expect="failed")
    assert [(each.item, each.error.split(":")[0]) for each in run.failures()] == [
        (77, "IntegrityError")
    ]
    assert info.way.endswith("item by item, because of a listener for `before_flush`")
    assert numbers(stocked) == [n for n in range(1, ROWS + 1) if n != 77]
    assert stocked.scalars(select(Account.id).where(~Account.done)) == [77]


@on_both
def test_a_flush_hook_learns_how_many_rows_its_own_sql_has_found(stocked):
    @event.listens_for(stocked.sessions, "before_flush")
    def count(session, *_):
        (group,) = (account.id % 3 for account in session.dirty)
        send = session.connection().execute
        if not send(update(Entry).where(Entry.text == str(group)).values(number=group)).rowcount:
            session.add(Entry(text=str(group), number=-1))

    stocked.run(adding(stocked))
    assert sorted(numbers(stocked)) == [0, 1, 2]


@on_postgres
def test_a_flush_hook_that_catches_errors_loses_no_write(stocked):
    @event.listens_for(stocked.sessions, "before_flush")
    def audit(session, *_):
        connection, (account,) = session.connection(), session.dirty
        with contextlib.suppress(SQLAlchemyError), connection.begin_nested():
            connection.execute(
                update(Entry).where(Entry.number == 0, account.id != 21).values(text="")
            )
            connection.execute(insert(Entry).values(number=account.id))

    stocked.add(Entry(number=0))
    stocked.run(adding(stocked).using(over=range(1, 61)))
    assert numbers(stocked) == list(range(61))


@on_both
def test_a_merge_into_a_later_items_row_is_seen_by_that_item(stocked):
    @stocked.app.bulk(over=select(Account).where(~Account.done), database_only=True, in_order=True)
    def add(ctx, account):
        account.balance += 1
        if account.id == 20:
            ctx.session.merge(Account(id=21, done=True))

    stocked.sessions.configure(autoflush=False)
    assert (stocked.run(add).skipped, balances(stocked)[20]) == (1, 0)


@on_postgres
def test_a_setting_that_is_named_after_the_table_is_no_read_of_it(stocked):
    execute(
        stocked, "CREATE POLICY own ON account USING (current_setting('app.account', true) = '')"
    )
    assert stocked.run(adding(stocked)).way == "loaded and written together"


def test_a_run_that_may_share_nothing_says_so(stocked):
    info = stocked.run(adding(stocked, database_only=False).using(over=[1, 2]))
    assert info.way == (
        "a transaction for each item, because of a handler that is not `database_only`"
    )
