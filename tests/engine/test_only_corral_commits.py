"""No ordinary route lets a handler end its transaction, or a dry run leave anything behind."""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest
from sqlalchemy import create_engine, select, text

from corral import CorralError
from tests.drivers import engine_for, on_drivers, on_plain_drivers, url_for
from tests.shop import Account, Base, balances, open_accounts
from tests.support import on_both

ADD = "UPDATE account SET balance = balance + 1"


def proxied(session):
    return session.connection().connection


def driver_of(session):
    return proxied(session).driver_connection


def leaves_a_with_block(session):
    with driver_of(session):
        pass


def turns_autocommit_on(session):
    setattr(driver_of(session), *(("isolation_level", None), ("autocommit", True))[is_pg(session)])
    session.execute(text(ADD))


def is_pg(session):
    return session.connection().dialect.name == "postgresql"


ROUTES = {
    "a second statement": lambda s: s.execute(text(f"{ADD}; COMMIT")),
    "END": lambda s: s.execute(text("END")),
    "after a nested comment": lambda s: s.execute(text("/* /* a */ */ ;COMMIT")),
    "and a new BEGIN": lambda s: s.connection().exec_driver_sql("SELECT 1; COMMIT; BEGIN"),
    "AND CHAIN": lambda s: s.execute(text("SELECT 1; COMMIT AND CHAIN")),
    "after a ROLLBACK": lambda s: (s.execute(text("SELECT 1; ROLLBACK")), s.execute(text(ADD))),
    "a hidden ROLLBACK": lambda s: s.execute(text(f"/* /* a */ */ ROLLBACK; {ADD}")),
    "after an escaped quote": lambda s: s.execute(text(f"SELECT E'\\''; ROLLBACK; {ADD} --'")),
    "after a dollar quote": lambda s: s.execute(text(f"SELECT $a$'$a$; ABORT; {ADD} --'")),
    "PREPARE": lambda s: s.execute(text(f"PREPARE TRANSACTION 'mine'; {ADD}")),
    "a procedure's": lambda s: s.execute(text("DO $$ BEGIN COMMIT; END $$")),
    "the Connection's": lambda s: s.connection().commit(),
    "a cursor": lambda s: proxied(s).cursor().execute("COMMIT"),
    "a cursor's connection": lambda s: proxied(s).cursor().connection.commit(),
    "a result's cursor": lambda s: s.execute(text("SELECT 1")).cursor.connection.commit(),
    "the driver's commit": lambda s: driver_of(s).commit(),
    "the driver's execute": lambda s: driver_of(s).execute("COMMIT"),
    "executescript": lambda s: driver_of(s).executescript(ADD),
    "a cursor's executescript": lambda s: proxied(s).cursor().executescript(ADD),
    "a with block": leaves_a_with_block,
    "autocommit": turns_autocommit_on,
}


def try_route(session, route):
    session.execute(text(ADD))
    with contextlib.suppress(Exception):
        ROUTES[route](session)


@on_drivers("pysqlite", "psycopg", "psycopg2", "asyncpg", "psycopg_async")
def test_no_route_commits_a_call_that_fails(app, corral, database, driver):
    kit = corral(app, Base.metadata, database=engine_for(database, driver))
    open_accounts(kit, 1)

    @app.action
    def escape(ctx, route: str):
        tried.append(route)
        try_route(ctx.session, route)
        raise ValueError

    escaped, tried = [], []
    for route in ROUTES:
        before = balances(kit)
        with contextlib.suppress(Exception):
            kit.call(escape, route)
        escaped += [route] * (balances(kit) != before)
    assert (escaped, tried) == ([], list(ROUTES))


@on_both
def test_no_route_commits_a_dry_run(app, kit):
    @app.bulk(over=list(ROUTES), database_only=True)
    def escape(ctx, route: str):
        try_route(ctx.session, route)
        tried.add(route)

    tried = set()
    open_accounts(kit, 1)
    kit.work()
    escape.using(dry_run=True).start().wait(60)
    assert (tried, balances(kit)) == (set(ROUTES), [0])


@on_plain_drivers
def test_commit_as_a_second_statement_is_an_error(app, corral, database, driver):
    engine = create_engine(url_for(database, driver))
    kit = corral(app, Base.metadata, database=engine)
    open_accounts(kit, 1)

    @app.action(retries=1)
    def add(ctx):
        ctx.session.execute(text(f"{ADD}; COMMIT"))

    kit.finish(add.start(), expect="failed")
    assert balances(kit) == [0]
    engine.dispose()


@on_plain_drivers
def test_the_word_commit_in_a_text_or_a_name_is_harmless(app, corral, database, driver):
    engine = create_engine(url_for(database, driver))
    kit = corral(app, database=engine)

    @app.action
    def look(ctx) -> str:
        return ctx.session.scalar(text("""SELECT 'a; COMMIT' AS "; END" -- ; ROLLBACK"""))

    run = look.start()
    kit.finish(run)
    assert run.result() == "a; COMMIT"
    engine.dispose()


def in_a_thread(start):
    def tried():
        with contextlib.suppress(CorralError):
            start()

    thread = threading.Thread(target=tried)
    thread.start()
    thread.join(2)  # On SQLite, a start of its own would wait for the handler.
    return thread


def in_a_pool(start):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(start).exception()


@on_both
@pytest.mark.parametrize("route", ["thread", "pool", "event loop"])
def test_a_dry_run_starts_nothing_from_another_thread(app, kit, database, route):
    if route == "pool" and database.startswith("sqlite"):
        route = "nested thread"
    threads, called = [], []

    @app.action
    def pay(ctx):
        ctx.session.execute(text(ADD))

    @app.bulk(over=select(Account), database_only=True)
    def each(ctx, account):
        called.append(account.id)
        if route == "thread":
            threads.append(in_a_thread(pay.start))
        elif route == "nested thread":
            threads.append(in_a_thread(lambda: in_a_pool(pay.start)))
        elif route == "pool":
            in_a_pool(pay.start)
        else:
            with contextlib.suppress(CorralError):
                asyncio.run(pay.start_async())

    open_accounts(kit, 1)
    kit.work()
    each.using(dry_run=True).start().wait(60)
    for thread in threads:
        thread.join()
    assert (app.list_runs(task=pay), balances(kit), set(called)) == ([], [0], {1})


def test_a_pool_that_a_dry_run_was_the_first_to_use_serves_a_real_run(app, kit):
    pools, found, start = [], [], threading.Thread.start

    def count():
        with contextlib.suppress(CorralError):
            return len(balances(kit))

    @app.bulk(over=[1], database_only=True)
    def each(ctx, item: int):
        pools.extend([] if pools else [ThreadPool(1)])
        found.append(pools[0].apply(count))

    kit.run(each.using(dry_run=True))
    kit.run(each)
    pools[0].terminate()
    assert found == [None, 0]
    assert threading.Thread.start is start
