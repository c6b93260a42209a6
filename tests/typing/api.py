"""The API as a user calls it. Strict mypy must find exactly the errors that are marked."""

from datetime import timedelta
from decimal import Decimal
from typing import assert_type

from sqlalchemy import select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from corral import App, Context, Flow, Next, Run, RunInfo


class Base(DeclarativeBase):
    pass


class Account(Base):
    __tablename__ = "account"
    id: Mapped[int] = mapped_column(primary_key=True)


app = App()
ledger = app.queue("ledger", key="user_id")


@app.bulk(over=select(Account), database_only=True)
def add(ctx: Context, account: Account, rate: Decimal) -> None: ...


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
    add.start(rate=0.5)  # type: ignore[arg-type]
    post.using(concurrency=2)  # type: ignore[call-arg]
    await post.start_async()  # type: ignore[call-arg]
