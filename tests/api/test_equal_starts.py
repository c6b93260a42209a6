"""Values reach a handler as they were given, and equal starts are one start."""

import asyncio
from datetime import datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from corral import Flow, InvalidInput, Next
from tests.drivers import url_for

EVE = datetime(2027, 3, 13, 9, tzinfo=ZoneInfo("America/New_York"))
MORNING_AFTER = "2027-03-14T09:00:00-04:00"


def test_a_time_keeps_its_zone_as_an_argument_item_result_and_message(app, kit):
    seen = []

    @app.action
    def next_day(ctx, at: datetime) -> datetime:
        return at + timedelta(days=1)

    @app.bulk(database_only=True)
    def each(ctx, at: datetime):
        seen.append(next_day.fn(ctx, at).isoformat())

    @app.flow
    async def relay(flow: Flow) -> datetime:
        return await flow.call(next_day, await flow.wait_for("when", datetime))

    kit.run(each.using(over=[EVE] * 3))
    assert seen == [MORNING_AFTER] * 3
    runs = next_day.start(EVE), relay.start()
    runs[1].send("when", EVE)
    for run in runs:
        kit.finish(run)
        assert (run.result().isoformat(), run.result().tzinfo) == (MORNING_AFTER, EVE.tzinfo)


def test_equal_arguments_are_one_start_however_they_are_spelled(app, kit):
    @app.action
    def tag(ctx, ids: set[int], price: Decimal, note: str = ""): ...

    once = tag.using(dedupe_key="tags")
    assert list(set([0, 8])) != list(set([8, 0]))  # noqa: C405
    first = once.start(set([0, 8]), Decimal("1.0"))  # noqa: C405
    assert once.start(price=Decimal("1.00"), ids=set([8, 0]), note="").id == first.id  # noqa: C405
    with pytest.raises(InvalidInput, match="other arguments"):
        once.start({0}, Decimal(1))


def test_equal_lists_are_one_start_however_they_are_spelled(app, kit):
    @app.bulk
    def price(ctx, item: dict[str, Decimal]): ...

    def start(*items):
        return price.using(dedupe_key="prices", over=items).start().id

    first = start({"net": "1.0", "tax": 2})
    assert start({"tax": 2, "net": "1.00"}) == first
    for other in ([{"net": 1, "tax": 3}], [{"net": 1, "tax": 2}] * 2, []):
        with pytest.raises(InvalidInput, match="other arguments"):
            start(*other)


class Shelf(BaseModel):
    aisle: int
    level: int = 0


def test_equal_keys_are_one_line(app, kit):
    shelves = app.queue("shelves", key="shelf")

    @shelves.task
    def stock(ctx, shelf: Shelf): ...

    stock.start(Shelf(aisle=1))
    assert stock.start(Shelf(aisle=1, level=0)).info().place == 2


def test_an_async_start_of_a_task_that_has_a_parameter_named_session(app, kit, database):
    @app.action
    def revoke(ctx, session: str) -> str:
        return session

    async def start():
        engine = create_async_engine(url_for(database, "aiosqlite"))
        async with AsyncSession(engine) as session, session.begin():
            run = await revoke.using(session=session).start_async(session="abc")
        await engine.dispose()
        return run

    run = asyncio.run(start())
    kit.finish(run)
    assert run.result() == "abc"


def test_one_call_in_the_kit_fails_for_a_next_that_is_not_returned_as_a_worker_does(app, kit):
    @app.chain
    def step(ctx) -> Next | None:
        step.next()

    said = kit.finish(step.start(), expect="failed").error
    with pytest.raises(Exception, match="return") as raised:
        kit.call(step)
    assert str(raised.value) in said
