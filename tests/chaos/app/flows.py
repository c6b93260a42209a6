"""Flows: one of batches, waits and messages, and one that starts runs and compensates."""

import contextlib

from corral import Context, Flow, Next
from tests.chaos.app.base import app, memo_is_new, report, start, transfer
from tests.chaos.app.payments import pay_and_report
from tests.chaos.ledger import Kind, Part

MESSAGES = (4, 5)
"""The values that each escrow must be sent."""
_BATCH = 25


class Declined(Exception):
    """The planned failure of an order."""


@app.action(retries=1)
def pay_step(ctx: Context, position: int, memo: str) -> int:
    if position == 2:
        start(ctx.session, pay_and_report, Kind.ACTION, 1)
    transfer(ctx, position, line=ctx.run_id, memo=memo)
    return position + 1


@app.flow(on_finish=report)
@memo_is_new
async def escrow(flow: Flow, size: int, memo: str = "") -> None:
    """Results and messages are positions, so a wrong one shows as a wrong effect."""
    flow.do(pay_step, 1, memo)
    flow.do(pay_step, await flow.call(pay_step, 2, memo), memo)
    await flow.sleep(0.5)
    for _ in MESSAGES:
        flow.do(pay_step, await flow.wait_for("position", int), memo)
    with contextlib.suppress(TimeoutError):
        await flow.wait_for("nothing", int, timeout=0.5)
    for position in range(6, size + 1):
        flow.do(pay_step, position, memo)
        if position % _BATCH == 0:
            await flow.commit()


@app.action(retries=1)
def reserve(ctx: Context, position: int) -> str:
    transfer(ctx, position)
    return ctx.run_id


@app.action(retries=1)
def refund(ctx: Context, position: int) -> None:
    transfer(ctx, position, part=Part.COMPENSATION)


@app.bulk(database_only=True, commit_every=5, concurrency=2, retries=1)
def ship_each(ctx: Context, position: int, order_id: str) -> None:
    """Like the other two, it books its effects to the flow, so that a second start would show."""
    transfer(ctx, position, run_id=order_id, part=Part.STARTED)


@app.queue("dock", key="order_id").task(retries=1)
def ship_one(ctx: Context, position: int, order_id: str) -> int:
    ship_each.fn(ctx, position, order_id)
    return position + 1


@app.chain(retries=1)
def ship_in_turn(ctx: Context, position: int, last: int, order_id: str) -> Next | None:
    ship_each.fn(ctx, position, order_id)
    return ship_in_turn.next(position + 1, last, order_id) if position < last else None


@app.flow(on_finish=report)
async def order(flow: Flow, size: int, parcels: int, compensates: bool, fails: bool) -> None:
    """Reserves in batches, and ships `parcels` through runs that work side by side."""
    for position in range(1, size + 1):
        if compensates:
            flow.compensate(refund, position)
        if position % _BATCH == 0 or position == size:
            order_id = await flow.call(reserve, position)
        else:
            flow.do(reserve, position)
    most = flow.start(ship_each.using(over=range(6, parcels + 1)), order_id)
    second = await flow.result(flow.start(ship_one, 1, order_id))
    few = flow.start(ship_in_turn, second, 5, order_id)
    await flow.result(most)
    await flow.result(few)
    if fails:
        raise Declined
