"""Bulk runs, jobs, chains and lone actions that move money, with plain and async handlers."""

import asyncio

from sqlalchemy import select

from corral import AsyncContext, Context, Next
from tests.chaos.app.base import (
    IS_OLD,
    USUAL,
    Stumble,
    app,
    linger,
    memo_is_new,
    move_money,
    start,
    stumble,
    transfer,
)
from tests.chaos.app.tenants import present
from tests.chaos.ledger import Account, Effect, Kind


def accounts(first: int, size: int):
    return select(Account).where(Account.id.between(first, first + size - 1))


@app.bulk(over=accounts, database_only=True, concurrency=3, **USUAL)
def sweep(ctx: Context, account: Account, first: int, size: int) -> None:
    """Touches only its own row, so its items are loaded and flushed together."""
    account.balance -= 1
    account.savings += 1
    its = {"position": account.id - first + 1, "source": account.id, "cents": 1}
    ctx.session.add(Effect(run_id=ctx.run_id, tenant=present(), **its))
    if ctx.attempt == 1 and account.id % 499 == 0:
        raise Stumble


@app.bulk(database_only=True, commit_every=10, concurrency=2, **USUAL)
@memo_is_new
def pay_together(ctx: Context, position: int, memo: str = "") -> None:
    transfer(ctx, position, memo=memo)


@app.bulk(concurrency=3, **USUAL)
@memo_is_new
def pay_each(ctx: Context, position: int, memo: str = "") -> None:
    transfer(ctx, position, memo=memo)


@app.bulk(in_order=True, **USUAL)
@memo_is_new
def pay_in_order(ctx: Context, position: int, memo: str = "") -> None:
    transfer(ctx, position, line=ctx.run_id, memo=memo)


teller = app.queue("teller", key="line")


@teller.task(retries=1)
@memo_is_new
def post(ctx: Context, line: str, memo: str = "") -> None:
    transfer(ctx, 1, line=line, memo=memo)


if not IS_OLD:

    @teller.task(**USUAL)
    def post_and_report(ctx: Context, line: str, memo: str = "") -> None:
        transfer(ctx, 1, line=line, memo=memo)


@app.chain(**USUAL)
@memo_is_new
def instalment(ctx: Context, position: int, size: int, memo: str = "") -> Next | None:
    if position % 25 == 0:  # before the transfer, whose stumble must undo it
        start(ctx.session, post, Kind.JOB, 1, line=f"started by {ctx.run_id}")
    transfer(ctx, position, line=ctx.run_id, memo=memo)
    if position == size:
        return None
    step = instalment.using(after=1.5) if position % 40 == 0 else instalment
    return step.next(position=position + 1, size=size, **({"memo": memo} if memo else {}))


@app.action(retries=1)
@memo_is_new
def pay_once(ctx: Context, memo: str = "") -> None:
    transfer(ctx, 1, memo=memo)


@app.action(**USUAL)
def pay_and_report(ctx: Context) -> None:
    transfer(ctx, 1)


async def _transfer_async(ctx, position, **details):
    dice = await ctx.session.run_sync(move_money, ctx.run_id, position, **details)
    await asyncio.sleep(linger(ctx.session, dice))
    stumble(ctx, dice)


@app.bulk(concurrency=3, **USUAL)
@memo_is_new
async def wire_each(ctx: AsyncContext, position: int, memo: str = "") -> None:
    await _transfer_async(ctx, position, memo=memo)


@teller.task(retries=1)
@memo_is_new
async def wire(ctx: AsyncContext, line: str, memo: str = "") -> None:
    await _transfer_async(ctx, 1, line=line, memo=memo)
