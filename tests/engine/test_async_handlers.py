"""Async handlers share one event loop, and keep every promise of plain ones."""

import asyncio
import threading

import pytest
import sqlmodel
from sqlalchemy import NullPool, create_engine, insert, select, text
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlmodel.ext.asyncio.session import AsyncSession as AsyncModelSession

from corral import App, AsyncContext, Context
from tests.drivers import engine_for, on_async_drivers, on_drivers, sleepers, sql, url_for
from tests.shop import Account, Base, Entry, balances, open_accounts, texts
from tests.support import on_both, on_postgres, time_out, until


@pytest.fixture
def temporal(corral_temporal, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", corral_temporal.options["target_host"])


@on_async_drivers
def test_each_item_commits_or_fails_alone(app, corral, database, driver):
    engine = create_async_engine(url_for(database, driver), poolclass=NullPool)
    kit = corral(app, Base.metadata, database=engine)
    open_accounts(kit, 5)

    @app.bulk(over=select(Account))
    async def add(ctx: AsyncContext, account: Account) -> None:
        assert isinstance(ctx.session, AsyncSession)
        account.balance += await ctx.session.scalar(text("SELECT 2"))
        await ctx.session.commit()
        await ctx.session.refresh(account)
        async with ctx.session.begin_nested():
            ctx.session.add(Entry(number=account.id))
        assert [row async for row in await ctx.session.stream_scalars(select(Entry.id))]
        await ctx.session.refresh(account)
        assert account.id != 3

    run = add.start()
    kit.finish(run, expect="failed")
    assert [(each.item, each.error[:200].split("\n")[0]) for each in run.failures()] == [
        (3, "AssertionError: assert 3 != 3")
    ]
    assert (balances(kit), len(texts(kit))) == ([2, 2, 0, 2, 2], 4)


@on_drivers("asyncpg", "psycopg_async")
def test_sixteen_calls_are_under_way_at_once_on_the_callers_loop(database, driver, temporal):
    async def main():
        engine = create_async_engine(url_for(database, driver))
        app, loops, under_way, all_here = App(engine), set(), set(), asyncio.Event()

        @app.bulk(over=range(40), concurrency=16)
        async def call(ctx: AsyncContext, item: int) -> None:
            loops.add(asyncio.get_running_loop())
            under_way.add(item)
            if len(under_way) == 16:
                all_here.set()
            await asyncio.wait_for(all_here.wait(), 30)
            under_way.remove(item)

        async with app.worker():
            info = await (await call.start_async()).wait_async(60)
        await engine.dispose()
        assert (info.done, all_here.is_set(), loops) == (40, True, {asyncio.get_running_loop()})

    asyncio.run(main())


@on_both
@pytest.mark.parametrize("ending", ["failed", "cancelled"])
def test_a_timeout_or_a_cancel_cancels_the_coroutine(app, kit, database, ending, monkeypatch):
    began, cancelled, kill = threading.Event(), threading.Event(), app.binding.db.kill

    def kill_late(link, tag):
        """The handler's thread gets as far as it can before its connection is ended."""
        until(lambda: link.dead or not link.open)
        kill(link, tag)

    monkeypatch.setattr(app.binding.db, "kill", kill_late)

    @app.action
    async def hang(ctx: AsyncContext) -> None:
        ctx.session.add(Entry())
        await ctx.session.flush()
        began.set()
        try:
            await asyncio.sleep(120)
        except asyncio.CancelledError:
            cancelled.set()  # It returns as if all were well, which must not commit.

    run = hang.start()
    kit.work()
    assert began.wait(60)
    if ending == "failed" or database.startswith("sqlite"):  # There a cancel waits for the call.
        time_out(app)
    if ending == "cancelled":
        run.cancel()
    assert cancelled.wait(60)
    assert (run.wait(60).status in ("failed", ending), texts(kit)) == (True, [])


@on_postgres
def test_a_session_that_is_awaited_twice_at_once_fails_its_call_alone(app, kit):
    @app.bulk(over=range(4))
    async def query(ctx: AsyncContext, item: int) -> None:
        ctx.session.add(Entry(text=str(item)))
        await ctx.session.flush()
        queries = [text("SELECT pg_sleep(0.05)")] * (2 if item == 1 else 1)
        await asyncio.gather(*map(ctx.session.execute, queries))

    run = query.start()
    kit.finish(run, expect="failed")
    (failure,) = run.failures()
    assert (failure.item, sorted(texts(kit))) == (1, ["0", "2", "3"])
    assert "at once" in failure.error or "concurrent" in failure.error


class Hero(sqlmodel.SQLModel, table=True):
    id: int = sqlmodel.Field(primary_key=True)
    wins: int = 0


@on_drivers("aiosqlite", "asyncpg")
def test_sqlmodels_sessions_reach_plain_and_async_handlers(app, corral, database, driver):
    sqlmodel.SQLModel.metadata.create_all(create_engine(database, poolclass=NullPool))
    sql(database, "INSERT INTO hero VALUES (1, 0), (2, 0)")
    engine = create_async_engine(url_for(database, driver), poolclass=NullPool)
    kit = corral(app, database=async_sessionmaker(engine, class_=AsyncModelSession))

    @app.bulk(over=sqlmodel.select(Hero), database_only=True)
    async def win(ctx: AsyncContext, hero: Hero) -> None:
        hero.wins += len((await ctx.session.exec(sqlmodel.select(Hero))).all())

    @app.bulk(over=sqlmodel.select(Hero))
    def win_again(ctx: Context, hero: Hero) -> None:
        hero.wins += len(ctx.session.exec(sqlmodel.select(Hero)).all())

    kit.run(win)
    kit.run(win_again)
    assert sql(database, "SELECT wins FROM hero") == [4, 4]


@on_async_drivers
def test_a_start_in_an_async_handler_commits_with_it(app, corral, database, driver):
    kit = corral(app, Base.metadata, database=engine_for(database, driver))
    child = app.action(name="child")(lambda ctx, how: ctx.session.add(Entry(text=how)))

    @app.action
    async def parent(ctx: AsyncContext, fails: bool) -> None:
        await child.start_async("bare")
        await child.using(session=ctx.session).start_async("given")
        await asyncio.create_task(child.start_async("in a task"))
        assert not fails

    kit.finish(parent.start(fails=True), expect="failed")
    kit.run(parent, fails=False)
    kit.settle()
    assert sorted(texts(kit)) == ["bare", "given", "in a task"]


@on_async_drivers
def test_an_async_handler_recovers_from_a_sql_error_in_a_savepoint(app, corral, database, driver):
    kit = corral(app, Base.metadata, database=engine_for(database, driver))

    @app.action
    async def write(ctx: AsyncContext) -> None:
        with pytest.raises(IntegrityError):
            async with ctx.session.begin_nested():
                ctx.session.add_all([Entry(code="same"), Entry(code="same")])
        connection = await ctx.session.connection()
        await connection.execute(insert(Entry), [{"text": "a"}, {"text": "b"}])

    kit.call(write)
    assert texts(kit) == ["a", "b"]


@on_drivers("asyncpg", "psycopg_async")
def test_a_handlers_own_timeout_around_a_query_fails_it_and_stores_nothing(
    app, corral, database, driver
):
    kit = corral(app, Base.metadata, database=engine_for(database, driver))

    @app.action
    async def impatient(ctx: AsyncContext) -> None:
        ctx.session.add(Entry())
        await ctx.session.flush()
        async with asyncio.timeout(0.2):
            await ctx.session.execute(text("SELECT pg_sleep(120)"))

    kit.patience = 60
    assert "TimeoutError" in kit.finish(impatient.start(), expect="failed").error
    until(lambda: not sleepers(database), 45)
    assert texts(kit) == []


@on_drivers("asyncpg", "psycopg_async")
def test_a_cancel_ends_the_query_that_a_handler_awaits(app, corral, database, driver):
    kit = corral(app, Base.metadata, database=engine_for(database, driver))

    @app.action
    async def hang(ctx: AsyncContext) -> None:
        await ctx.session.execute(text("SELECT pg_sleep(120)"))

    run = hang.start()
    kit.work()
    until(lambda: sleepers(database))
    run.cancel()
    until(lambda: not sleepers(database), 45)
    kit.run(app.action(name="next")(lambda ctx: None))


def test_a_session_call_that_was_not_awaited_fails_its_item(app, kit):
    @app.bulk(over=select(Account))
    async def remove(ctx: AsyncContext, account: Account) -> None:
        deleting = ctx.session.delete(account)
        if account.id == 1:
            await deleting

    open_accounts(kit, 2)
    run = remove.start()
    kit.finish(run, expect="failed")
    (failure,) = run.failures()
    assert (failure.item, "delete(...) was not awaited" in failure.error) == (2, True)
    assert len(balances(kit)) == 1
