import sqlite3
import threading
import time

from sqlalchemy import select, text, update

from corral import Context
from tests.shop import Account, balances, open_accounts
from tests.support import Gate, on_postgres, until


def add_to(session, account_id, amount):
    change = update(Account).values(balance=Account.balance + amount)
    session.execute(change.where(Account.id == account_id))


def waiting_sessions(kit):
    query = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND "
    return kit.scalars(query + "wait_event_type = 'Lock'")[0]


@on_postgres
def test_a_shared_statement_that_blocks_the_app_is_cancelled_and_made_smaller(app, kit):
    """The batch has written row 3, and would sleep for a minute in SQL with that row locked."""
    arrived, slept = threading.Event(), []

    @app.bulk(database_only=True, in_order=True)
    def add(ctx: Context, account_id: int) -> None:
        add_to(ctx.session, account_id, 1)
        if account_id == 5 and not slept:
            slept.append(ctx.iteration)
            arrived.set()
            ctx.session.execute(text("SELECT pg_sleep(60)"))

    open_accounts(kit, 40)
    run = add.using(over=range(1, 41)).start()
    worker = kit.work().state
    assert arrived.wait(60)
    with kit.session() as session:
        session.execute(text("SET LOCAL lock_timeout = '10s'"))
        add_to(session, 4, 100)
    info = kit.finish(run)
    assert balances(kit) == [1, 1, 1, 101] + [1] * 36
    assert info.failed == 0
    assert 0 < worker.contention.of(run.id).unobtrusive_size < 40


@on_postgres
def test_in_a_deadlock_with_the_app_corral_gives_way(app, kit):
    """The app waits last and would look for a deadlock first, so PostgreSQL would choose it."""
    gate = Gate()

    @app.action
    def transfer(ctx: Context) -> None:
        ctx.session.execute(text("SET LOCAL deadlock_timeout = '60s'"))
        add_to(ctx.session, 1, -1)
        gate.hold()
        add_to(ctx.session, 2, 1)

    open_accounts(kit, 2)
    run = transfer.start()
    kit.work()
    with kit.session() as session:
        gate.await_arrival()
        add_to(session, 2, 100)
        gate.open()
        until(lambda: waiting_sessions(kit))
        add_to(session, 1, 100)
    kit.finish(run)
    assert balances(kit) == [99, 101]


@on_postgres
def test_lanes_that_block_each_other_do_not_count_as_the_app(app, kit):
    @app.bulk(database_only=True, isolation="read committed")
    def count(ctx: Context, item: int) -> None:
        add_to(ctx.session, 1, 1)
        time.sleep(0.002)

    open_accounts(kit, 1)
    info = kit.run(count.using(over=range(600)))
    assert (balances(kit), info.workload.calls) == ([600], 600)
    assert kit.work().state.contention.of(info.id).wary_until == 0


def test_on_sqlite_transactions_shrink_once_the_app_writes_too(app, kit):
    @app.bulk(over=select(Account), database_only=True)
    def add(ctx: Context, account: Account) -> None:
        account.balance += 1
        time.sleep(0.001)

    open_accounts(kit, 20_000)
    run = add.start()
    record = kit.work().state.contention.of(run.id)
    until(lambda: run.info().done > 100)
    assert record.wary_until == 0
    own = sqlite3.connect(kit.engine.url.database, timeout=30, isolation_level=None)

    def has_shrunk():
        own.execute("INSERT INTO entry (text, number) VALUES ('', 0)")
        return 0 < record.unobtrusive_size < 100

    until(has_shrunk)
    own.close()
