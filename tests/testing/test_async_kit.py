"""The kit with async apps and handlers."""

import asyncio
from contextvars import ContextVar

from sqlalchemy import event, select
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import Session

from corral import App, AsyncContext
from tests.shop import Base, Entry, texts
from tests.support import on_both

tenant: ContextVar[str] = ContextVar("tenant")


class Own(AsyncSession):
    class sync_session_class(Session):
        pass


@event.listens_for(Own.sync_session_class, "before_flush")
def stamp(session, *_):
    for row in session.new:
        row.text += f" for {tenant.get()}"


@on_both
def test_an_async_app_and_its_sessions_are_on_the_scratch_database(corral, database):
    real = create_async_engine("postgresql+asyncpg:///never_connected_to")
    sessions = async_sessionmaker(real, class_=Own)
    app = App(sessions, carry=[tenant])

    @app.action
    async def write(ctx: AsyncContext, text: str) -> None:
        assert isinstance(ctx.session, Own)
        ctx.session.add(Entry(text=text))

    async def request():
        tenant.set("acme")
        async with sessions.begin() as session:
            session.add(Entry(text="request"))
            run = await write.using(session=session).start_async("run")
        kit.finish(run)
        kit.call(write, "call")
        async with sessions() as session:
            return list(await session.scalars(select(Entry.text).order_by(Entry.id)))

    kit = corral(app, Base.metadata, database=database)
    assert asyncio.run(request()) == texts(kit)
    assert texts(kit) == ["request for acme", "run for acme", "call for acme"]
    kit.close()
    assert sessions.kw["bind"] is real


def test_handlers_run_on_the_tests_loop_while_it_awaits_the_kit(app, kit):
    loops = []

    @app.action
    async def note(ctx: AsyncContext) -> int:
        loops.append(asyncio.get_running_loop())
        return await ctx.session.scalar(select(7))

    async def test():
        assert await kit.call_async(note) == 7
        await kit.run_async(note)
        kit.run(note)  # It blocks the test's loop, so the handler needs another.
        return [loop is asyncio.get_running_loop() for loop in loops]

    assert asyncio.run(test()) == [True, True, False]
    assert kit.call(note) == 7
