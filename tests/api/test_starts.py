"""Defining and starting tasks: the transaction, the arguments, and what is refused."""

import asyncio
import enum
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel, SecretStr
from sqlalchemy import create_engine, make_url
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from corral import App, Context, InvalidInput, RunNotFound, Unavailable, WrongState
from tests.servers import free_port
from tests.shop import Account, Entry, texts
from tests.support import on_both


@pytest.fixture
def write(app):
    @app.action
    def write(ctx, text: str = "") -> str:
        ctx.session.add(Entry(text=text))
        return text

    return write


@on_both
def test_a_start_is_part_of_the_callers_transaction(app, kit, write):
    kit.work()
    with kit.session() as session:
        gone = write.using(session=session).start("rolled back")
        session.rollback()
        session.add(Entry(text="the app's"))
        with session.begin_nested() as savepoint:
            write.using(session=session, dedupe_key="k").start("in a savepoint")
            savepoint.rollback()
        run = write.using(session=session, dedupe_key="k").start("committed")
    kit.finish(run)
    kit.settle()
    assert texts(kit) == ["the app's", "committed"]
    with pytest.raises(RunNotFound, match="rolled back"):
        gone.info()


@on_both
def test_the_very_first_start_may_be_inside_a_transaction_that_writes(app, kit, write):
    with kit.session() as session:
        session.add(Entry(text="the app's"))
        session.flush()
        run = write.using(session=session).start("first")
    kit.finish(run)
    assert texts(kit) == ["the app's", "first"]
    if kit.engine.name == "sqlite":
        assert kit.scalars("PRAGMA journal_mode") == ["wal"]


@on_both
def test_async_callers(app, kit, write, database):
    async def use():
        url = make_url(database)
        engine = create_async_engine(
            url.set(drivername="sqlite+aiosqlite") if not url.host else url
        )
        async with AsyncSession(engine) as session:
            with pytest.raises(InvalidInput, match="_async"):
                write.using(session=session).start()
            await write.using(session=session).start_async("rolled back")
            await session.rollback()
            run = await write.using(session=session).start_async("committed")
            await run.pause_async(session=session)
            await session.commit()
        await engine.dispose()
        assert [each.id for each in await app.list_runs_async(status="paused")] == [run.id]
        await (await app.get_run_async(run.id)).resume_async()
        return await run.result_async(60)

    kit.work()
    assert asyncio.run(use()) == "committed"
    assert texts(kit) == ["committed"]


@on_both
def test_a_dedupe_key_gives_the_first_run(app, kit, write):
    once = write.using(dedupe_key="order 7")
    assert once.start("a").id == once.start(text="a").id
    with pytest.raises(InvalidInput, match="other arguments"):
        once.start("b")
    kit.settle()
    assert texts(kit) == ["a"]


class Colour(enum.Enum):
    RED = "red"


class Order(BaseModel):
    id: uuid.UUID
    lines: dict[int, Decimal]


@dataclass
class Point:
    x: float


@on_both
@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Decimal, Decimal("0.10")),
        (datetime, datetime(2027, 1, 1, tzinfo=UTC)),
        (timedelta, timedelta(days=1, microseconds=1)),
        (bytes, b"\xff\0"),
        (str, "nul \0 and 🐑"),
        (float, float("inf")),
        (int, 2**80),
        (tuple[Colour, Point], (Colour.RED, Point(0.1))),
        (Order, Order(id=uuid.UUID(int=1), lines={1: Decimal("1.50")})),
    ],
)
def test_arguments_and_results_arrive_as_their_types(app, kit, kind, value):
    @app.action
    def echo(ctx, given: kind) -> kind:
        assert type(given) is type(value)
        return given

    run = echo.start(value)
    kit.finish(run)
    assert (run.result(), type(run.result())) == (value, type(value))


@pytest.mark.parametrize(
    ("kind", "value", "said"),
    [
        (int, "many", "Argument given of take is not valid"),
        (datetime, datetime(2027, 1, 1), "naive time"),
        (SecretStr, "hunter2", "holds a secret"),
        (Account, Account(), "use its key"),
        (object, Account(), "would not come back"),
        (object, Decimal(1), "would not come back"),
        (object, {1: "a"}, "would not come back"),
    ],
)
def test_an_argument_that_would_not_survive_is_refused(app, kit, kind, value, said):
    @app.action
    def take(ctx, given: kind): ...

    with pytest.raises(InvalidInput, match=said):
        take.start(value)
    assert app.list_runs() == []


async def coroutine(ctx: Context): ...


def without_context(account: Account, amount: int): ...


def handler(ctx, item=None): ...


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda app, _: app.action(coroutine), "AsyncContext"),
        (lambda app, _: app.bulk(without_context), r"must begin with the parameters \(ctx, item\)"),
        (lambda app, _: app.flow(handler), "must be an `async def`"),
        (lambda app, _: app.action(name="write")(handler), "already has a task write"),
        (lambda app, _: app.action(retrys=1), "Did you mean retries"),
        (lambda app, _: app.bulk(over=Account)(handler), r"select\(Model\)"),
        (lambda app, _: app.bulk(commit_every=5), "database_only"),
        (lambda app, _: app.bulk(handler).start(), "has no list"),
        (lambda _, write: write.using(concurrency=2), "does not apply"),
        (lambda _, write: write.using(isolation="serializable"), "only in the decorator"),
        (lambda _, write: write.using(after=1, at=datetime.now(UTC)), "not both"),
        (lambda _, write: write.start(txet=""), "txet"),
        (lambda _, write: write(), r"write.start\("),
        (
            lambda _, write: write.using(session=Session(create_engine("sqlite://"))).start(),
            "not on",
        ),
        (lambda app, _: App("mysql://host/shop"), "SQLite and PostgreSQL, not on mysql"),
        (lambda app, _: App("sqlite://"), "in-memory"),
        (lambda app, _: App().list_runs(), "CORRAL_DATABASE_URL"),
    ],
)
def test_a_wrong_call_is_named_and_stores_nothing(app, kit, write, mistake, said):
    with pytest.raises(InvalidInput, match=said):
        mistake(app, write)
    assert app.list_runs() == []


def test_an_unreachable_database_is_named_without_its_password(app, write):
    app.bind(f"postgresql://shop:hunter2@127.0.0.1:{free_port()}/shop")
    with pytest.raises(Unavailable, match="that it is running") as caught:
        write.start()
    assert "hunter2" not in str(caught.value)


def test_a_run_says_what_it_waits_for_and_refuses_what_its_state_forbids(app, kit, write):
    run = write.start()
    with pytest.raises(TimeoutError, match="none is alive"):
        run.wait(0.01)
    with pytest.raises(WrongState, match="is pending"):
        run.retry()
    with pytest.raises(WrongState, match="no flow"):
        run.send("name", 1)
    info = kit.finish(run)
    assert info.created_at <= info.started_at <= info.finished_at
    with pytest.raises(WrongState, match="has ended complete"):
        run.pause()
    run.cancel()
    assert run.info().status == "complete"


@on_both
def test_list_runs_filters(app, kit, write):
    now = app.now()
    runs = [write.using(after=timedelta(days=days)).start() for days in (1, 2, 3)]
    runs[0].cancel()
    runs[1].pause()

    def found(**which):
        return [[run.id for run in runs].index(each.id) for each in app.list_runs(**which)]

    assert found(task=write) == [2, 1, 0]
    assert (found(status="pending"), found(status=["paused", "cancelled"])) == ([2], [1, 0])
    assert found(due_after=now + timedelta(hours=36), due_before=now + timedelta(hours=60)) == [1]
