"""Each of PostgreSQL's drivers gets the same from Corral."""

import asyncio
import contextlib
import decimal
from decimal import Decimal

import asyncpg
import pytest
from sqlalchemy import NullPool, event, make_url, select, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from corral import App, InvalidInput
from corral.model import timing
from tests.chaos.proxy import Proxy
from tests.drivers import backends, engine_for, on_drivers, sql, url_for
from tests.pooler import pooler
from tests.shop import Account, Base, Entry, balances, open_accounts, texts
from tests.support import Gate, on_postgres, until

on_each = on_drivers("psycopg", "psycopg2", "asyncpg")


class Savings(DeclarativeBase):
    pass


class Deposit(Savings):
    __tablename__ = "deposit"
    id: Mapped[int] = mapped_column(primary_key=True)
    balance: Mapped[Decimal]


@on_drivers("asyncpg")
def test_sums_of_decimals_share_transactions(app, corral, database, driver):
    kit = corral(app, Savings.metadata, database=engine_for(database, driver))
    kit.add(*(Deposit(balance=100) for _ in range(100)))

    @app.bulk(over=select(Deposit), database_only=True, concurrency=1)
    async def add_interest(ctx, deposit: Deposit, rate: Decimal):
        deposit.balance *= 1 + rate

    assert kit.run(add_interest, rate=Decimal("0.05")).workload.transactions < 10
    assert set(kit.scalars(select(Deposit.balance))) == {105}


def test_one_items_precision_for_decimals_does_not_reach_the_next(app, kit):
    @app.bulk(over=range(6), database_only=True, in_order=True)
    def divide(ctx, item: int):
        ctx.session.add(Entry(text=str(Decimal(1) / 3)))
        decimal.getcontext().prec = 2

    kit.run(divide)
    assert texts(kit) == [str(Decimal(1) / 3)] * 6


@on_drivers("psycopg", "asyncpg")
@pytest.mark.parametrize(
    ("before", "after", "early", "late"),
    [
        ("varchar(3)", "varchar(30)", "abc", "much longer"),
        ("int", "bigint", 1, 2**40),
        ("text", "jsonb USING value::jsonb", "1", "2"),
    ],
)
def test_a_column_whose_type_changes_in_mid_run_fails_no_item(
    app, corral, database, driver, before, after, early, late
):
    sql(database, f"CREATE TABLE thing (id int PRIMARY KEY, value {before})")
    kit, gate = corral(app, database=engine_for(database, driver)), Gate()
    write = text("INSERT INTO thing VALUES (:id, :value) RETURNING value")

    @app.bulk(over=range(60), in_order=True)
    def store(ctx, item: int):
        if item == 30:
            gate.hold()
        ctx.session.execute(write, {"id": item, "value": early if item < 30 else late})

    run = store.start()
    kit.work()
    gate.await_arrival()
    sql(database, f"ALTER TABLE thing ALTER value TYPE {after}")
    gate.open()
    assert kit.finish(run).workload.calls <= 61
    assert sql(database, "SELECT count(*) FROM thing") == [60]


@on_drivers("psycopg", "asyncpg")
def test_a_value_that_does_not_fit_a_kept_statement_fails_after_one_call(
    app, corral, database, driver
):
    kit = corral(app, Base.metadata, database=engine_for(database, driver))

    @app.bulk(over=[1, 2, 2**40, True], in_order=True, max_failures=9)
    def store(ctx, item):
        ctx.session.execute(text("INSERT INTO account VALUES (:id, 0, true)"), {"id": item})

    assert kit.finish(store.start(), expect="failed").workload.calls == 4


@on_drivers("asyncpg")
def test_a_method_of_asyncpgs_own_is_refused_by_name(app, corral, database, driver):
    kit = corral(app, Base.metadata, database=engine_for(database, driver))

    @app.action
    async def load(ctx):
        raw = await (await ctx.session.connection()).get_raw_connection()
        await raw.driver_connection.copy_records_to_table("account", records=[(1, 0, True)])

    error = kit.finish(load.start(), expect="failed").error
    assert error.startswith("InvalidInput") and "copy_records_to_table" in error


@on_postgres
def test_a_url_may_have_asyncpgs_options(app, corral, database):
    options = {"prepared_statement_cache_size": "0", "ssl": "disable", "timeout": "5"}
    url = url_for(database, "asyncpg").set(query=options).render_as_string(hide_password=False)
    kit = corral(app, Base.metadata, database=url)
    kit.run(app.action(name="write")(lambda ctx: ctx.session.add(Entry(text="a"))))
    assert texts(kit) == ["a"]


