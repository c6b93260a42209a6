"""A rewritten table looks empty to an older snapshot. No row may go missing."""

import contextlib

import pytest
from sqlalchemy import func, make_url, select

from tests.drivers import backends, sql
from tests.shop import Account, Base, Entry, balances, numbers, open_accounts
from tests.support import Gate, on_postgres, until

pytestmark = on_postgres


@contextlib.contextmanager
def rewriting(kit, database):
    """The rewrite is open during the block, and commits once something waits for it."""
    with kit.engine.begin() as connection:
        connection.exec_driver_sql("ALTER TABLE account ALTER balance TYPE bigint")
        yield
        until(lambda: backends(database, "wait_event = 'relation'"), 30)


def test_the_list_has_every_row(app, kit, database):
    @app.bulk(over=select(Account))
    def add(ctx, account):
        account.balance += 1

    open_accounts(kit, 20)
    kit.work()
    with rewriting(kit, database):
        run = add.start()
    assert (kit.finish(run).total, balances(kit)) == (20, [1] * 20)


@pytest.mark.parametrize("database_only", [False, True])
def test_no_row_is_skipped_in_mid_run(app, kit, database, database_only):
    gate = Gate()

    @app.bulk(over=select(Account), in_order=True, database_only=database_only)
    def add(ctx, account):
        account.balance += 1
        if account.id == 1:
            gate.hold()

    open_accounts(kit, 1100 if database_only else 20)
    run = add.start()
    kit.work()
    gate.await_arrival()
    run.pause()
    gate.open()
    with rewriting(kit, database):
        run.resume()
    assert (kit.finish(run).skipped, set(balances(kit))) == (0, {1})


def test_a_handlers_own_query_sees_the_rows(app, kit, database):
    @app.action
    def count(ctx):
        ctx.session.add(Entry(number=ctx.session.scalar(select(func.count(Account.id)))))

    open_accounts(kit, 20)
    kit.work()
    with rewriting(kit, database):
        run = count.start()
    kit.finish(run)
    assert numbers(kit) == [20]


@pytest.mark.parametrize("counts", ["on", "off"])
def test_a_connection_that_knows_the_table_notices_a_rewrite(app, corral, database, counts):
    sql(database, f"ALTER DATABASE {make_url(database).database} SET track_counts = {counts}")
    kit, calls = corral(app, Base.metadata, database=database), []

    @app.bulk(over=range(12), in_order=True)
    def count(ctx, item: int):
        calls.append(item)
        ctx.session.scalar(select(func.count(Entry.id)))
        if calls == [*range(10)]:
            sql(database, "ALTER TABLE account ALTER balance TYPE bigint")
        ctx.session.add(Entry(number=ctx.session.scalar(select(func.count(Account.id)))))

    open_accounts(kit, 20)
    kit.run(count)
    assert (numbers(kit), calls.count(9)) == ([20] * 12, 2)
