"""The API as a user calls it. Strict mypy must find exactly the errors that are marked."""

import io
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import timedelta
from decimal import Decimal
from typing import Literal, assert_type

from sqlalchemy import Connection, Update, select, update
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from corral import App, AsyncContext, Context, File, Flow, Next, Run, RunInfo, RunProgress, Work


class Base(DeclarativeBase):
    pass


class Account(Base):
    __tablename__ = "account"
    id: Mapped[int] = mapped_column(primary_key=True)


app = App()
ledger = app.queue("ledger", key="user_id")


@app.bulk(over=select(Account), database_only=True)
def add(ctx: Context, account: Account, rate: Decimal) -> None: ...


@app.bulk(over=select(Account), batch=500, keep_results=True)
def score(ctx: Context, accounts: list[Account], model: str) -> list[float]:
    return [0.5 for _ in accounts]


@app.chain
def step(ctx: Context, number: int) -> Next:
    step.next(number="one")  # type: ignore[arg-type]
    return step.using(after=timedelta(days=1)).next(number + 1)


@ledger.task(retries=2)
def post(ctx: Context, user_id: int) -> Decimal:
    return Decimal(user_id)


@app.action
def reserve(ctx: Context, order_id: int) -> int:
    return order_id


@ledger.task(database_only=True)
def accrue(ctx: Context, user_id: int) -> Decimal:
    return Decimal(user_id)


@app.action(database_only=True)
def touch(ctx: Context, order_id: int) -> int:
    return order_id


@app.chain(database_only=True)
def sweep(ctx: Context, after: int) -> Next:
    assert_type(accrue.start(user_id=after), Run[Decimal])
    assert_type(touch.start(order_id=after), Run[int])
    touch.using(database_only=True)  # type: ignore[call-arg]
    app.flow(database_only=True)  # type: ignore[call-overload]
    return sweep.next(after + 1)


@app.flow
async def fulfil(flow: Flow, order_id: int) -> bool:
    flow.do(reserve, order=order_id)  # type: ignore[call-arg]
    flow.do(post, user_id=1)  # type: ignore[arg-type]
    flow.commit()  # type: ignore[unused-coroutine]
    assert_type(await flow.call(reserve, order_id=order_id), int)
    return assert_type(await flow.wait_for("approved", bool), bool)


async def use(session: Session) -> None:
    assert_type(add.using(concurrency=2).start(rate=Decimal(1)).wait(), RunInfo)
    assert_type(post.using(session=session).start(user_id=7).result(), Decimal)
    assert_type(await fulfil.start_async(order_id=1), Run[bool])
    assert_type(await app.get_run("id").info_async(), RunInfo)
    assert_type(score.using(batch=100).start(model="small"), Run[None])
    score.start(accounts=[], model="small")  # type: ignore[call-arg]
    score.using(batch="many")  # type: ignore[arg-type]
    add.start(rate=0.5)  # type: ignore[arg-type]
    post.using(concurrency=2)  # type: ignore[call-arg]
    await post.start_async()  # type: ignore[call-arg]


tenant: ContextVar[str] = ContextVar("tenant")
tenants = App(async_sessionmaker(), carry=[tenant])


@tenants.around
def in_tenant(work: Work) -> Iterator[None]:
    assert_type(work.session, Session)
    yield


@tenants.bulk(over=select(Account), keep_results=True)
async def bill(ctx: AsyncContext, account: Account, month: int) -> str:
    assert_type(ctx.session, AsyncSession)
    return ""


@tenants.chain
async def poll(ctx: AsyncContext, tries: int) -> Next | None:
    return poll.next(tries + 1)


@tenants.action(retries=1)
async def fetch(ctx: AsyncContext, url: str) -> bytes:
    ctx.progress(0.5, 1, note="fetching")
    return b""


@ledger.task(debounce=5, debounce_at_most=timedelta(minutes=1), worker_group="search")
def reindex(ctx: Context, user_id: int) -> None:
    reindex.using(expires=60, backoff=(2, timedelta(minutes=5))).start(user_id)


app.action(debounce=5)  # type: ignore[call-overload]
app.flow(worker_group="pdf")  # type: ignore[call-overload]


@app.action(expires=600, retries=5, retry_on=(TimeoutError, OSError), backoff=(2, 300))
def export(ctx: Context, pages: int) -> None:
    ctx.progress(1)
    ctx.progress(Decimal(1), pages, "rendering")
    ctx.progress("1")  # type: ignore[arg-type]
    ctx.progress(1, note=2)  # type: ignore[arg-type]
    assert_type(app.get_run(ctx.run_id).info().progress, RunProgress | None)


@ledger.task
async def refund(ctx: AsyncContext, user_id: int) -> Decimal:
    return Decimal(user_id)


@tenants.statement
def renumber(by: int) -> Update:
    return update(Account).values(id=Account.id + by)


@tenants.flow
async def mirror(flow: Flow) -> bytes:
    return assert_type(await flow.call(fetch, "url"), bytes)


async def use_async(session: AsyncSession, connection: Connection) -> None:
    assert_type(await fetch.using(session=session).start_async("url"), Run[bytes])
    assert_type(refund.using(session=connection).start(7).result(), Decimal)
    assert_type(refund.start_many([{"user_id": 7}]), list[Run[Decimal]])
    bill.using(context={"tenant": "acme"}, over=File(io.BytesIO(), name="a.csv")).start(month=1)
    renumber.start(by=1)
    bill.start(month="May")  # type: ignore[arg-type]
    poll.next()  # type: ignore[call-arg]
    renumber.start(by="one")  # type: ignore[arg-type]
    File(io.StringIO(), name="a.csv")  # type: ignore[arg-type]


apart = App(tenant=tenant)


@apart.action(priority="high", needs_tenant=False)
def remind(ctx: Context) -> None: ...


@apart.queue("mail").task(priority="low", needs_tenant=False)
def mail(ctx: Context) -> None: ...


@apart.bulk(over=select(Account), priority="low", needs_tenant=False)
def audit(ctx: Context, account: Account) -> None: ...


@apart.flow(priority="high", needs_tenant=False)
async def welcome(flow: Flow) -> None: ...


async def use_tenants() -> None:
    run = remind.using(priority="low").start()
    poll.using(priority="high").start(1)
    renumber.using(priority="low").start(by=1)
    run.adjust(priority="normal")
    await run.adjust_async(priority="high", concurrency=2)
    assert_type(apart.list_runs(tenant=7)[0].tenant, str | None)
    assert_type(run.info().priority, Literal["high", "normal", "low"])
    remind.using(priority="urgent")  # type: ignore[arg-type]
    remind.using(needs_tenant=False)  # type: ignore[call-arg]
    run.adjust(priority=1)  # type: ignore[arg-type]
    App(tenant="acme")  # type: ignore[arg-type]


@app.action(approval=True)
def write_off(ctx: Context, account: int) -> None: ...


write_off.using(approval=False)  # type: ignore[call-arg]