@on_each
def test_a_shared_transaction_gives_way_behind_a_pooler(app, corral, database, driver):
    slept = []

    @app.bulk(over=range(1, 21), database_only=True, in_order=True)
    def add(ctx, item: int):
        ctx.session.execute(text(f"UPDATE account SET balance = balance + 1 WHERE id = {item}"))
        if item == 5 and not slept:
            slept.append(item)
            ctx.session.execute(text("SELECT pg_sleep(120)"))

    with pooler(database) as pooled:
        engine = engine_for(pooled, driver, is_pooled=True)
        with contextlib.closing(corral(app, Base.metadata, database=engine)) as kit:
            open_accounts(kit, 20)
            run = add.start()
            kit.work()
            until(lambda: backends(database, "wait_event = 'PgSleep'"))
            write = "UPDATE account SET balance = balance + 100 WHERE id = 4"
            sql(database, "SET lock_timeout = '20s'", write)
            kit.finish(run)
            assert balances(kit) == [1, 1, 1, 101] + [1] * 16


@on_each
def test_a_handler_whose_connection_is_lost_gets_sqlalchemys_error(app, corral, database, driver):
    kit, errors = corral(app, Base.metadata, database=engine_for(database, driver)), []

    @app.action
    def write(ctx):
        try:
            if not errors:
                ctx.session.execute(text("SELECT pg_terminate_backend(pg_backend_pid())"))
            ctx.session.add(Account(id=1, balance=5))
        except Exception as error:
            errors.append(error)
            raise

    kit.run(write)
    [error] = errors
    assert isinstance(error, DBAPIError) and error.connection_invalidated
    assert balances(kit) == [5]


@pytest.mark.long
@on_drivers("psycopg", "asyncpg")
def test_a_long_answer_over_a_slow_link_is_not_taken_for_silence(
    app, corral, database, driver, monkeypatch
):
    monkeypatch.setattr(timing, "SILENT_CONNECTION", 1)

    @app.action
    def read(ctx) -> int:
        return len(ctx.session.scalar(text("SELECT repeat('x', 5000000)")))

    with contextlib.closing(Proxy(make_url(database).port)) as proxy:
        proxy.bytes_per_second = 1_000_000
        engine = engine_for(make_url(database).set(port=proxy.port), driver)
        with contextlib.closing(corral(app, database=engine)) as kit:
            kit.patience, run = 60, read.start()
            assert (kit.finish(run).workload.calls, run.result()) == (1, 5_000_000)


@on_each
@pytest.mark.parametrize("opening", ["SELECT 1", "SELECT set_config('a.b', 'c', true)"])
def test_a_deferred_key_that_fails_at_the_commit_is_an_integrity_error(
    app, corral, database, driver, opening
):
    sql(database, "CREATE TABLE late (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    engine, add = engine_for(database, driver), text("INSERT INTO late VALUES (1)")
    kit, heard = corral(app, database=engine), getattr(engine, "sync_engine", engine)
    event.listen(heard, "begin", lambda connection: connection.execute(text(opening)))
    event.listen(heard, "commit", lambda connection: connection.execute(text("SELECT 1")))

    @app.action
    def write(ctx):
        ctx.session.execute(add)
        ctx.session.execute(add)

    assert kit.finish(write.start(), expect="failed").error.startswith("IntegrityError")


class Connector:
    """Stands in for a cloud's connector, which works only on the loop for which it was made."""

    def __init__(self, url, loop):
        self._url, self._loop = url.set(drivername="postgresql"), loop

    async def connect_async(self):
        if asyncio.get_running_loop() is not self._loop:
            raise RuntimeError("The running event loop is not the connector's.")
        return await asyncpg.connect(self._url.render_as_string(hide_password=False))


@on_postgres
def test_a_connector_of_another_loop_is_told_how_to_work(database):
    def app_with(creator):
        options = {"async_creator": creator, "poolclass": NullPool}
        return App(create_async_engine("postgresql+asyncpg://", **options))

    url = make_url(database)
    with (
        contextlib.closing(asyncio.new_event_loop()) as apps_loop,
        pytest.raises(InvalidInput, match="one connector for each loop"),
    ):
        app_with(Connector(url, apps_loop).connect_async).list_runs()
    mended = app_with(lambda: Connector(url, asyncio.get_running_loop()).connect_async())
    assert mended.list_runs() == []
    mended.binding.db.close()
